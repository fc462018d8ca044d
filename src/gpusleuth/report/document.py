"""What a report says, apart from its format.

Each command turns its result into these blocks, and each format draws them. All strings are plain
text: escaping is the formats' job, so a commit message or a test name can never become markup.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "good", "bad", "doubt"]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Strong:
    text: str
    tone: Tone = "plain"


Span = str | Code | Strong
#: One run of text: a span, or several to be set side by side.
Line = Span | Sequence[Span]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Line]


@dataclass(frozen=True)
class Facts:
    """Labelled values, one to a row."""

    rows: Sequence[tuple[str, Line]]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Line]]


@dataclass(frozen=True)
class Listing:
    """Text that keeps its spacing and is never wrapped: a command, a log, a diff."""

    text: str
    language: Literal["", "diff", "sh", "toml", "cmake"] = ""


@dataclass(frozen=True)
class Folded:
    """Detail that Markdown and HTML fold away, and that a terminal leaves out."""

    summary: str
    blocks: Sequence["Block"]


Block = Heading | Paragraph | Bullets | Facts | Table | Listing | Folded


@dataclass(frozen=True)
class Document:
    """`title` is the answer in one line."""

    title: str
    tone: Tone
    blocks: Sequence[Block]


def spans(line: Line) -> Sequence[Span]:
    return [line] if isinstance(line, str | Code | Strong) else line


def prose(text: str) -> list[Span]:
    """A sentence of ours, in which backticks mark code."""
    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return [Code(part) if index % 2 else part for index, part in enumerate(parts) if part]


def section(heading: str, items: Sequence[Line]) -> list[Block]:
    """A heading over a list, or nothing when the list is empty."""
    return [Heading(heading), Bullets(items)] if items else []


_VISIBLE_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
# Bytes of a file name that are no text, and marks that make text read in another order.
_UNSHOWABLE = (*range(0xD800, 0xE000), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_CONTROLS = {
    **dict.fromkeys([13, *range(127, 160)]),
    **dict.fromkeys(_UNSHOWABLE, 0xFFFD),
    **_VISIBLE_CONTROLS,
}


def printable(text: str) -> str:
    """Show control characters as symbols, so that text cannot drive a terminal."""
    return text.translate(_CONTROLS)
