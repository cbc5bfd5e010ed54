"""Building parts, which in OpenStreetMap and Overture take the place of the outline that they lie in."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import shapely

NARROWEST_REMAINDER = 0.5
"""In m. Parts seldom meet their outline exactly, and a sliver left over would stand as a wall."""


class Footprints(NamedTuple):
    """Buildings that reach into the domain, with heights in m above the ground."""

    outline: np.ndarray
    name: list[str]
    material: list[str]
    bottom: np.ndarray
    top: np.ndarray
    is_part: np.ndarray | None = None
    """Which are parts of another. None for buildings that the scenario draws, which have no parts."""
    is_fixed: np.ndarray | None = None
    """Which keep their whole outline, because an override sets their height."""
    is_named: np.ndarray | None = None
    """Which have a name of their own, and not only an id."""


def parents(outlines: np.ndarray, is_part: np.ndarray) -> dict[int, list[int]]:
    """The parts of each outline, by index. A part belongs to every outline that holds most of it."""
    parts, wholes = np.flatnonzero(is_part), np.flatnonzero(~is_part)
    if not (len(parts) and len(wholes)):
        return {}
    part, whole = shapely.STRtree(outlines[wholes]).query(outlines[parts], predicate="intersects")
    part, whole = parts[part], wholes[whole]
    shared = shapely.area(shapely.intersection(outlines[part], outlines[whole]))
    found = defaultdict(list)
    for one, other in np.c_[part, whole][shared > shapely.area(outlines[part]) / 2].tolist():
        found[other].append(one)
    return found


def subtract_parts(groups: list[Footprints]) -> list[Footprints]:
    """Cut the parts out of their outlines, in whichever maps they are, and give them the outlines' names."""
    maps = [group for group in groups if group.is_part is not None]
    if not any(np.any(group.is_part) for group in maps):
        return groups
    outline, _, _, bottom, top, is_part, is_fixed, is_named = (
        np.concatenate(column) for column in zip(*maps, strict=True)
    )
    name = np.array([name for group in maps for name in group.name], object)
    for whole, parts in parents(outline, is_part).items():
        # A dome or a spire on the roof says nothing of the building under it.
        cutting = [part for part in parts if bottom[part] < top[whole]]
        if cutting and not is_fixed[whole]:
            outline[whole] = remainder(outline[whole], outline[cutting])
        heirs = [part for part in parts if not is_named[part]]
        if name[whole] and (is_named[whole] or outline[whole].is_empty):
            heirs = heirs or [max(parts, key=top.__getitem__)] * outline[whole].is_empty
            name[heirs], is_named[heirs] = name[whole], is_named[whole]

    result, start = [], 0
    for group in groups:
        if group.is_part is not None:
            own = slice(start, start := start + len(group.outline))
            group = group._replace(outline=outline[own], name=name[own].tolist(), is_named=is_named[own])
            group = take(group, ~shapely.is_empty(group.outline))
        result.append(group)
    return result


def take(footprints: Footprints, kept: np.ndarray) -> Footprints:
    """Those of a map's buildings for which `kept` is true."""
    which = np.flatnonzero(kept)
    return Footprints._make(
        column[which] if isinstance(column, np.ndarray) else column and [column[n] for n in which]
        for column in footprints
    )


def remainder(outline: shapely.Geometry, parts: np.ndarray) -> shapely.Geometry:
    """What the parts leave of an outline, without slivers."""
    rest = outline.difference(shapely.union_all(parts))
    core = rest.buffer(-NARROWEST_REMAINDER / 2, join_style="mitre")
    opened = core.buffer(NARROWEST_REMAINDER / 2, join_style="mitre").intersection(rest)
    return opened.buffer(0)  # drops the lines and points that an intersection may hold
