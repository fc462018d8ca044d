"""Mark the tokens in which two versions of a line differ."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

# Each token carries the spaces before it, which do not count: listings pad to align columns.
_TOKEN = re.compile(r"(\s*)(\w+|\S|$)")
#: Comparing is quadratic, and nobody reads marks in a longer line.
_LONGEST_LINE = 2000


class Piece(NamedTuple):
    text: str
    is_changed: bool = False


def compare(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    if max(len(before), len(after)) > _LONGEST_LINE:
        return [Piece(before)], [Piece(after)]
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    edits = Levenshtein.editops([word for _, word in old], [word for _, word in new])
    gone = {edit.src_pos for edit in edits if edit.tag != "insert"}
    come = {edit.dest_pos for edit in edits if edit.tag != "delete"}
    return _pieces(old, gone), _pieces(new, come)


def _pieces(tokens: Sequence[tuple[str, str]], changed: set[int]) -> list[Piece]:
    pieces = []
    for index, (spaces, word) in enumerate(tokens):
        pieces += [Piece(spaces, {index - 1, index} <= changed), Piece(word, index in changed)]
    runs = groupby((piece for piece in pieces if piece.text), key=lambda piece: piece.is_changed)
    return [Piece("".join(piece.text for piece in run), is_changed) for is_changed, run in runs]
