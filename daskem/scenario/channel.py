"""The lightning channel."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from daskem.constants import C0
from daskem.scenario.base import Name, Part, Problems
from daskem.scenario.currents import Current
from daskem.scenario.units import Point, PositiveLength, Speed

if TYPE_CHECKING:
    from daskem.scenario.scenario import Scenario


class Channel(Part):
    """A return stroke, whose current at height z is P(z) i0(t - z / speed)."""

    at: Point = Field((0.0, 0.0), description="The strike point in m, as [x, y].")
    strikes: Name | None = Field(None, description="A wire that is struck, at its nearest point to at.")
    model: Literal["tl", "mtll", "mtle"] = Field(
        "mtle", description="P(z) is 1 for tl, 1 - z / height for mtll and exp(-z / decay) for mtle."
    )
    speed: Speed = Field(1.5e8, description="Speed of the front in m/s.")
    height: PositiveLength = Field(7500.0, description="Height of the channel's top in m.")
    decay: PositiveLength = Field(2000.0, description="Decay length of the mtle model in m.")
    current: Current = Field(description="The current i0 at the channel's base. Upward is positive.")

    def check_speed(self, scenario: "Scenario") -> Problems:
        if self.speed > C0:
            yield "speed", f'{self.speed:g} m/s is faster than light. Lower it, or write "1 c".'
