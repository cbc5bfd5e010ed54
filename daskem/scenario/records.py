"""Reading a measured current from a table of text. Its errors are ValueErrors that name the line."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np

from daskem.scenario.units import unit_factor

LARGEST_FILE = 100_000_000
HEADER_ROWS = 3

_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
# An oscilloscope lists settings, such as "Vertical Units,A", that belong to no column.
_SETTING = re.compile(r"\w\s*units?:?$", re.I)
_TIME = re.compile(r"[#\s]*(t|time)", re.I)
# A heading with a multiplier, as in "I (100 A)", or with a rate, as in "kA/us", states no plain unit.
_COMPOUND = re.compile(r"[(\[/][^(\[/]*\d[^(\[/]*$|(\b[mk]?A|\b[mk]?V)\s*/\s*\w?s\W*$|\b10+\W*[^\W\d]+$")
_GAP = re.compile(r"nan|#?n/?a|[-+]?inf|#[\w/]+[!?]", re.I)
_SPELLED = {
    "second": "s",
    "sec": "s",
    "ampere": "A",
    "amp": "A",
    "a": "A",
    "milli": "m",
    "micro": "u",
    "nano": "n",
    "kilo": "k",
}

Rows = dict[int, list[str]]


def read_record(
    path: Path, time_unit: str | None, current_unit: str | None, column: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Rising times in s, and currents in A."""
    rows = _rows(path)
    patterns = Counter(found for cells in rows.values() if len(found := _numeric(cells)) >= 2)
    if not patterns:
        raise ValueError("no line holds two numbers. Give a column of times and one of currents.")
    columns = patterns.most_common(1)[0][0]
    first = next(line for line, cells in rows.items() if _is_sample(cells, columns))
    header = [cells for line, cells in rows.items() if line < first and not _SETTING.search(cells[0])]
    header = header[-HEADER_ROWS:]
    data = {line: cells for line, cells in rows.items() if line >= first and not _is_comment(cells[0])}

    seconds, amperes = ({n: f for n in columns if (f := _stated(header, n, unit))} for unit in ("s", "A"))
    named = [n for cells in header for n, cell in enumerate(cells) if n in columns and _TIME.fullmatch(cell)]
    time = next(iter([*seconds, *named]), columns[0])
    choices = [column - 1] if column else list(amperes) or [n for n in columns if n != time]
    if len(choices) != 1 or choices[0] not in columns or choices[0] == time:
        numbers = ", ".join(str(n + 1) for n in columns if n != time)
        raise ValueError(f"the current may be in column {numbers}. Say which with the key column.")
    times, values = _numbers(data, [time, choices[0]])
    if len(columns) > 2 and not (seconds or named) and (np.diff(times) == 1).all():
        raise ValueError(f'column {time + 1} may only number the rows. Head the column of times "time".')
    if len(times) < 2:
        raise ValueError(f"line {first} is the only sample. Give at least two.")
    if len(falling := np.flatnonzero(np.diff(times) <= 0)):
        raise ValueError(
            f"line {list(data)[falling[0] + 1]}: time does not rise. Sort the rows and drop repeats."
        )
    return (
        times * _factor(seconds.get(time), time_unit, "s", "time_unit", "us"),
        values * _factor(amperes.get(choices[0]), current_unit, "A", "current_unit", "kA"),
    )


def _rows(path: Path) -> Rows:
    """The cells of the lines that hold any, by line number, split where that gives the most numbers."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ValueError(f"it is over the limit of {LARGEST_FILE // 10**6} MB. Thin the record out.")
        lines = path.read_text(encoding="utf-8-sig").replace("−", "-").splitlines()
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise ValueError('it is not UTF-8 text. Save it as "CSV UTF-8".') from None

    def split(some: list[str], separator: str) -> list[list[str]]:
        if separator == " ":  # A unit in brackets stays with the name before it.
            return [re.split(r"(?<!^#)\s+(?![(\[\s])", line.strip()) for line in some]
        return [
            [
                cell.strip()
                for cell in next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            ]
            for line in some
        ]

    def merit(separator: str) -> tuple[int, int]:
        sample = split(lines[:: len(lines) // 500 + 1], separator)
        return sum(len(_numeric(cells)) >= 2 for cells in sample), sum(
            len(_numeric(c)) - sum(map(bool, c)) for c in sample
        )

    return {line: cells for line, cells in enumerate(split(lines, max(";\t,| ", key=merit)), 1) if any(cells)}


def _numeric(cells: list[str]) -> tuple[int, ...]:
    return tuple(n for n, cell in enumerate(cells) if _NUMBER.fullmatch(cell))


def _is_comment(cell: str) -> bool:
    """A spreadsheet's errors, such as #VALUE!, start with the same mark."""
    return cell.startswith("#") and not _GAP.fullmatch(cell)


