"""The tables that tell the kernels where everything is.

A block's state is one flat array of floats. Each vertical column of the grid has a record in it: Ex, Ey, Ez
and Z₀Hx, Z₀Hy, Z₀Hz, all in V/m and each padded to `Tables.height` values, and then the auxiliary state of
the features that the column meets. Halos and checkpoints move whole records.
"""

from typing import NamedTuple

import numpy as np

LANES = 8
"""The values in one vector of float32. Records are padded to it in either precision."""
ELECTRIC, MAGNETIC = 0, 1
COLUMN_LISTS = (
    "e_sources",
    "h_sources",
    "wire_currents",
    "wire_voltages",
    "lumped_elements",
    "mur",
    "peaks",
    "partial_sums",
    "tapped_peaks",
    "delayed_sums",
    "sums",
)
"""The tables whose entries each belong to one column, in the order of `Tables.first`."""
E_SOURCES, H_SOURCES, WIRE_CURRENTS, WIRE_VOLTAGES, LUMPED_ELEMENTS, MUR = range(6)
PEAKS, PARTIAL_SUMS, TAPPED_PEAKS, DELAYED_SUMS, SUMS = range(6, len(COLUMN_LISTS))


def whole_vectors(count: np.ndarray | np.integer | int) -> np.ndarray:
    """Round up to a multiple of `LANES`."""
    return -(-np.asarray(count) // LANES) * LANES


def _record(**fields: type | tuple[type, int]) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# `start` is the index of the column's record in the state. `cpml_x`, `cpml_y` and `pole_currents` count from
# there, and are 0 where the column has none. `e_rows` and `h_rows` index `Tables.coefficients`. From a level
# `*_top` up there is only air.
COLUMN = _record(
    start=np.int64,
    e_rows=np.int64,
    h_rows=np.int64,
    e_top=np.int32,
    h_top=np.int32,
    pole_top=np.int32,
    pole_currents=np.int32,
    cpml_x=np.int32,
    cpml_y=np.int32,
)
# In the entries below, `field` is the index in the state of a field value, and `auxiliary` that of the
# entry's own state. The function that reads an entry explains the rest.
IMPRESSED_CURRENT = _record(
    field=np.int64, amplitude=np.float64, fraction=np.float64, wave=np.int32, delay=np.int32
)
LUMPED_ELEMENT = _record(
    field=np.int64,
    auxiliary=np.int64,
    theta=np.float64,
    du_di=np.float64,
    impedance=np.float64,
    inductor=np.float64,
    capacitor=np.float64,
    emf=np.float64,
    wave=np.int32,
    curve_start=np.int32,
    curve_stop=np.int32,
)
# An element's auxiliary state, in V: its voltage before this step, and the inductor's and capacitor's terms.
OLD_VOLTAGE, INDUCTOR, CAPACITOR = range(3)
WIRE_UPDATE = _record(
    field=np.int64,
    auxiliary=np.int64,
    taps=(np.uint32, 4),
    per_tap=np.float64,
    cb=np.float64,
    decay=np.float64,
    held=np.float64,
    a=np.float64,
    b=np.float64,
)
# Its auxiliary state: the unknown itself unless it is an edge's E, its value a step ago, and the CPML's ψ.
WIRE_VALUES = 3
BEFORE, PSI = range(1, WIRE_VALUES)
MUR_NODE = _record(field=np.uint64, inner=np.uint64, auxiliary=np.uint64, factor=np.float64, levels=np.uint32)
MUR_STENCIL = _record(neighbours=(np.int64, 4), weights=(np.float64, 4), is_second_order=np.bool_)
PEAK_VALUES = ("x0", "x1", "y0", "y1", "z0", "z1", "z2", "z3")
PEAK = _record(
    auxiliary=np.int64,
    **dict.fromkeys(PEAK_VALUES, np.int32),
    previous=np.int32,
    when=np.int32,
    level_weight=np.float64,
    upright_weight=np.float64,
)
PARTIAL_SUM = _record(auxiliary=np.int64, first_tap=np.uint32, stop_tap=np.uint32, slot=np.int64)
TAPPED_PEAK = _record(
    auxiliary=np.int64,
    previous=np.int32,
    when=np.int32,
    first_tap=np.uint32,
    stop_tap=np.uint32,
    slot=np.int64,
)
# `offset` counts from the `auxiliary` of the entry that reads it.
VECTOR_TAP = _record(offset=np.int32, x=np.float32, y=np.float32, z=np.float32)
# The `offset` of these taps counts from the `record` of the entry that reads them.
DELAYED_SUM = _record(
    record=np.int64, auxiliary=np.int64, first_tap=np.uint32, stop_tap=np.uint32, ring=np.int32
)
DELAY_TAP = _record(offset=np.int32, delay=np.int32, weight=np.float32, next_weight=np.float32)
MEAN_TAP = _record(offset=np.int32, slot=np.int32, shift=np.int32)
FRAME_SAMPLES = 32
"""The samples of a delayed sum that are read together: a power of two."""
SUM = _record(first_tap=np.uint32, stop_tap=np.uint32)
TAP = _record(field=np.uint64, weight=np.float64)
CAPTURE = _record(target=np.int64, weight=np.float64, box=(np.int32, 6), component=np.int32)


class Tables(NamedTuple):
    """All that stays the same for one block, halo included, from step to step."""

    height: int
    """The values that a record has for each component."""
    levels: int
    """Those that can change, in whole vectors. Nothing does on a conducting top face."""
    columns: np.ndarray
    """`COLUMN` over (i, j)."""
    along_x: np.ndarray
    """c Δt / Δx and the CPML's a and b, over (i, `ELECTRIC` or `MAGNETIC`, 3)."""
    along_y: np.ndarray
    along_z: np.ndarray
    """The same over (`ELECTRIC` or `MAGNETIC`, 3, k)."""
    low_cpml_end: int
    high_cpml_start: int
    """The levels, in whole vectors, between which there is no CPML along z."""
    coefficients: np.ndarray
    """Rows over (axis, k). From a column's `h_rows`: 1/μ_r. From its `e_rows`: Cb, Ca − 1, each pole's w."""
    pole_rates: np.ndarray
    """−r for each Debye pole, as in `formulas.debye_current`."""
    first: np.ndarray
    """Where each column's entries begin in each of `COLUMN_LISTS`, over (flat column, list)."""
    e_sources: np.ndarray
    h_sources: np.ndarray
    wire_currents: np.ndarray
    wire_voltages: np.ndarray
    wire_taps: np.ndarray
    reach: int
    """How many columns away a step reads. It is 1 unless a segment of wire spans more."""
    lumped_elements: np.ndarray
    curves: np.ndarray
    """The arresters' rows of (A, V), in float64."""
    mur: np.ndarray
    mur_stencils: np.ndarray
    """One for each entry of `mur` under the second-order condition, and otherwise empty."""
    peaks: np.ndarray
    partial_sums: np.ndarray
    tapped_peaks: np.ndarray
    vector_taps: np.ndarray
    delayed_sums: np.ndarray
    delay_taps: np.ndarray
    mean_taps: np.ndarray
    sums: np.ndarray
    taps: np.ndarray
    per_greatest_h: np.ndarray
    """One float64: the inverse of the greatest Z₀|H| that the sources can drive, in m/V."""


class KernelCall(NamedTuple):
    """What goes into and comes out of one call of the kernels, which takes several steps of one block."""

    step: int
    """The number of the first step."""
    active: np.ndarray
    """The columns to update in each step: an octagon, as the start and stop of i, j, j + i and j − i."""
    waves: np.ndarray
    """Source waveforms over (wave, n), where sample `lead` belongs to the first step."""
    lead: int
    samples: np.ndarray
    """The sums before each step and after the last, over (step, sum), in float64."""
    partials: np.ndarray
    """Nine values for each of `Tables.tapped_peaks`: x, y and z of its three partial sums in this step."""
    captures: np.ndarray
    first_capture: np.ndarray
    """Where `captures` begin, before (2 t) and after (2 t + 1) step t."""
    frames: np.ndarray
