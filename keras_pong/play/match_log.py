"""The CSV file of matches. A spreadsheet may have sorted it, added columns or saved it again."""

import csv
import io
import re
import time
import unicodedata
from pathlib import Path
from typing import NamedTuple

from keras_pong.envs.pong import WINNING_SCORE
from keras_pong.errors import PongError
from keras_pong.play.match import LEVELS, Match
from keras_pong.storage import files

_DELIMITERS = ",;\t"


class MatchRecord(NamedTuple):
    """The columns that the tally needs."""

    player: str
    agent: str
    level: str
    player_score: int
    agent_score: int


COLUMNS = ("time", *MatchRecord._fields, "frames", "fps", "speed_up")


class _Table(NamedTuple):
    delimiter: str
    column_names: list[str]
    rows_by_line: dict[int, dict[str, str]]


class MatchLog:
    """Appends rows with the file's own delimiter and column order."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def check_writable(self) -> None:
        """Raise any error that `append` would, before the match instead of after it."""
        self.read_records()
        self.path.open("a", encoding="utf-8").close()

    def read_records(self) -> list[MatchRecord]:
        rows = self._parse_table(self._read_text()).rows_by_line
        return [self._parse_record(line_number, row) for line_number, row in rows.items()]

    def append(self, match: Match, agent_name: str) -> None:
        text, settings = self._read_text(), match.settings
        delimiter, column_names, _ = self._parse_table(text)
        row = {
            "time": time.strftime("%Y-%m-%d %H:%M:%S"),
            "player": _escape_name(settings.player),
            "agent": _escape_name(agent_name),
            "level": settings.level,
            "player_score": match.player_score,
            "agent_score": match.agent_score,
            "frames": match.frame_count,
            "fps": settings.fps,
            "speed_up": int(settings.speed_up),
        }
        # The byte-order mark tells Excel that names are in UTF-8.
        with self.path.open("a", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter)
            if not text.strip():
                writer.writerow(column_names)
            elif not text.endswith("\n"):
                writer.writerow([])
            writer.writerow([row.get(name, "") for name in column_names])

    def _read_text(self) -> str:
        return files.read_text(self.path) if self.path.exists() else ""

    def _parse_table(self, text: str) -> _Table:
        if not text.strip():
            return _Table(",", list(COLUMNS), {})
        first_line, sniffer = text.lstrip("\n ").partition("\n")[0], csv.Sniffer()
        # The name of an added column may contain another delimiter.
        sniffer.preferred = sorted(_DELIMITERS, key=first_line.count, reverse=True)
        try:
            delimiter = sniffer.sniff(first_line, _DELIMITERS).delimiter
        except csv.Error:
            raise self._make_header_error(first_line) from None
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, list(map(_normalize_text, cells))) for cells in reader]
        except csv.Error as error:
            raise PongError(f"{self.path}, line {reader.line_num}: {error}") from None
        header = next((cells for _, cells in lines if any(cells)), [])
        names = [re.sub(r"[ -]+", "_", name.lower()) for name in header]
        if any(names.count(name) != 1 for name in MatchRecord._fields):
            raise self._make_header_error(first_line)
        rows = {
            number: dict(zip(names, cells, strict=False))
            for number, cells in lines
            if any(cells) and cells != header  # two concatenated logs repeat the header
        }
        return _Table(delimiter, names, rows)

    def _make_header_error(self, first_line: str) -> PongError:
        return PongError(
            f"{self.path} is not a match log: its first line must name the columns "
            f"{', '.join(MatchRecord._fields)} once each, between commas, semicolons or tabs, and "
            f"it is {first_line[:60]!r}"
        )

    def _parse_record(self, line_number: int, row: dict[str, str]) -> MatchRecord:
        def parse_cell(name: str, pattern: str, expected: str) -> str:
            if match := re.fullmatch(pattern, row.get(name, ""), re.IGNORECASE):
                return match[1]
            problem = f"{name} is {row.get(name, '')!r}, and should be {expected}"
            raise PongError(f"{self.path}, line {line_number}: {problem}")

        player, agent = (parse_cell(name, "'?(.+)", "a name") for name in ("player", "agent"))
        level = parse_cell("level", f"({'|'.join(LEVELS)})", " or ".join(LEVELS)).lower()
        pattern = rf"({'|'.join(map(str, range(WINNING_SCORE + 1)))})(?:[.,]00?)?"
        expected = f"an integer from 0 to {WINNING_SCORE}"
        scores = (parse_cell(name, pattern, expected) for name in ("player_score", "agent_score"))
        return MatchRecord(player, agent, level, *map(int, scores))


def _normalize_text(text: str) -> str:
    """Composed accents and single ASCII spaces, so that a retyped name is still the same player."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _escape_name(name: str) -> str:
    """A spreadsheet would evaluate "=1+1", convert "007" to 7, and may split a cell at ";"."""
    name = _normalize_text(name.replace(";", " "))
    return name if name[:1].isalpha() else f"'{name}"
