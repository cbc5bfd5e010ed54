"""Materials, and the names that refer to them."""

import math
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from daskem.scenario.base import Name, Part, Problems
from daskem.scenario.messages import suggest
from daskem.scenario.units import Conductivity, Number, PositiveTime

if TYPE_CHECKING:
    from daskem.scenario.scenario import Scenario


class Pole(Part):
    """A Debye pole, which adds delta_eps / (1 + jω tau) to the relative permittivity."""

    delta_eps: Number = Field(gt=0, description="The pole's strength, as a relative permittivity.")
    tau: PositiveTime = Field(description="Relaxation time in s.")


class Material(Part):
    """A linear, isotropic material."""

    eps_r: Number = Field(1.0, ge=1, description="Relative permittivity; with poles, at infinite frequency.")
    mu_r: Number = Field(1.0, ge=1, description="Relative permeability.")
    sigma: Conductivity = Field(0.0, description="Conductivity in S/m; with a model, at low frequency.")
    model: Literal["alipio_visacro", "longmire_smith"] | None = Field(
        None, description="A frequency-dependent soil, which follows from sigma alone."
    )
    poles: tuple[Pole, ...] = Field((), max_length=16, description="Debye poles.")

    def check_model(self, scenario: "Scenario") -> Problems:
        if self.model and self.sigma == 0:
            yield "sigma", f'model = "{self.model}" needs a conductivity above 0. Add sigma.'
        if self.model and self.poles:
            yield "poles", f'model = "{self.model}" makes its own poles. Remove one of the two keys.'
        if self.model and self.eps_r != 1:
            yield "eps_r", f'model = "{self.model}" sets the permittivity itself. Remove eps_r.'


BUILT_IN = {"air": Material.model_construct(), "pec": Material.model_construct(sigma=math.inf)}


class MadeOf(Part):
    """A part that names its material."""

    material: Name = Field(description='A name from [materials], or "pec" or "air".')

    def check_material(self, scenario: "Scenario") -> Problems:
        known = [*scenario.materials, *BUILT_IN]
        if self.material not in known:
            yield "material", f'"{self.material}" is not in [materials]. {suggest(self.material, known)}'
