"""Draw a document on a terminal, or as plain text."""

from typing import assert_never

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from gpusleuth.report import document as doc

_TONES = {"plain": "bold", "good": "bold green", "bad": "bold red", "doubt": "bold yellow"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}

#: For output that is not a terminal: wide enough that tables never break a name or a path.
UNWRAPPED_WIDTH = 1000


def draw(document: doc.Document, console: Console) -> None:
    console.print(Text(doc.printable(document.title), _TONES[document.tone]), soft_wrap=True)
    under_heading = False
    for block in document.blocks:
        if isinstance(block, doc.Folded):
            continue
        if not under_heading:
            console.print()
        _draw_block(block, console)
        under_heading = isinstance(block, doc.Heading)


def _draw_block(block: doc.Block, console: Console) -> None:
    match block:
        case doc.Heading(text):
            console.print(Text(doc.printable(text), "bold underline"), soft_wrap=True)
        case doc.Paragraph(line):
            console.print(_text(line), soft_wrap=True)
        case doc.Bullets(items):
            for item in items:
                console.print(Text("- ") + _text(item), soft_wrap=True)
        case doc.Facts(rows):
            width = max((len(label) for label, _ in rows), default=0) + 2
            for label, value in rows:
                caption = Text.assemble((doc.printable(label).ljust(width), "dim"))
                console.print(caption + _text(value), soft_wrap=True)
        case doc.Table():
            console.print(_table(block))
        case doc.Listing(text, language):
            for row in doc.printable(text).rstrip("\n").split("\n"):
                style = _DIFF_STYLES.get(row[:1], "") if language == "diff" else ""
                console.print(Text(f"    {row}".rstrip(), style), soft_wrap=True)
        case doc.Folded():
            pass
        case _:
            assert_never(block)


def _table(table: doc.Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        drawn.add_column(_text(column), overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(_text, row))
    return drawn


def _text(line: doc.Line) -> Text:
    text = Text()
    for span in doc.spans(line):
        match span:
            case doc.Code(code):
                text.append(doc.printable(code), "cyan")
            case doc.Strong(words, tone):
                text.append(doc.printable(words), _TONES[tone])
            case str():
                text.append(doc.printable(span))
    return text
