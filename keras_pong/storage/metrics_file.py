"""metrics.csv: one row for each logging interval. docs/run-directory.md defines the columns."""

import csv
import errno
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

from keras_pong.config.metrics import Row
from keras_pong.errors import PongError
from keras_pong.storage import files

# Every file has these, in this order. Other metrics follow, in the order of their first value.
BASE_COLUMNS = (
    *("step", "seconds", "episodes", "score", "reward", "points_won", "points_lost", "hits"),
    *("hit_rate", "updates", "loss", "entropy", "noise", "max_q", "epsilon", "dead_units"),
    "evaluation",
)
_REQUIRED_CELLS = ("step", "seconds", "episodes", "reward", "updates")
_COLUMN_NAME = re.compile(r"[a-z_][a-z0-9_./-]*")


def check_column_name(name: str) -> None:
    if not _COLUMN_NAME.fullmatch(name):
        raise PongError(f"the metric name {name!r} must be lower-case letters, digits and _ . / -")


def get_column_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys([*BASE_COLUMNS, *(name for row in rows for name in row)]))


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    names = get_column_names(rows)
    files.write_text(path, ",".join(names) + "\n" + "".join(_format_row(r, names) for r in rows))


def append_row(path: Path, row: Row, column_names: Sequence[str]) -> None:
    """Add a row in one write, which a kill cannot split. A full disk leaves no part of it."""
    line = _format_row(row, column_names).encode()
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        if file.write(line) != len(line):
            file.truncate(size)
            raise OSError(errno.ENOSPC, "No space left on device", str(path))


def read_rows(path: Path) -> list[Row]:
    """The rows in order of step, without empty cells. An added column of text is ignored."""
    reader = csv.reader(io.StringIO(files.read_text(path)), skipinitialspace=True)
    lines, path_text = (cells for cells in reader if "".join(cells).strip()), str(path)
    try:
        names = _parse_header(next(lines, []), path)
        rows = [_parse_row(names, cells, f"{path_text}, line {reader.line_num}") for cells in lines]
    except csv.Error as error:
        raise PongError(f"{path}, line {reader.line_num}: {error}") from None
    if len({row["step"] for row in rows}) < len(rows):
        raise PongError(f"{path} has two rows for one step")
    return sorted(rows, key=lambda row: row["step"])


def find_best_row(rows: Sequence[Row]) -> Row | None:
    """The row of best.keras: the latest of those with the highest evaluation."""
    evaluated = (row for row in rows if "evaluation" in row)
    return max(evaluated, key=lambda row: (row["evaluation"], row["step"]), default=None)


def _format_row(row: Row, names: Sequence[str]) -> str:
    return ",".join(_format_cell(row[name]) if name in row else "" for name in names) + "\n"


def _format_cell(value: float) -> str:
    return str(int(value)) if float(value).is_integer() else f"{value:.7g}"


def _parse_header(cells: list[str], path: Path) -> list[str]:
    names = [cell.strip().lower() for cell in cells]
    if missing := [name for name in BASE_COLUMNS if names.count(name) != 1]:
        raise PongError(
            f"{path} must start with its column names, each once, separated by commas; it starts "
            f"{','.join(names)[:30]!r}, and {missing[0]!r} is missing or repeated"
        )
    return names


def _parse_row(names: list[str], cells: list[str], location: str) -> Row:
    if "".join(cells[len(names) :]).strip():
        raise PongError(f"{location} has more cells than there are columns; use a decimal point")
    row = {}
    for name, cell in zip(names, cells, strict=False):
        if not cell:  # many are empty, and an exception costs several conversions
            continue
        try:
            value = float(cell)
        except ValueError:
            value = math.nan
        if math.isfinite(value) and name:
            row[name] = value
        elif name in BASE_COLUMNS and cell.strip():
            raise PongError(f"{location}: {name} is {cell!r}, which is not a plain number")
    for name in _REQUIRED_CELLS:
        if name not in row:
            raise PongError(f"{location} has no {name}")
    if not row["step"].is_integer() or row["step"] <= 0:
        raise PongError(f"{location}: step is {row['step']:g}, which is not a positive integer")
    return row
