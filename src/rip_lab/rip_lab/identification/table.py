"""A table of numbers, from text as loggers and spreadsheets save it."""

import csv
import io
import itertools
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rip_common.errors import RipError
from rip_common.files import read_bytes

MAX_BYTES = 250_000_000
MAX_COLUMNS = 2000
_LINES_TO_INSPECT = 300
_DELIMITERS = "\t;|, "  # a comma may be a decimal mark and a space padding, so they come last
_NUMBER = re.compile(r"([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)(?:°|deg|rad|[mµun]?s)?")
_CLOCK = re.compile(r"(?:(\d{4}-\d\d-\d\d)T?)?(?:(\d\d?):)?(\d\d?):(\d\d(?:[.,]\d+)?)(?:Z|[-+].*)?")
_UNIT = re.compile(r"[(\[].*|.*/.*|.{0,3}|(milli)?seconds|degrees|radians")
_TYPOGRAPHY = str.maketrans("−–", "--", " \u00a0\u202f'\u2019")

Table = dict[str, NDArray[np.float64]]


def read_table(path: Path) -> Table:
    """Columns by name, or by number from 1 if they have none. Unreadable cells are NaN."""
    text = read_bytes(path, "the log", MAX_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise RipError(f"{path} is not UTF-8 text. Save it as a CSV file in UTF-8.")
    lines = io.StringIO(text, newline=None)
    head = list(itertools.islice(filter(str.strip, lines), _LINES_TO_INSPECT))
    try:
        delimiter, width = _layout(head, path)
        rows = list(_rows(head, delimiter))
        first = next(index for index, row in enumerate(rows) if _is_data(row, width))
        width = max(map(len, rows[first:]))
        cells = array("d")
        for row in itertools.chain(rows[first:], _rows(lines, delimiter)):
            cells.extend(_numbers(row[:width]) + [math.nan] * (width - len(row)))
    except csv.Error as error:
        raise RipError(f"{path} cannot be read as CSV ({error}). Check its quotes.") from error
    columns = np.frombuffer(cells).reshape(-1, width).T
    columns[np.isinf(columns)] = math.nan
    return dict(zip(_names(rows[:first], columns, path), columns, strict=True))


def _rows(lines: Iterable[str], delimiter: str) -> Iterable[list[str]]:
    stripped = (line.strip(" \n") for line in lines)
    return csv.reader(stripped, delimiter=delimiter, skipinitialspace=True)


def _layout(head: list[str], path: Path) -> tuple[str, int]:
    """The delimiter, and how many cells most rows have."""
    for delimiter in _DELIMITERS:
        rows = [row for row in _rows(head, delimiter) if _count_numbers(row) >= 2]
        if rows and len(rows) >= len(head) / 5:
            if max(map(len, rows)) > MAX_COLUMNS:
                raise RipError(f"{path} has over {MAX_COLUMNS} columns. Keep the time and angle.")
            return delimiter, Counter(map(len, rows)).most_common(1)[0][0]
    raise RipError(f"{path} has no rows of numbers. It needs a time column and an angle column.")


def _count_numbers(row: list[str]) -> int:
    return sum(not math.isnan(_number(cell)) for cell in row)


def _is_data(row: list[str], width: int) -> bool:
    return len(row) >= width and _count_numbers(row) >= 2


def _names(above: list[list[str]], columns: NDArray[np.float64], path: Path) -> list[str]:
    """From the fullest row of words above the numbers, with its row of units if there is one."""
    words = [[cell.strip(" #%") for cell in row] for row in above if not _count_numbers(row)]
    fitting = [row for row in words if 2 <= sum(map(bool, row)) <= len(columns)]
    filled = int(np.isfinite(columns).any(axis=1).sum())
    headers = [row for row in fitting if sum(map(bool, row)) >= filled - 1]
    if words and not headers and 2 <= len(words[-1]) < filled:
        raise RipError(
            f"{path} has {len(words[-1])} column names but {filled} numbers in a row. "
            "With decimal commas, separate the columns by semicolons."
        )
    header = headers[-1] if headers else []
    if len(headers) > 1 and all(map(_UNIT.fullmatch, header)):
        named = itertools.zip_longest(headers[-2], header, fillvalue="")
        header = [f"{name} {unit}".strip(" -") for name, unit in named]
    names: list[str] = []
    for number in range(1, len(columns) + 1):
        name = header[number - 1] if number <= len(header) else ""
        names.append(f"{name} ({number})" if name in names else name or str(number))
    return names


def _numbers(row: list[str]) -> list[float]:
    try:
        return list(map(float, row))  # several times quicker, and most rows need no more
    except ValueError:
        return list(map(_number, row))


def _number(cell: str) -> float:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return _spelt_out_number(cell.translate(_TYPOGRAPHY)) if cell else math.nan
    return value if math.isfinite(value) else math.nan


def _spelt_out_number(cell: str) -> float:
    """Grouped digits, accountants' signs, a unit, or a time of day in seconds."""
    if negative := re.fullmatch(r"\(([\d.,]+)\)|([\d.,]+)-", cell):
        cell = f"-{negative[1] or negative[2]}"
    try:
        if number := _NUMBER.fullmatch(cell):
            digits = number[1].replace(",", ".")
            whole, mark, fraction = digits.rpartition(".")
            if "." in whole and not ("," in cell and "." in cell):
                return float(digits.replace(".", ""))
            return float(whole.replace(".", "") + mark + fraction)
        if clock := _CLOCK.fullmatch(cell):
            day = datetime.fromisoformat(clock[1] or "1970-01-01").replace(tzinfo=timezone.utc)
            minutes = 60 * int(clock[2] or 0) + int(clock[3])
            return day.timestamp() + 60 * minutes + float(clock[4].replace(",", "."))
    except ValueError:
        pass
    return math.nan
