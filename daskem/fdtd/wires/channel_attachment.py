"""Where the channel meets a wire."""

from dataclasses import replace

import numpy as np
import shapely

from daskem.analytic.legs import Point, Waveform, delayed
from daskem.errors import DaskemError
from daskem.fdtd.geometry.scene import Scene
from daskem.fdtd.grid.places import cell_sizes
from daskem.fdtd.sources.channel import current_from, strike_legs
from daskem.fdtd.sources.channel_base import landing
from daskem.fdtd.wires.lattice import between
from daskem.fdtd.wires.network import Network
from daskem.fdtd.wires.polylines import cage_shape
from daskem.scenario import Cage, Channel
from daskem.scenario.messages import suggest


def struck_node(network: Network, channel: Channel) -> int | None:
    """The highest of the struck wire's nodes that lie nearest to `channel.at`; None if no wire is struck."""
    graph, scene, name, node = network.graph, network.scene, channel.strikes, None
    if name in network.numbers:
        own = network.routes.segment[network.polylines_of(name)[network.routes.polyline]]
        nodes = np.unique(graph.ends[:, own])
        x, y, z = graph.points[nodes].T
        node = int(nodes[np.lexsort((-z, np.hypot(x - channel.at[0], y - channel.at[1]).round(6)))[0]])
        foot, lowest = graph.points[node], graph.points[node, 2]
    elif name in (buildings := set(scene.buildings.name.tolist()) - {""}):
        centre, lowest, roof = scene.building(str(name))
        foot = np.array([*centre, roof])
    elif name:
        remedy = suggest(name, [*network.numbers, *sorted(buildings)])
        raise DaskemError(f'it strikes "{name}", but no wire or building has that name. {remedy:.300}')
    else:
        roof, lowest = landing(scene, *channel.at)
        foot = np.array([*channel.at, roof])
    is_upright = channel.touches_down and not channel.path
    if is_upright and (passed := _wire_above(network, foot) or _cage_round(network, foot, lowest)):
        raise DaskemError(f'it passes through the wire "{passed}". Give strikes = "{passed}", or move it.')
    return node


def drawn_current(channel: Channel, scene: Scene, foot: Point) -> Waveform:
    """The current that a channel takes from the point of a wire that it strikes."""
    legs = strike_legs(channel, scene, foot)
    return current_from(foot, [replace(leg, current=delayed(leg.current, leg.onset)) for leg in legs])


def _wire_above(network: Network, foot: np.ndarray) -> str | None:
    """The name of the highest wire that a vertical channel from `foot` passes within half a cell."""
    sizes = cell_sizes(network.grid, foot)
    tails, heads = ((ends - foot) / sizes for ends in network.segments[:2])
    plan = (heads - tails)[:, :2]
    along = -np.vecdot(tails[:, :2], plan) / np.vecdot(plan, plan).clip(1e-12)
    nearest = between(tails, heads, np.where(plan.any(axis=1), along.clip(0, 1), heads[:, 2] > tails[:, 2]))
    is_passed = (np.abs(nearest[:, :2]).max(axis=1) < 0.5 - 1e-6) & (nearest[:, 2] > 0.5)
    if not is_passed.any():
        return None
    highest = np.where(is_passed, nearest[:, 2], 0).argmax()
    return network.scenario.wires[network.owners[network.graph.polyline[highest]]].name


def _cage_round(network: Network, foot: np.ndarray, lowest: float) -> str | None:
    """The name of a cage whose roof a channel passes, on its way to `foot` and then straight to `lowest`."""
    cell = network.grid.z.sizes.max()
    for cage in (wire for wire in network.scenario.wires if isinstance(wire, Cage)):
        outline, _, top = cage_shape(cage, network.scene)
        if lowest < top - cell and foot[2] < top + cell and shapely.contains_xy(outline, *foot[:2]):
            return cage.name
    return None
