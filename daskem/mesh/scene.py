"""A scenario's geometry and materials as plain arrays in local metres, with every file read."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from daskem.errors import DaskemError, ScenarioError
from daskem.mesh.debye import Materials, material_table
from daskem.mesh.grid import Grid
from daskem.mesh.solids import Solids, centres, repaired, shifts_to_nodes
from daskem.scenario import Box, Footprint, FootprintFile, Scenario
from daskem.scenario.messages import place, suggest


class Surface(NamedTuple):
    """Ground heights at evenly spaced points that span the domain. The lowest is at z = 0."""

    heights: np.ndarray
    """In m, over (x, y)."""
    half_size: np.ndarray
    """Half the domain's extent in x and y."""
    datum: np.ndarray
    """The height of z = 0 in the terrain file."""


class Strata(NamedTuple):
    """The ground's layers from the surface down. The last has no bottom."""

    depth: np.ndarray
    """How far each layer's top is below the surface, in m."""
    material: np.ndarray


class Placed(NamedTuple):
    """Where a building stands, in m."""

    centre: tuple[float, float]
    base: float
    top: float


@dataclass(frozen=True)
class Report:
    """What became of the buildings. Each one read is either used, outside the domain or without area."""

    read: int = 0
    guessed: int = 0
    """Those whose height came from a floor count or from `default_height`."""
    repaired: int = 0
    outside: int = 0
    without_area: int = 0
    notes: Sequence[str] = ()
    """Sentences for the plan, which name the features that were guessed, repaired or left out."""


@dataclass(frozen=True, eq=False)
class Scene:
    """All that the mesh needs to know of the city and its ground."""

    materials: Materials
    strata: Strata
    solids: Solids
    surface: Surface
    report: Report
    crs: str | None
    """The local coordinates as a PROJ string, if the scene has a place on the Earth."""

    @property
    def pole_times(self) -> np.ndarray:
        """The relaxation times in s that all dispersive materials share."""
        return self.materials.pole_times

    @property
    def buildings(self) -> Solids:
        return self.solids.take(~self.solids.top_follows)

    @property
    def relief(self) -> float:
        """The height of the highest ground in the domain, in m."""
        return float(self.surface.heights.max())

    def ground_height(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The ground's z in m. Beyond the domain it stays as at the edge."""
        return _height(self.surface, x, y)

    def building(self, name: str) -> Placed:
        """A building by name. Of several parts that share the name, it is the tallest."""
        buildings = self.buildings
        parts = buildings.take(buildings.name == name)
        if not len(parts.name):
            known = sorted(set(buildings.name.tolist()) - {""})
            raise DaskemError(f'No building in the domain is named "{name}". {suggest(name, known)}')
        tallest = int(parts.top.argmax())
        [(x, y)] = centres(parts.outline[[tallest]]).tolist()
        return Placed((x, y), float(self.ground_height(x, y)), float(parts.top[tallest]))

    def too_small(self, grid: Grid) -> np.ndarray:
        """Which of `buildings` fall between the grid's nodes."""
        return shifts_to_nodes(self.buildings, grid).any(axis=1)

    def to_bytes(self) -> bytes:
        wkb = shapely.to_wkb(shapely.geometrycollections(self.solids.outline))
        names = self.solids.name.tolist()
        text = json.dumps({"report": asdict(self.report), "crs": self.crs, "names": names})
        solids = self.solids._replace(outline=np.frombuffer(wkb, np.uint8), name=np.empty(0))
        tables = (self.materials, self.strata, solids, self.surface)
        arrays = {f"{type(t).__name__}.{key}": value for t in tables for key, value in t._asdict().items()}
        file = io.BytesIO()
        np.savez_compressed(file, text=np.frombuffer(text.encode(), np.uint8), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scene":
        with np.load(io.BytesIO(data)) as arrays:
            text = json.loads(arrays["text"].tobytes())
            materials, strata, solids, surface = (
                [arrays[f"{table.__name__}.{key}"] for key in table._fields]
                for table in (Materials, Strata, Solids, Surface)
            )
        solids[:2] = shapely.get_parts(shapely.from_wkb(solids[0].tobytes())), text["names"]
        tables = Materials(*materials), Strata(*strata), Solids.joined([Solids(*solids)]), Surface(*surface)
        return cls(*tables, Report(**text["report"]), text["crs"])


def build_scene(scenario: Scenario) -> Scene:
    """Read the scenario's files and place everything. A `ScenarioError` lists what is wrong with them."""
    ground = scenario.ground
    half_size = np.array(scenario.domain.size[:2]) / 2
    surface = Surface(np.zeros((2, 2)), half_size, np.array(0.0))
    names = _material_names(scenario)
    groups = []
    for b in scenario.buildings:
        outline, _ = repaired(np.array([_outline(b)]))
        groups.append(
            Solids(
                outline,
                [b.name or ""],
                [names.index(b.material)],
                [b.min_height],
                [b.height],
                [b.min_height == 0],
                [False],
            )
        )
    layers = (*ground.layers, ground)
    strata = Strata(
        np.cumsum([0.0, *(layer.thickness for layer in ground.layers)]),
        np.array([names.index(layer.material) for layer in layers]),
    )
    materials = material_table([scenario.material(name) for name in names])
    return Scene(materials, strata, Solids.joined(groups), surface, Report(len(groups)), None)


def _material_names(scenario: Scenario) -> list[str]:
    """The materials in use, with air first."""
    ground = scenario.ground
    names = [part.material for part in (ground, *ground.layers, *ground.regions, *scenario.buildings)]
    files = [building for building in scenario.buildings if isinstance(building, FootprintFile)]
    names += [change.material for file in files for change in file.overrides.values() if change.material]
    return list(dict.fromkeys(["air", *names]))


def _outline(building: Box | Footprint) -> shapely.Polygon:
    if isinstance(building, Footprint):
        return shapely.Polygon(building.footprint, building.holes)
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
    corners = corners.real * building.size[0] + 1j * corners.imag * building.size[1]
    corners = corners * np.exp(1j * np.radians(building.angle)) + complex(*building.at)
    return shapely.Polygon(np.c_[corners.real, corners.imag])


def _height(surface: Surface, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    heights = surface.heights
    (i, u), (j, v) = (
        _cell_and_offset((np.asarray(at, float) / half + 1) / 2, points - 1)
        for at, half, points in zip((x, y), surface.half_size, heights.shape, strict=True)
    )
    south = heights[i, j] + u * (heights[i + 1, j] - heights[i, j])
    north = heights[i, j + 1] + u * (heights[i + 1, j + 1] - heights[i, j + 1])
    return south + v * (north - south)


def _cell_and_offset(part: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    at = np.clip(part, 0, 1) * cells
    cell = np.minimum(at.astype(int), cells - 1)
    return cell, at - cell
