"""Reading a measured current from a table of text. Its errors are ValueErrors that name the line."""

import csv
import re
from collections import Counter
from itertools import takewhile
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
# Such as "Record Length" or "CH1 scale", beside the number of a setting.
_LABEL = re.compile(r"\D*[^\W\d]\d?\D*")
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
        raise ValueError(
            "no line holds two numbers. Give a column of times and one of currents, with units only above."
        )
    columns = patterns.most_common(1)[0][0]
    first = _first_sample(rows, columns)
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
        # A reader for each line, so that a stray quote cannot swallow the lines after it.
        readers = (csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True) for line in some)
        return [[cell.strip() for cell in next(reader, [])] for reader in readers]

    def merit(separator: str) -> tuple[int, int]:
        sample = split(lines[:: len(lines) // 500 + 1], separator)
        numbers = [len(_numeric(cells)) for cells in sample]
        other_cells = sum(bool(cell) for cells in sample for cell in cells) - sum(numbers)
        return sum(count >= 2 for count in numbers), -other_cells

    return {line: cells for line, cells in enumerate(split(lines, max(";\t,| ", key=merit)), 1) if any(cells)}


def _numeric(cells: list[str]) -> tuple[int, ...]:
    return tuple(n for n, cell in enumerate(cells) if _NUMBER.fullmatch(cell))


def _is_comment(cell: str) -> bool:
    """A spreadsheet's errors, such as #VALUE!, start with the same mark."""
    return cell.startswith("#") and not _GAP.fullmatch(cell)


def _first_sample(rows: Rows, columns: tuple[int, ...]) -> int:
    """Its line. Damaged samples just above the first sound one count, so that they are reported."""

    def is_damaged(line: int) -> bool:
        cells = [cell for n, cell in enumerate(rows[line]) if n in columns]
        has_label = any(_LABEL.fullmatch(cell) and not _GAP.fullmatch(cell) for cell in cells)
        return bool(_numeric(cells)) and not has_label and not _is_comment(rows[line][0])

    sound = next(line for line, cells in rows.items() if set(_numeric(cells)) >= set(columns))
    return min(takewhile(is_damaged, (line for line in reversed(rows) if line < sound)), default=sound)


def _numbers(data: Rows, columns: list[int]) -> np.ndarray:
    """Over (column, row). A comma is the decimal mark only where it cannot be one that groups thousands."""
    cells = [(line, row[n] if n < len(row) else "") for line, row in data.items() for n in columns]
    commas, points = ([(line, cell) for line, cell in cells if mark in cell] for mark in ",.")
    if commas and (points or all(_THOUSANDS.fullmatch(cell) for _, cell in commas)):
        doubtful = dict.fromkeys(f'line {line}: "{cell:.40}"' for line, cell in commas[:1] + points[:1])
        raise ValueError(f"{' or '.join(doubtful)} may group thousands. Save the file without grouping.")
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
        *_, word = "", *re.findall(r"[^\W_]+", heading)
        # A lone "A" at the end may only name a channel, and capitals hide whether "MA" is mega or milli.
        is_bare_letter = len(word) == 1 and not re.search(rf"([(\[/_,]|\bin)\s*{word}\W*$", heading, re.I)
        in_row_of_units = heading == word and any(_factor_of(cell, "s") for cell in cells)
        if (is_bare_letter and not in_row_of_units) or word in ("MA", "Ma"):
            continue
        if factor := _factor_of(word, unit):
            return factor
    return None


def _factor_of(word: str, unit: str) -> float | None:
    """Of a unit that may be spelled out, or in any letter case."""
    pattern = r"(second|sec|ampere|amp)s?$|a$|^(milli|micro|nano|kilo)"
    factor = unit_factor(re.sub(pattern, lambda m: _SPELLED[m[1] or m[2] or "a"], word.lower()), unit)
    return float(factor) if factor else None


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
    is_level = _is_level(quiet, swing.max(), before_trigger=times[0] < 0)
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


def _is_level(early: np.ndarray, swing: float, *, before_trigger: bool) -> bool:
    """Whether a record's early samples are the instrument at rest, and no part of the front."""
    if len(early) < 2:
        return False
    is_noise = len(early) > 20 and early.std() < np.diff(early).std()
    drift = np.ptp([np.median(half) for half in np.array_split(early, 2)])
    is_steady = drift < 0.01 * swing and (before_trigger or abs(np.median(early)) > 3 * early.std())
    return bool(is_noise or is_steady)
