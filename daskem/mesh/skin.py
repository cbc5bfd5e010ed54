"""Thin cells for the skin depth of lossy terrain, which lies among the air's cells."""

import math
from typing import NamedTuple

from daskem.constants import C0, Z0
from daskem.scenario import Scenario

DEPTHS_IN_A_CELL = 1.2
"""The thickest cell that gives E along the surface, in depths that a field diffuses in one plain step."""
DEAREST = 5
"""Such cells are made unasked if they multiply the run's work by no more than this."""


class Skin(NamedTuple):
    """What the heights from z = 0 to the highest ground need."""

    cell: float
    """In m."""
    cost: float
    """Roughly the factor on cells times steps."""
    is_refined: bool
    relief: float

    @property
    def note(self) -> str:
        span = f"{{ z = [0, {math.ceil(self.relief)}], cell = {self.cell:g} }}"
        if self.is_refined:
            return (
                f"for the soil's skin depth the mesh is refined by {span}, which takes about {self.cost:.1f} "
                "times the work. A domain.refine over those heights takes its place."
            )
        return (
            "the cells are too thick for the soil's skin depth, so E along its surface is rough. Where that "
            f"matters, add a domain.refine of {span}, which takes about {self.cost:,.1f} times the work."
        )


def terrain_skin(scenario: Scenario, relief: float) -> Skin | None:
    """None if the domain's own cells will do. `relief` is the height of the highest ground, in m."""
    domain, ground = scenario.domain, scenario.ground
    sigmas = [scenario.material(layer.material).sigma for layer in (*ground.layers, ground)]
    sigma = max(filter(math.isfinite, sigmas), default=0)
    if not (relief and sigma):
        return None
    dx, dy, dz = domain.cell
    step = 1 / (C0 * math.hypot(1 / dx, 1 / dy, 1 / dz))
    depth = math.sqrt(2 * step * C0 / (Z0 * sigma))
    # In poor soil the limit is rather the bend of the field in the air, from which probes carry it down.
    cell = float(f"{min(DEPTHS_IN_A_CELL * depth, math.sqrt(depth * dz / 2)):.2g}")
    given = [part.cell[2] for part in domain.refine if part.z and part.z[0] <= 0 and part.z[1] >= relief]
    if min([dz, *given]) <= cell:
        return None
    more_levels = (domain.size[2] + relief * dz / cell) / (domain.size[2] + relief)
    cost = more_levels * step * C0 * math.hypot(1 / dx, 1 / dy, 1 / cell)
    return Skin(cell, cost, cost <= DEAREST and not given, relief)
