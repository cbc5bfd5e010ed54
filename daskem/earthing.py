"""Maps of step and touch voltage, from the currents that a run's conductors leaked into the soil."""

import math
import os
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.polynomial.chebyshev import chebpts1, chebvander

from daskem.errors import DaskemError
from daskem.fdtd.earthing.layers import Layers, LineSources
from daskem.scenario import Scenario
from daskem.scenario.messages import suggest
from daskem.scenario.units import to_si
from daskem.store.results import open_results

SPACING = 0.5
"""Of a map's points, in m: half a step, so that the two feet stand on a point's neighbours."""
FOOT = 0.08
"""A foot's radius in m, as in IEEE 80. Its centre is no nearer to a conductor's axis."""
MOST_POINTS = 4_000_000
TILE, FAR, DEGREE = 32, 10.0, 6
"""On a tile of so many points a side, sources over `FAR` m away give a polynomial of this degree."""
CHANGE = 0.005
"""A time is skipped until the currents have changed by this share of their peak."""
LONG_NAMES = {
    "potential": "peak potential of the surface",
    "step": "peak step voltage",
    "touch": "peak touch voltage",
}


def earthing_map(
    results: xr.DataTree | str | os.PathLike[str],
    voltage: str | None = None,
    *,
    margin: float | str = 10.0,
    storage_options: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """The peak magnitudes, over a run, of three voltages on the ground's surface, in V over (y, x).

    - ``potential`` is that of the surface to remote earth.
    - ``step`` is the voltage across 1 m, centred on the point, in the direction in which it is greatest.
    - ``touch`` is the `voltage`, less the potential of the surface.

    `voltage` names one of the scenario's voltages that has ``maps = true``; by default it is the first. The
    map reaches a `margin` in m beyond the buried conductors.
    """
    tree = results if isinstance(results, xr.DataTree) else open_results(results, storage_options)
    if "leakage" not in tree.children:
        raise DaskemError("These results have no leakage currents. Give a voltage at and maps = true.")
    scenario, leakage = Scenario.from_dict(tree.attrs["scenario"]), tree["leakage"].to_dataset()
    names = [probe.name for probe in scenario.voltages if probe.maps]
    if (voltage := voltage or names[0]) not in names:
        raise DaskemError(f'voltage: "{voltage}" is no voltage with maps = true. {suggest(voltage, names)}')
    if "sweep" in tree.attrs:
        raise DaskemError("A sweep has no single map. Run the case that you want by itself.")

    ground = scenario.ground
    layers = Layers(
        tuple(np.cumsum([0.0, *(layer.thickness for layer in ground.layers)]).tolist()),
        tuple(scenario.material(part.material).sigma for part in (*ground.layers, ground)),
    )
    centre, span = (np.column_stack([leakage[d + axis] for axis in "xyz"]) for d in ("", "d"))
    sources = LineSources(centre, span, leakage["radius"].to_numpy().clip(FOOT))
    kind = np.array([name.split()[0] for name in leakage["probe"].to_numpy()])
    is_bare = kind == "surface"
    x, y = _points(sources.take(~is_bare), margin)
    amperes, rise = _distinct_times(
        leakage["I"].to_numpy(), tree["voltages"]["V"].sel(probe=voltage).to_numpy()
    )

    offset = np.zeros(len(rise))
    if is_bare.any():
        east, north, _ = centre[is_bare].T
        offset = layers.mean_resistances(east, north, sources.take(kind == "wire")) @ amperes[is_bare]

    peaks = np.empty((3, len(y) - 2, len(x) - 2))
    for j, i in product(range(0, len(y) - 2, TILE), range(0, len(x) - 2, TILE)):
        volts = (
            _surface_potential(layers, sources, amperes, x[i : i + TILE + 2], y[j : j + TILE + 2]) - offset
        )
        east, north = volts[1:-1, 2:] - volts[1:-1, :-2], volts[2:, 1:-1] - volts[:-2, 1:-1]
        squares = volts[1:-1, 1:-1] ** 2, east**2 + north**2, (rise - volts[1:-1, 1:-1]) ** 2
        peaks[:, j : j + TILE, i : i + TILE] = np.sqrt([square.max(axis=-1) for square in squares])
    return xr.Dataset(
        {
            name: (("y", "x"), peak, {"units": "V", "long_name": long_name})
            for (name, long_name), peak in zip(LONG_NAMES.items(), peaks, strict=True)
        },
        {"x": ("x", x[1:-1], {"units": "m"}), "y": ("y", y[1:-1], {"units": "m"})},
        {"voltage": voltage, "rise": float(np.abs(rise).max())},
    )


def _points(sources: LineSources, margin: float | str) -> list[np.ndarray]:
    """The map's x and y in m, with one more at each end."""
    try:
        metres = float(to_si(margin, "m"))
    except ValueError as error:
        raise DaskemError(f"margin: {error}") from None
    if not 0 <= metres < math.inf:
        raise DaskemError(f"margin: {margin} is no distance. Give 0 m or more.")
    reach = np.abs(sources.span) / 2 + metres
    low = np.floor((sources.centre - reach).min(axis=0)[:2] / SPACING + 1e-6)
    high = np.ceil((sources.centre + reach).max(axis=0)[:2] / SPACING - 1e-6)
    if (count := (high - low + 1).prod()) > MOST_POINTS:
        raise DaskemError(
            f"The map would have {count:.3g} points, more than the limit of {MOST_POINTS:,}. Lower the "
            "margin, or give each point that you want its own voltage with at."
        )
    return [SPACING * np.arange(first - 1, last + 2) for first, last in zip(low, high, strict=True)]


def _distinct_times(amperes: np.ndarray, rise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The currents over (source, time), and the rise, at those computed times that can change a peak."""
    is_written = np.isfinite(rise) & np.isfinite(amperes).all(axis=1)
    if not is_written.any():
        raise DaskemError("The run has written no samples yet. Wait for it, or resume it.")
    amperes, rise = amperes[is_written], rise[is_written]
    kept, least = [0], CHANGE * np.abs(amperes).sum(axis=1).max()
    for n, now in enumerate(amperes):
        if np.abs(now - amperes[kept[-1]]).sum() > least:
            kept.append(n)
    kept += [int(np.abs(rise).argmax()), len(rise) - 1]
    return amperes[kept].T, rise[kept]


def _surface_potential(
    layers: Layers, sources: LineSources, amperes: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """In V over (y, x, time). That of far sources is interpolated from Chebyshev points."""

    def from_some(which: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        east, north = np.meshgrid(x, y)
        return layers.resistances(east.ravel(), north.ravel(), 0, sources.take(which)) @ amperes[which]

    plan = sources.centre[:, :2]
    is_far = np.linalg.norm(plan - plan.clip([x[0], y[0]], [x[-1], y[-1]]), axis=1) > FAR
    nodes = chebpts1(DEGREE + 1)
    along_x, along_y = (
        chebvander(np.linspace(-1, 1, len(at)), DEGREE) @ np.linalg.inv(chebvander(nodes, DEGREE))
        for at in (x, y)
    )
    far = from_some(is_far, *(np.interp(nodes, [-1, 1], at[[0, -1]]) for at in (x, y)))
    return (from_some(~is_far, x, y) + np.kron(along_y, along_x) @ far).reshape(len(y), len(x), -1)
