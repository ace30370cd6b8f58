"""Writing Markdown in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence

# An underscore within a word, as in hit_rate, is not emphasis. `format_table` escapes the pipe.
_SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]#~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def escape_text(text: str) -> str:
    """`text` on one line, with no markup."""
    return _escape(" ".join(text.split()))


def escape_paragraphs(text: str) -> str:
    """`text` with its line breaks, and with no markup but `inline code`."""
    parts = re.split(r"(`[^`\n]+`)", text)
    return "".join(part if index % 2 else _escape(part) for index, part in enumerate(parts))


def format_code(text: str) -> str:
    delimiter = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{delimiter}{padding}{text}{padding}{delimiter}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""

    def format_row(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([format_row(header), "|---" * len(header) + "|", *map(format_row, rows)])


def _escape(text: str) -> str:
    return _SPECIAL_CHARACTER.sub(r"\\\g<0>", text).translate(_ENTITIES)
