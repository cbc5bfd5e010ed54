"""A scenario's channel as legs."""

from math import inf
from typing import TYPE_CHECKING

from daskem.analytic.legs import Leg, Point

if TYPE_CHECKING:
    from daskem.scenario import Channel


def channel_legs(channel: "Channel", base: Point) -> list[Leg]:
    """The legs of a stroke to a point on the ground. The last one rises vertically to the channel's top."""
    top = (base[0], base[1], base[2] + channel.height)
    taper = channel.height if channel.model == "mtll" else inf
    decay = channel.decay if channel.model == "mtle" else inf
    return [Leg(base, top, channel.current, channel.speed, taper=taper, decay=decay)]
