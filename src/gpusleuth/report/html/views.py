"""What a page can show beyond a document's blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpusleuth.report.document import Block, Heading


@dataclass(frozen=True)
class View:
    """`template` draws `subject`, folded away under `summary` if there is one."""

    template: str
    subject: object
    summary: str = ""


Part = Block | View


def after_opening(parts: Sequence[Part], added: Sequence[Part]) -> list[Part]:
    """Put `added` before the first heading, where a reader has had the answer and no detail yet."""
    headings = (index for index, part in enumerate(parts) if isinstance(part, Heading))
    place = next(headings, len(parts))
    return [*parts[:place], *added, *parts[place:]]
