"""A scenario's geometry and materials as plain arrays in local metres, with every file read."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from daskem.analytic.soil import Soil
from daskem.errors import DaskemError, ScenarioError
from daskem.fdtd.geometry.solids import Solids, centres, hollowed, shifts_to_nodes
from daskem.fdtd.grid.mesh import Mesh
from daskem.fdtd.grid.yee import Grid
from daskem.fdtd.materials.debye import Materials, material_table
from daskem.fdtd.materials.surface_impedance import sibc_pole_times
from daskem.geodata.footprints import Footprints, Report, mend, read_footprints, some
from daskem.geodata.parts import subtract_parts
from daskem.geodata.projection import Site
from daskem.geodata.terrain import Surface, read_terrain
from daskem.io.credentials import public_url
from daskem.scenario import Box, Footprint, FootprintFile, Scenario
from daskem.scenario.buildings import Building
from daskem.scenario.messages import place, suggest

STORED_ARRAYS = {
    "Materials": ("eps_r", "sigma", "mu_r", "delta_eps", "pole_times"),
    "Strata": ("depth", "material"),
    "Solids": (
        "outline",
        "name",
        "material",
        "bottom",
        "top",
        "bottom_follows",
        "top_follows",
        "reinforcement",
    ),
    "Surface": ("heights", "half_size"),
}
"""The keys, "table.array", of a stored scene, in the order of each table's fields.

They belong to the store's format, so they stay as they are when a class or a field is renamed.
"""
HEIGHTS_ALONG_A_SIDE = 1000
"""Heights along the domain's longer side, if the cells are yet to be chosen."""
_SIBC_NOTE = "ground: Debye poles stand for its skin depth"


class Strata(NamedTuple):
    """The ground's layers from the surface down. The last has no bottom."""

    depth: np.ndarray
    """How far each layer's top is below the surface, in m."""
    material: np.ndarray


class Placement(NamedTuple):
    """A building's centre (x, y), and the z of the ground there and of its roof, in m."""

    centre: tuple[float, float]
    base: float
    top: float


