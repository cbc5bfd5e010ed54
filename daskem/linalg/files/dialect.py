"""How a text table is written, worked out from its first lines. Where they leave doubt, it asks."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None")
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    """A space stands for any run of blanks."""
    decimal: str
    skip: int
    """The lines before the data."""
    width: int
    names: tuple[str, ...]
    """Empty if there is no header."""
    wanted: tuple[int, ...]
    must_be_empty: tuple[int, ...]
    """Nameless columns at the edges, which stray delimiters make."""


def split(line: str, delimiter: str) -> list[str]:
    """The cells of a line; none if it is blank, all delimiters, or a comment."""
    if re.match(r"\s*#(?!N/A)", line):
        return []
    line = " ".join(line.split()) if delimiter == " " else line
    cells = [
        cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]
    return cells if any(cells) else []


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    return [(k, cells) for k, line in enumerate(lines) if (cells := split(line, delimiter))]


def _find_delimiter(lines: Sequence[str]) -> str:
    """The first that splits most lines into cells with numbers among them. A comma may be a decimal mark."""
    lines = lines[-50:]
    scores = {
        delimiter: sum(len(cells) > 1 and any(map(is_number, cells)) for _, cells in _rows(lines, delimiter))
        for delimiter in "\t;|, "
    }
    single = sum(is_number(line.strip()) and "," not in line for line in lines)
    return next(
        (d for d, score in scores.items() if score > single and 2 * score >= max(scores.values())), ","
    )


def _find_decimal(rows: Sequence[Row], wanted: Sequence[int], delimiter: str) -> str:
    cells = [(k, cells[c]) for k, cells in rows for c in wanted if c < len(cells) and is_number(cells[c])]
    mark = "," if any("," in cell for _, cell in cells) else "."
    marked = [(k, cell) for k, cell in cells if mark in cell]
    # A point separates thousands only where a semicolon separates cells.
    if marked and (mark == "," or delimiter == ";") and all(_GROUPED.fullmatch(cell) for _, cell in marked):
        raise ValueError(
            f"line {marked[0][0] + 1}: {marked[0][1]!r} may have a decimal mark or a thousands separator. "
            f'Give decimal="{mark}", or save the file without separators.'
        )
    return mark


def _has_header(first: list[str], rest: Sequence[Row]) -> bool:
    if not any(map(is_number, first)):
        return not all(cell in MISSING for cell in first)
    counting = [str(k) for k in range(len(first))]
    if len(first) > 1 and first == ["", *counting[:-1]]:  # pandas, with its index and no column names
        return True
    if len(first) > 1 and first == counting and rest and all("." in cell for cell in rest[0][1]):
        raise ValueError(
            f"the line {','.join(first[:4])}… may be a header or data. Give header=True or header=False."
        )
    return False


def _choose(columns: Sequence[str | int], names: Sequence[str], width: int) -> tuple[int, ...]:
    folded = [name.casefold() for name in names]
    chosen = []
    for column in columns:
        if not isinstance(column, str):
            matches = [range(width)[column]] if -width <= column < width else []
        else:
            matches = [k for k, name in enumerate(names) if name == column]
            matches = matches or [k for k, name in enumerate(folded) if name == column.strip().casefold()]
        if len(matches) != 1:
            raise ValueError(
                f"it has {len(matches) or 'no'} column {column!r}. "
                f"It has: {', '.join(names[:30]) or f'{width} without names'}."
            )
        chosen += matches
    return tuple(chosen)


def sniff(
    lines: Sequence[str],
    columns: Sequence[str | int] | None,
    delimiter: str | None,
    decimal: str | None,
    header: bool | None,
) -> Dialect:
    delimiter = delimiter or _find_delimiter(lines)
    rows = _rows(lines, delimiter)
    widths = Counter(len(cells) for _, cells in rows[::-1] if any(map(is_number, cells)))
    if not widths:
        raise ValueError("its first lines hold no row of numbers. Save it as UTF-8 text, or give delimiter=.")
    width = widths.most_common(1)[0][0]

    def is_title(row: Row, following: Row) -> bool:
        words = [cell for cell in row[1] if cell not in MISSING and not is_number(cell)]
        lone = len(row[1]) != width or (width > 1 and sum(map(bool, row[1])) == 1 and bool(row[1][0]))
        return bool(words) and (lone or not any(map(is_number, row[1] + following[1])))

    title = None
    while len(rows) > 1 and is_title(rows[0], rows[1]):
        title = rows.pop(0)
    names = rows.pop(0)[1] if (_has_header(rows[0][1], rows[1:]) if header is None else header) else []
    pairs = delimiter == "," and width == 2 and all(re.fullmatch(r"[-+]?\d+", cells[0]) for _, cells in rows)
    if pairs and title and len(title[1]) == 1 and not names and decimal is None:
        raise ValueError(
            f"line {rows[0][0] + 1} may hold two numbers, or one with a decimal comma. "
            'Give decimal=".", or delimiter=";" and decimal=",".'
        )
    blank = [
        c
        for c in range(width)
        if not any(cells[c : c + 1] not in ([], [""]) for cells in [names, *(r[1] for r in rows)])
    ]
    stray = tuple(c for c in blank if set(range(c)) <= set(blank) or set(range(c, width)) <= set(blank))
    index = (0,) if names and not names[0] and all(names[1:]) else ()  # the row labels of pandas and R
    wanted = (
        tuple(c for c in range(width) if c not in stray + index)
        if columns is None
        else _choose(columns, names, width)
    )
    skip = rows[0][0] if rows else len(lines)
    return Dialect(
        delimiter,
        decimal or _find_decimal(rows, wanted, delimiter),
        skip,
        width,
        tuple(names),
        wanted,
        stray * (columns is None),
    )


def first_fault(lines: Sequence[str], dialect: Dialect) -> tuple[int, str] | None:
    """The first line that does not fit the dialect, and what is wrong with it."""
    other_mark = "," if dialect.decimal == "." else "."
    for k, cells in _rows(lines, dialect.delimiter):
        if len(cells) != dialect.width:
            return k, f"it has {len(cells)} cells, where the other lines have {dialect.width}."
        for c in dialect.wanted:
            if cells[c] not in MISSING and (not is_number(cells[c]) or other_mark in cells[c]):
                column = repr(dialect.names[c]) if dialect.names else c + 1
                return (
                    k,
                    f"{cells[c]!r} in column {column} is not a number. "
                    "Correct it, or give columns= or header=.",
                )
        if any(cells[c] for c in dialect.must_be_empty):
            return k, "it has a value in a column that is empty at the top of the file. Give columns=."
    return None
