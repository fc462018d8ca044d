"""Draw a document on a stream. Rich is imported late, which keeps `--help` quick."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpusleuth.report.document import Document


def draw(document: "Document", stream: Any) -> None:
    from rich.console import Console

    from gpusleuth.report import terminal

    width = None if stream.isatty() else terminal.UNWRAPPED_WIDTH
    terminal.draw(document, Console(file=stream, width=width, highlight=False))