def _is_sample(cells: list[str], columns: tuple[int, ...]) -> bool:
    """A gap among the first samples must be reported, and not taken for a heading."""
    gaps = [n for n, cell in enumerate(cells) if _GAP.fullmatch(cell)]
    return bool(_numeric(cells)) and {*_numeric(cells), *gaps} >= set(columns)


def _numbers(data: Rows, columns: list[int]) -> np.ndarray:
    """Over (column, row). A comma is the decimal mark only where it cannot be one that groups thousands."""
    cells = [(line, row[n] if n < len(row) else "") for line, row in data.items() for n in columns]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if commas and (
        any("." in cell for _, cell in cells) or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)
    ):
        line, cell = commas[0]
        raise ValueError(
            f'line {line}: the comma in "{cell:.40}" may group thousands. Save the file without grouping.'
        )
    values = np.empty(len(cells))
    for index, (line, cell) in enumerate(cells):
        try:
            values[index] = float(cell.replace(",", "."))
        except ValueError:
            values[index] = np.nan
        if not np.isfinite(values[index]):
            raise ValueError(
                f'line {line}: "{cell:.40}" is not a finite number. Correct the line or remove it.'
            )
    return values.reshape(-1, len(columns)).T


def _stated(header: list[list[str]], column: int, unit: str) -> float | None:
    """The factor of a unit that ends a column's heading, as in "I (kA)" or "t/us", or stands below it."""
    for cells in reversed(header):
        heading = cells[column] if column < len(cells) else ""
        heading = re.sub(r"(?i)(milli|micro|nano|kilo)[\s_-]+", r"\1", heading)
        if _COMPOUND.search(heading):
            return None
        words = re.findall(r"[^\W_]+", heading)
        # A lone "A" at the end may only name a channel, and capitals hide whether "MA" is mega or milli.
        is_marked = len(words) == 1 or bool(
            words and re.search(rf"(\(|\[|/|_|,|\bin)\s*{words[-1]}\W*$", heading, re.I)
        )
        if words and (is_marked or len(words[-1]) > 1) and words[-1].lower() + words[-1][0] != "maM":
            word = re.sub(
                r"(second|sec|ampere|amp)s?$|a$|^(milli|micro|nano|kilo)",
                lambda m: _SPELLED[m[1] or m[2] or "a"],
                words[-1].lower(),
            )
            if factor := unit_factor(word, unit):
                return float(factor)
    return None


def _factor(stated: float | None, given: str | None, unit: str, key: str, example: str) -> float:
    if given is None:
        if stated is None:
            raise ValueError(f'the header gives no unit in {unit}. Add {key}, such as "{example}".')
        return stated
    if not (factor := unit_factor(given, unit)):
        raise ValueError(f'{key} = "{given}" is no unit in {unit}. Give one such as "{example}".')
    if stated not in (None, float(factor)):
        raise ValueError(f'{key} = "{given}" contradicts the header. Remove it, or correct the header.')
    return float(factor)


def find_baseline(times: np.ndarray, values: np.ndarray, given: float | None) -> tuple[float, float]:
    """The instrument's offset in A, unless given, and the record's time in s at which a run starts."""
    swing = np.abs(values - values[0])
    rise = int(np.argmax(swing > 0.1 * swing.max()))
    early = times[:rise] <= (times[0] + times[rise]) / 2
    quiet = values[:rise][early & (times[:rise] <= 0) if times[0] < 0 else early]
    # With no samples from before the trigger, only a level stretch tells an offset from the front's foot.
    is_noise = len(quiet) > 20 and quiet.std() < np.diff(quiet).std()
    is_level = len(quiet) > 1 and (times[0] < 0 or is_noise or abs(np.median(quiet)) > 3 * quiet.std())
    offset = given if given is not None else float(np.median(quiet)) if is_level else 0.0
    current = np.abs(values - offset)
    if given is None and current[0] > 0.05 * current.max():
        raise ValueError(
            f"the record starts at {values[0]:g} A, which is an offset or part of the front. "
            "Give the key offset: that value to remove it, or 0 to keep it."
        )
    at_rest = np.flatnonzero(
        current[: rise + 1] <= max(3 * quiet.std() if is_level else 0, current[: rise + 1].min())
    )
    return offset, min(float(times[at_rest[-1]]), 0.0)
