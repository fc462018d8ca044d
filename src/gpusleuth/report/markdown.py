"""Write a document as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Sequence
from typing import assert_never

from gpusleuth.report import document as doc

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# Each matches up to the place where a backslash disarms a list, a rule or a heading.
_OPENS_BLOCK = re.compile(r"^(?=[#+=-])|^\d+(?=[.)](?:\s|$))")
_CLOSES_HEADING = re.compile(r"(?=#$)")
# Where two spans meet at the NUL, their marks would merge, or `**` would fail to open or close.
_FRAGILE_SEAM = re.compile(r"[`*]\0[`*]|\S\0\*\*[\W_]|[\W_]\*\*\0\S")


def render(document: doc.Document) -> str:
    return f"## {_heading(document.title)}\n\n{_blocks(document.blocks)}\n"


def _blocks(blocks: Sequence[doc.Block]) -> str:
    return "\n\n".join(map(_block, blocks))


def _block(block: doc.Block) -> str:
    match block:
        case doc.Heading(text):
            return f"### {_heading(text)}"
        case doc.Paragraph(line):
            return _line(line)
        case doc.Bullets(items):
            return "\n".join(f"- {_line(item)}" for item in items)
        case doc.Facts(rows):
            lines = ([doc.Strong(f"{label}:"), " ", *doc.spans(value)] for label, value in rows)
            return "\n".join(f"- {_line(line)}" for line in lines)
        case doc.Table(columns, rows):
            return "\n".join([_row(columns), "|" + "---|" * len(columns), *map(_row, rows)])
        case doc.Listing(text, language):
            fence = _fence_for(text, shortest=3)
            return f"{fence}{language}\n{doc.printable(text).rstrip()}\n{fence}"
        case doc.Folded(summary, blocks):
            label = html.escape(_one_line(summary))
            return f"<details><summary>{label}</summary>\n\n{_blocks(blocks)}\n\n</details>"
        case _:
            assert_never(block)


def _heading(text: str) -> str:
    return _CLOSES_HEADING.sub(r"\\", _escape(text).strip())


def _row(cells: Sequence[doc.Line]) -> str:
    return "| " + " | ".join(_line(cell, in_table=True) for cell in cells) + " |"


def _line(line: doc.Line, *, in_table: bool = False) -> str:
    written = ""
    for piece in filter(None, (_span(span, in_table) for span in doc.spans(line))):
        is_fragile = _FRAGILE_SEAM.search(f"{written[-3:]}\0{piece[:3]}")
        written += f"<!---->{piece}" if is_fragile else piece
    return written.strip() if in_table else _OPENS_BLOCK.sub(r"\g<0>\\", written.strip())


def _span(span: doc.Span, in_table: bool) -> str:
    match span:
        case doc.Code(text):
            code = _one_line(text).replace("|", "\\|") if in_table else _one_line(text)
            fence = _fence_for(code, shortest=1)
            padding = " " if "`" in code else ""
            return f"{fence}{padding}{code}{padding}{fence}" if code else ""
        case doc.Strong(text):
            return re.sub(r"\S(?:.*\S)?", r"**\g<0>**", _escape(text))
        case str():
            return _escape(span)


def _fence_for(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _one_line(text: str) -> str:
    return doc.printable(text).replace("\n", " ")


def _escape(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", _one_line(text)), quote=False)
