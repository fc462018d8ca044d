"""Colour a unified diff, and mark what changed inside lines that were edited."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from gpusleuth.report.html.tokens import Piece, compare

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}
#: Lines that share less than this were rewritten, and marks would only speckle them.
_LEAST_SHARED = 0.5


class PatchLine(NamedTuple):
    kind: str
    pieces: Sequence[Piece]


def lines_of(patch: str) -> list[PatchLine]:
    lines: list[PatchLine] = []
    for _, run in groupby(_classified(patch), key=lambda line: line[0] in ("added", "removed")):
        lines += _marked(list(run))
    return lines


def _classified(patch: str) -> Iterator[tuple[str, str]]:
    """`--- x` names a file in a header; in a hunk it is a removed line that began with `-- `."""
    in_header = False
    for text in patch.rstrip("\n").split("\n"):
        in_header = text.startswith("diff ") or (in_header and not text.startswith("@@"))
        yield "file" if in_header else _KINDS.get(text[:1], "same"), text


def _marked(run: Sequence[tuple[str, str]]) -> list[PatchLine]:
    lines = [PatchLine(kind, [Piece(text)]) for kind, text in run]
    half = len(run) // 2
    if [kind for kind, _ in run] != ["removed"] * half + ["added"] * half:
        return lines
    for old, new in zip(range(half), range(half, len(run)), strict=True):
        before, after = compare(run[old][1][1:], run[new][1][1:])
        if _shared([*before, *after]) >= _LEAST_SHARED:
            lines[old] = PatchLine("removed", [Piece("-"), *before])
            lines[new] = PatchLine("added", [Piece("+"), *after])
    return lines


def _shared(pieces: Sequence[Piece]) -> float:
    kept = sum(len(piece.text.strip()) for piece in pieces if not piece.is_changed)
    return kept / max(1, sum(len(piece.text.strip()) for piece in pieces))
