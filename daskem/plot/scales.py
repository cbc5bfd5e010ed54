"""Colour scales for fields, which span decades between the channel and the domain's edge."""

import math
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from daskem.errors import DaskemError
from daskem.plot.style import prefixed

Kind = Literal["log", "linear"]

DECADES = 3
SATURATED = {"log": 0.001, "linear": 0.02}
"""The share of points that may lie beyond the scale. Without it, the channel's own cells would set it."""


class Scale(NamedTuple):
    norm: Normalize
    colours: str
    label: str
    factor: float = 1.0
    """The bar's unit, in the data's."""
    extend: Literal["neither", "both", "min", "max"] = "both"

    def add_bar(self, axes: list[Axes]) -> None:
        assert axes[0].figure
        labels = FuncFormatter(lambda value, _: f"{value / self.factor:.6g}".replace("-", "−"))
        mappable = ScalarMappable(self.norm, self.colours)
        bar = axes[0].figure.colorbar(
            mappable, ax=axes, label=self.label, format=labels, extend=self.extend, pad=0.03, aspect=24
        )
        if isinstance(self.norm, SymLogNorm):
            decades = self.norm.linthresh * 10.0 ** np.arange(DECADES + 1)
            decades = decades[decades <= self.norm.vmax]
            bar.set_ticks([*-decades[::-1], 0, *decades])
            bar.minorticks_off()
        elif isinstance(self.norm, LogNorm):
            is_narrow = self.norm.vmax / self.norm.vmin < 200  # type: ignore[operator]
            bar.locator = LogLocator(subs=(1, 2, 5) if is_narrow else (1,))
            bar.ax.tick_params(which="minor", labelright=False)
        else:
            bar.locator = MaxNLocator(7, steps=[1, 2, 5, 10])


def reach(values: np.ndarray, kind: Kind) -> float:
    """The magnitude at which a scale for these values ends; 0 if they are all zero."""
    if kind not in SATURATED:
        raise DaskemError(f'scale = {kind!r}: choose "log" or "linear".')
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(sizes, 1 - SATURATED[kind])) if sizes.size else 0.0


def signed_scale(top: float, kind: Kind, name: str, unit: str) -> Scale:
    """Blue through white to red. The logarithmic one is linear below its last decade."""
    top = top or 1.0
    factor, unit = prefixed(top, unit)
    smallest = 10.0 ** (round(math.log10(top)) - DECADES)
    norm = SymLogNorm(smallest, 0.5, -top, top) if kind == "log" else Normalize(-top, top)
    return Scale(norm, "RdBu_r", f"{name} ({unit})", factor)


def magnitude_scale(values: np.ndarray, top: float, kind: Kind, name: str, unit: str) -> Scale:
    top = top or 1.0
    factor, unit = prefixed(top, unit)
    if kind == "linear":
        return Scale(Normalize(0, top), "magma", f"{name} ({unit})", factor, "max")
    bottom = np.clip(np.nanquantile(values, 0.01), top / 10**DECADES, top / 10)
    return Scale(LogNorm(bottom, top, clip=True), "magma", f"{name} ({unit})", factor)
