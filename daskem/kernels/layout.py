"""The tables that tell the kernels where everything is.

A block's state is one flat array of *words*. Each vertical column of the grid has a record in it: the six
components (H times Z0), each padded to `Tables.height` words, and then whatever memory the column's features
need. Halos and checkpoints move whole records, so a feature only has to reserve its words.
"""

from typing import NamedTuple

import numpy as np

LANES = 8
ELECTRIC, MAGNETIC = 0, 1
E_SOURCES, H_SOURCES, BRANCHES, NODES, WALLS, PEAKS, SUMS = range(7)
PEAK_FIELDS = ("E", "H", "dHdt")


def whole_vectors(words: np.ndarray | np.integer | int) -> np.ndarray:
    """Round up to a multiple of `LANES`."""
    return -(-np.asarray(words) // LANES) * LANES


def _record(**fields: type | tuple[type, int]) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# A `*_memory` counts from `start`, and is 0 where the column has none. Above a `*_top` there is only air.
COLUMN = _record(
    start=np.int64,
    e_rows=np.int64,
    h_rows=np.int64,
    e_top=np.int32,
    h_top=np.int32,
    pole_top=np.int32,
    pole_memory=np.int32,
    x_memory=np.int32,
    y_memory=np.int32,
    has_entries=np.bool_,
)
INJECTION = _record(word=np.int64, amplitude=np.float64, fraction=np.float64, wave=np.int32, delay=np.int32)
# The voltage across a lumped part is its edge's new and old E, each times its weight. An ampere through it
# lowers the new E by `recoil`. `inductor` is 2 L / dt and `capacitor` dt / C. The words `tail` and `head`
# hold the potentials of the nodes at its ends.
BRANCH = _record(
    word=np.int64,
    memory=np.int64,
    tail=np.int64,
    head=np.int64,
    new_weight=np.float64,
    old_weight=np.float64,
    recoil=np.float64,
    impedance=np.float64,
    inductor=np.float64,
    capacitor=np.float64,
    emf=np.float64,
    wave=np.int32,
    curve_start=np.int32,
    curve_stop=np.int32,
)
# In each step a wire's node gains in potential the volts of the inductors round it, each times its weight.
NODE = _record(word=np.int64, inductors=(np.int64, 6), weights=(np.float64, 6))
# A wall entry covers a run of levels, or a single one under second-order Mur.
WALL = _record(word=np.uint64, inner=np.uint64, memory=np.uint64, factor=np.float64, levels=np.uint32)
WALL_STENCIL = _record(neighbours=(np.int64, 4), weights=(np.float64, 4), is_second_order=np.bool_)
# A peak reads levels `whole` and `half`, and mixes in the level above each by its weight.
PEAK = _record(
    memory=np.int64,
    whole_weight=np.float64,
    half_weight=np.float64,
    whole=np.int32,
    half=np.int32,
    field=np.int32,
)
TAP = _record(word=np.uint64, weight=np.float64)
# Adds weight x a box (i0, i1, j0, j1, k0, k1) of one component to `Round.frames`, from `target` on.
CAPTURE = _record(target=np.int64, weight=np.float64, box=(np.int32, 6), component=np.int32)


class Tables(NamedTuple):
    """All that stays the same for one block, halo included, from step to step."""

    height: int
    levels: int
    """Those that can change, in whole vectors. Nothing does on a conducting lid."""
    columns: np.ndarray
    """`COLUMN` over (i, j)."""
    along_x: np.ndarray
    """c dt / D and the layer's a and b, over (i, half, 3)."""
    along_y: np.ndarray
    along_z: np.ndarray
    """The same over (half, 3, k)."""
    low_layer_end: int
    high_layer_start: int
    coefficients: np.ndarray
    """From a column's `e_rows` or `h_rows`: gain over (axis, k); for E then loss, and each pole's weight."""
    pole_rates: np.ndarray
    first: np.ndarray
    """Where each column's entries begin in each list below, over (flat column, list)."""
    e_sources: np.ndarray
    h_sources: np.ndarray
    branches: np.ndarray
    curves: np.ndarray
    """The arresters' rows of (A, V), in float64."""
    nodes: np.ndarray
    walls: np.ndarray
    wall_stencils: np.ndarray
    """One for each wall entry under second-order Mur, and otherwise empty."""
    peaks: np.ndarray
    sums: np.ndarray
    """Where each weighted sum that is recorded at every step begins in `taps`, and where the last ends."""
    taps: np.ndarray


class Round(NamedTuple):
    """What goes into and comes out of several steps of one block."""

    step: int
    """The number of the first step."""
    active: np.ndarray
    """The columns (i0, i1, j0, j1) to update in each step."""
    waves: np.ndarray
    """Source waveforms over (wave, n), where sample `lead` belongs to the first step."""
    lead: int
    samples: np.ndarray
    """The sums before each step and after the last, over (step, sum), in float64."""
    captures: np.ndarray
    first_capture: np.ndarray
    """Where `captures` begin, before (2 t) and after (2 t + 1) step t."""
    frames: np.ndarray
