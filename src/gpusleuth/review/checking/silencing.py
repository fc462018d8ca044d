"""Comments that switch rules off for a line: `gpusleuth: ignore[rule-id, other-id] reason`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpusleuth.review.change import lexing
from gpusleuth.review.change.source_file import SourceFile

_SILENCE = re.compile(rb"gpusleuth: *ignore\[([a-z0-9, -]{1,200})\]")


@dataclass(frozen=True)
class Silence:
    path: str
    line: int
    rules: tuple[str, ...]
    #: Alone on its line, it covers the next one too.
    stands_alone: bool

    def covers(self, rule: str, line: int | None) -> bool:
        return rule in self.rules and line in (self.line, self.line + self.stands_alone)


def silences_in(file: SourceFile) -> Iterator[Silence]:
    if b"gpusleuth:" not in file.text:
        return
    is_known = lexing.is_known_language(file.path)
    for start, comment in file.lexed.comments if is_known else [(0, file.text)]:
        for found in _SILENCE.finditer(comment):
            offset = start + found.start()
            line = file.line_at(offset)
            before = file.lexed.uncommented[file.line_starts[line - 1] : offset]
            rules = tuple(found[1].decode().replace(",", " ").split())
            yield Silence(file.path, line, rules, not re.search(rb"[\w{}]", before))
