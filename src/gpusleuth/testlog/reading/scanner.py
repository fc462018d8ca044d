"""Find the few lines of a log that matter, without looking at the others one by one.

Readers name cues: strings that their lines contain. One pass over each block finds them all, and
only a line with a cue is decoded. From there a reader can look at the lines around it.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ahocorasick_rs import BytesAhoCorasick, Implementation

from gpusleuth.testlog.reading.cleaning import shortened
from gpusleuth.testlog.reading.lines import Line

#: At least this much on each side of a line can be looked at.
_CONTEXT_BYTES = 1 << 16

#: Which cue, where it starts and where it ends.
Hit = tuple[int, int, int]
#: The plain passes since the last find; a line; a bit for each group with a cue in that line.
Find = tuple[list[bytes], Line, int]


class Scanner:
    """Each group of cues belongs to one reader. Each of `patterns` sets the bit that is its key.

    `pair` is the cue that starts a test and the one that passes it, each followed by its name.
    One right after the other is a plain pass. A large log holds little else, so such lines are
    not decoded at all.
    """

    def __init__(
        self,
        cue_groups: Sequence[Iterable[str]],
        pair: tuple[str, str],
        patterns: Mapping[int, re.Pattern[str]],
    ) -> None:
        owners: dict[str, int] = {}
        for position, cues in enumerate(cue_groups):
            for cue in cues:
                owners[cue] = owners.get(cue, 0) | 1 << position
        self._owners = [*owners.values(), *patterns]
        self._starting, self._passing = map(list(owners).index, pair)
        self._cues = BytesAhoCorasick(
            [cue.encode() for cue in owners], implementation=Implementation.DFA
        )
        # In the raw text a line may have a prefix, so anchors are left to the pattern's reader.
        self._patterns = {
            cue: re.compile(re.sub(r"^(\(\?\w+\))?\^|(?<!\\)\$$", r"\1", pattern.pattern))
            for cue, pattern in enumerate(patterns.values(), len(owners))
        }

    def scan(self, blocks: Iterable[bytes]) -> Iterator[Find]:
        """The last find is the end of the log."""
        text, done = b"", 0
        for block, upcoming in itertools.pairwise(itertools.chain(blocks, [b""])):
            kept = text.rfind(b"\n", 0, max(0, done - _CONTEXT_BYTES)) + 1
            ahead = upcoming[: upcoming.find(b"\n", _CONTEXT_BYTES) + 1 or None]
            text, start = b"".join([text[kept:done], block, ahead]), done - kept
            done = start + len(block)
            yield from self._scan_block(text, block, start)
        yield [], Line(text, len(text), len(text)), 0

    def _scan_block(self, text: bytes, block: bytes, offset: int) -> Iterator[Find]:
        owners, starting, passing = self._owners, self._starting, self._passing
        passes: list[bytes] = []
        find_end = 0
        find = None
        hits = itertools.pairwise([*self._find(block), (-1, 0, 0)])
        for (cue, position, after), (next_cue, _, next_after) in hits:
            if find and position < find_end:
                find = find[0], find[1], find[2] | owners[cue]
                continue
            end = block.index(b"\n", position)
            if cue == starting and next_cue == passing:
                name = block[after:end].lstrip(b" ]")
                if b"." in name and block.startswith(b" %b (" % name, next_after):
                    # After `12: ` the pass belongs to a CTest entry, which only its line tells.
                    if block[position - 2 : position] != b": ":
                        passes.append(name)
                        next(hits)
                    continue
            if find:
                yield find
            start = block.rfind(b"\n", 0, position) + 1
            find, passes = (passes, Line(text, offset + start, offset + end), owners[cue]), []
            find_end = end
        if find:
            yield find
        if passes:
            yield passes, Line(text, offset + len(block), offset + len(block)), 0

    def _find(self, block: bytes) -> list[Hit]:
        found = self._cues.find_matches_as_indexes(block, overlapping=True)
        if not self._patterns:
            return found
        # Line by line, so that a match cannot run on into the next line and hide it.
        offset = 0
        for line in block.split(b"\n")[:-1]:
            text = shortened(line).decode(errors="replace")
            found += [(cue, offset, offset) for cue, p in self._patterns.items() if p.search(text)]
            offset += len(line) + 1
        return sorted(found, key=lambda hit: hit[1])