@dataclass(frozen=True, eq=False)
class Scene:
    """All that the grid and the voxeliser need to know of the buildings and the ground."""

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
        """Rooms are among them, as solids of air."""
        return self.solids.take(~self.solids.top_follows)

    @property
    def regions(self) -> Solids:
        """The patches of other ground."""
        return self.solids.take(self.solids.top_follows)

    @property
    def soils(self) -> np.ndarray:
        """The materials of the ground's layers and regions."""
        return np.union1d(self.strata.material, self.solids.material[self.solids.top_follows])

    @property
    def soil_layers(self) -> tuple[Soil, ...]:
        """The ground's layers for `daskem.analytic`, or none if the surface is a perfect conductor."""
        materials, strata = self.materials, self.strata
        if np.isinf(materials.sigma[strata.material[0]]):
            return ()
        return tuple(
            Soil(
                materials.sigma[n],
                materials.eps_r[n],
                materials.mu_r[n],
                thickness,
                tuple(zip(materials.delta_eps[n], materials.pole_times, strict=True)),
            )
            for n, thickness in zip(strata.material, np.diff(strata.depth, append=np.inf), strict=True)
        )

    @cached_property
    def relief(self) -> float:
        """The height of the highest ground in the domain above the lowest, in m. It is 0 without terrain."""
        return float(self.surface.heights.max())

    @property
    def needs_sibc(self) -> bool:
        """Whether the ground's top edges need a surface impedance (SIBC) fitted to them.

        They do on lossy terrain, and in ground of several lossy materials if the scene has Debye poles. Flat
        ground of one material never does, since its cells are chosen to resolve its skin depth.
        """
        sigma = self.materials.sigma[self.soils]
        sigma = sigma[np.isfinite(sigma)]
        return bool(sigma.any() and (self.relief or (len(sigma) > 1 and len(self.pole_times))))

    def ground_height(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The ground's z in m. Beyond the domain it stays as at the edge."""
        return self.surface.height(x, y)

    def building(self, name: str) -> Placement:
        """A building by name. Of several parts that share the name, it is the tallest."""
        buildings = self.buildings
        parts = buildings.take(buildings.name == name)
        if not len(parts.name):
            known = sorted(set(buildings.name.tolist()) - {""})
            remedy = f"{suggest(name, known):.300}" if known else "Give the building a name."
            raise DaskemError(f'No building in the domain is named "{name}". {remedy}')
        tallest = int(parts.top.argmax())
        [(x, y)] = centres(parts.outline[[tallest]]).tolist()
        return Placement((x, y), float(self.ground_height(x, y)), float(parts.top[tallest]))

    def is_reinforced(self, name: str) -> bool:
        """Whether any part of the building of that name has reinforcement."""
        return bool(self.solids.reinforcement[self.solids.name == name].any())

    def without(self, name: str | None = None) -> "Scene":
        """The scene less the buildings of one name, or less all of them."""
        solids = self.solids
        return replace(self, solids=solids.take(solids.top_follows | (solids.name != name) & bool(name)))

    def too_small(self, grid: Grid) -> np.ndarray:
        """Which of `buildings` fall between the grid's nodes."""
        return np.abs(shifts_to_nodes(self.buildings, grid)).sum(axis=1) > 0

    def to_bytes(self) -> bytes:
        """The scene as a compressed NumPy archive, with the keys of `STORED_ARRAYS`."""
        wkb = shapely.to_wkb(shapely.geometrycollections(self.solids.outline))
        names = self.solids.name.tolist()
        text = json.dumps({"report": self.report, "crs": self.crs, "names": names})
        solids = self.solids._replace(outline=np.frombuffer(wkb, np.uint8), name=np.empty(0))
        tables = (self.materials, self.strata, solids, self.surface)
        arrays: dict[str, Any] = {
            f"{prefix}.{key}": array
            for (prefix, keys), table in zip(STORED_ARRAYS.items(), tables, strict=True)
            for key, array in zip(keys, table, strict=True)
        }
        file = io.BytesIO()
        np.savez_compressed(file, text=np.frombuffer(text.encode(), np.uint8), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scene":
        with np.load(io.BytesIO(data)) as arrays:
            text = json.loads(arrays["text"].tobytes())
            stored = {"Solids.reinforcement": np.zeros(len(text["names"])), **arrays}  # format 1 has none
            materials, strata, solids, surface = (
                [stored[f"{prefix}.{key}"] for key in keys] for prefix, keys in STORED_ARRAYS.items()
            )
        *counts, notes = text["report"]
        solids[:2] = shapely.get_parts(shapely.from_wkb(solids[0].tobytes())), text["names"]
        tables = Materials(*materials), Strata(*strata), Solids.joined([Solids(*solids)]), Surface(*surface)
        return cls(*tables, Report(*counts)._replace(notes=tuple(notes)), text["crs"])


def build_scene(scenario: Scenario) -> Scene:
    """Read the scenario's files and place everything. A `ScenarioError` lists what is wrong with them."""
    builder = _SceneBuilder(scenario)
    # Buildings come first: with no origin given, a city is a better centre than the land round it.
    groups = subtract_parts(list(builder.footprints()))
    surface = builder.surface()
    buildings = (
        builder.place_on_ground(group, entries, surface)
        for group, entries in zip(groups, builder.entries, strict=True)
    )
    solids = Solids.joined([builder.regions(), *buildings])
    if builder.problems:
        raise ScenarioError(builder.problems)
    if has_distant_strike(scenario):
        solids = _regions_clipped(solids, surface.half_size)

    ground, site = scenario.ground, builder.site
    strata = Strata(
        np.cumsum([0.0, *(layer.thickness for layer in ground.layers)]),
        np.array([builder.materials[layer.material] for layer in (*ground.layers, ground)]),
    )
    materials = material_table(list(map(scenario.material, builder.materials)), scenario.domain.smallest_cell)
    if site.origin and not scenario.domain.origin:
        builder.note("domain.origin", "taken from the map: lon = {}, lat = {}.".format(*site.origin))
    scene = Scene(materials, strata, solids, surface, builder.report, site.crs)
    return scene if scenario.domain.wanted_accuracy else _with_sibc_poles(scene, scenario.domain.stated_cell)


def fitted_to_mesh(scenario: Scenario, scene: Scene, mesh: Mesh | None) -> Scene:
    """The scene with the Debye poles that suit a chosen mesh. It may have had those of another."""
    if mesh is None:
        return scene
    materials = material_table(list(map(scenario.material, _material_names(scenario))), mesh.smallest_cell)
    notes = tuple(note for note in scene.report.notes if not note.startswith(_SIBC_NOTE))
    scene = replace(scene, materials=materials, report=scene.report._replace(notes=notes))
    return _with_sibc_poles(scene, mesh.cell)


def _with_sibc_poles(scene: Scene, cell: tuple[float, float, float]) -> Scene:
    times = sibc_pole_times(scene.materials, scene.soils, cell, scene.relief)
    note = f"{_SIBC_NOTE}: up to {len(times)} more in each cell of it, which take time and memory."
    report = scene.report.plus(Report(notes=(note,) * bool(len(times))))
    return replace(scene, materials=scene.materials.with_times(times), report=report)


def has_distant_strike(scenario: Scenario) -> bool:
    """Whether any channel stands outside the domain."""
    return any(channel.is_distant(scenario.domain) for channel in scenario.channels)


class _SceneBuilder:
    """Gathers problems and notes while the parts of a scene are read."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.site = scenario, Site(scenario.domain)
        self.materials = {name: n for n, name in enumerate(_material_names(scenario))}
        self.problems: list[str] = []
        self.report = Report()
        self.entries: list[Sequence[Building]] = []
        """For each group of `footprints`, the scenario's entry for each building, or one for them all."""

    def note(self, where: str, *notes: str) -> None:
        self.report = self.report.plus(Report(notes=tuple(f"{where}: {note}" for note in notes)))

    @contextmanager
    def reading(self, where: str, file: str) -> Iterator[str]:
        # The name alone, since a URL may hold credentials.
        where = f'{where} "{PurePath(public_url(file) if "://" in file else file).name}"'
        try:
            yield where
        except DaskemError as error:
            self.problems.append(f"{where}: {error}")
        except OSError as error:
            self.problems.append(f"{where}: it cannot be opened ({type(error).__name__}). Check the path.")

    def footprints(self) -> Iterator[Footprints]:
        entries = enumerate(self.scenario.buildings)
        for _, run in groupby(entries, lambda entry: isinstance(entry[1], FootprintFile)):
            drawn = {}
            for n, entry in run:
                if not isinstance(entry, FootprintFile):
                    drawn[n] = entry
                    continue
                with self.reading(f"buildings[{n}].file", entry.file) as where:
                    footprints, report = read_footprints(entry, self.site)
                    self.report = self.report.plus(report._replace(notes=()))
                    self.note(where, *report.notes)
                    self.entries.append([entry])
                    yield footprints
            if drawn:
                yield self._drawn(drawn)

    def _drawn(self, entries: dict[int, Box | Footprint]) -> Footprints:
        outlines = np.array([shapely.Polygon(*entry.rings) for entry in entries.values()])
        outlines, repaired, inside = self._mended(outlines, ("buildings",), list(entries))
        self.report = self.report.plus(Report(len(entries), 0, int(repaired.sum()), int((~inside).sum())))
        used = [entry for entry, is_inside in zip(entries.values(), inside, strict=True) if is_inside]
        self.entries.append(used)
        bottom, top = np.array([(entry.min_height, entry.height) for entry in used]).reshape(-1, 2).T
        return Footprints(
            outlines[inside], [e.name or "" for e in used], [e.material for e in used], bottom, top
        )

    def _mended(
        self, outlines: np.ndarray, key: tuple[str, ...], numbers: list[int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        def places(which: np.ndarray) -> str:
            return some([place(self.scenario, (*key, numbers[n])) for n in np.flatnonzero(which)])

        outlines, repaired, inside = mend(outlines, self.site.half_size)
        empty = shapely.is_empty(outlines)
        if empty.any():
            self.problems.append(f"{places(empty)}: the footprint has no area. Give its corners in order.")
        if repaired.any():
            self.note(places(repaired), "the outline crosses itself or a hole, and was repaired.")
        if not inside.all():
            self.note(places(~inside), "outside the domain, and left out.")
        return outlines, repaired, inside

    def surface(self) -> Surface:
        if terrain := self.scenario.ground.terrain:
            with self.reading("ground.terrain.file", terrain.file) as where:
                domain = self.scenario.domain
                spacing = domain.smallest_cell / 2
                if domain.wanted_accuracy:
                    spacing = min(spacing, max(domain.size[:2]) / HEIGHTS_ALONG_A_SIDE)
                surface, notes = read_terrain(terrain, self.site, spacing)
                self.note(where, *notes)
                return surface
        return Surface(np.zeros((2, 2)), self.site.half_size)

    def regions(self) -> Solids:
        regions = self.scenario.ground.regions
        outlines = np.array([shapely.Polygon(region.footprint) for region in regions], object)
        outlines, _, inside = self._mended(outlines, ("ground", "regions"), list(range(len(regions))))
        material = np.array([self.materials[region.material] for region in regions])
        bottom = -np.array([region.depth or np.inf for region in regions])
        names, follows = np.full(len(regions), ""), np.ones(len(regions), bool)
        zeros = np.zeros(len(regions))
        return Solids(outlines, names, material, bottom, zeros, follows, follows, zeros).take(inside)

    def place_on_ground(
        self, footprints: Footprints, entries: Sequence[Building], surface: Surface
    ) -> Solids:
        """Buildings as solids. Heights count from the ground at the centre, and walls reach it all round."""
        outline, names, materials, bottom, top = footprints[:5]
        domain = self.scenario.domain
        too_tall = np.flatnonzero(top > domain.size[2])
        if len(too_tall) and domain.boundary == "open":
            which = some([f"{names[n] or 'a building'!r:.60} ({top[n]:g} m)" for n in too_tall])
            limit = f"the domain top ({domain.size[2]:g} m)"
            self.problems.append(f"buildings: {which} would reach above {limit}. Raise domain.size.")
        base = surface.height(*centres(outline).T) if surface.heights.any() else 0
        grounded = bottom == 0
        material = np.array([self.materials[name] for name in materials])
        bottom = np.where(grounded, 0, base + bottom)
        wall, steel = (
            np.broadcast_to(np.array(values, float), len(outline))
            for values in (
                [entry.wall or 0 for entry in entries],
                [entry.reinforcement.inductance if entry.reinforcement else 0 for entry in entries],
            )
        )
        solids = Solids(
            outline,
            np.array(names, object),
            material,
            bottom,
            base + top,
            grounded,
            np.zeros_like(grounded),
            steel,
        )
        return hollowed(solids, wall, surface)


def _regions_clipped(solids: Solids, half_size: np.ndarray) -> Solids:
    """A distant strike's field arrives over the ground's own layers, so no region may leave the domain.

    Nor may one reach the CPML below, so none is deeper than the domain's longer side.
    """
    outline = solids.outline.copy()
    crossing = (np.abs(shapely.bounds(outline)) > np.tile(half_size, 2)).any(axis=1) & solids.top_follows
    cut = shapely.intersection(outline[crossing], shapely.box(*-half_size, *half_size))
    outline[crossing] = shapely.buffer(cut, 0)
    solids = solids._replace(outline=outline, bottom=np.maximum(solids.bottom, -2 * half_size.max()))
    return solids.take(~shapely.is_empty(outline))


def _material_names(scenario: Scenario) -> list[str]:
    """The materials in use, with air first."""
    ground = scenario.ground
    names = [part.material for part in (ground, *ground.layers, *ground.regions, *scenario.buildings)]
    files = [building for building in scenario.buildings if isinstance(building, FootprintFile)]
    names += [change.material for file in files for change in file.overrides.values() if change.material]
    return list(dict.fromkeys(["air", *names]))
