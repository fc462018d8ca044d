"""Find the few lines of a log that matter, without looking at the others one by one.

Readers name cues: strings that their lines contain. One pass over each block finds them all, and
only a line with a cue is decoded. From there a reader can look at the lines around it.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from ahocorasick_rs import BytesAhoCorasick, Implementation

from gpusleuth.testlog.cleaning import shortened

#: At least this much on each side of a line can be looked at.
_CONTEXT_BYTES = 1 << 16
_MAX_WRAPS = 3

_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_STAMPS = (
    r"\d+s",  # autopkgtest
    rf"(?:[^\t]+\t[^\t]+\t\ufeff?)?{_DATE}",  # GitHub Actions, and `gh run view --log`
    rf"\[{_DATE}\]",  # Jenkins
    r"\d\d:\d\d:\d\d(?:\.\d+)?|\[\d\d:\d\d:\d\d(?:\.\d+)?\]",
    r"#\d+ \d+\.\d+",  # docker build
)
_WRAPPING = re.compile(
    rf"[\ufeff\ufffd]*(?:[ \t]*>)*(?P<stamp>[ \t]*(?:{'|'.join(_STAMPS)})(?: |$))*"
    r"(?:##\[(?:error|warning)\])?(?P<prefix> ?(?P<entry>\d+):(?: |$))?"
)


class Line:
    """`text` is free of time stamps, quoting and the `12: ` of `ctest -V`, which is `entry`."""

    __slots__ = ("_block", "_end", "_start", "entry", "is_stamped", "text")

    def __init__(self, block: bytes, start: int, end: int) -> None:
        self._block, self._start, self._end = block, start, end
        raw = shortened(block[start:end]).decode(errors="replace")
        wrapping = _WRAPPING.match(raw)
        assert wrapping is not None
        self.entry: str | None = wrapping["entry"]
        self.is_stamped = wrapping["stamp"] is not None
        self.text = raw[wrapping.end() :].rstrip()

    @property
    def width(self) -> int:
        return self._end - self._start

    def following(self, limit: int) -> Iterator["Line"]:
        """Of the next `limit` lines, those that the same process printed."""
        end = self._end
        for _ in range(limit):
            start = end + 1
            end = self._block.find(b"\n", start)
            if end < 0:
                return
            line = Line(self._block, start, end)
            if line.entry == self.entry or self.entry is None:
                yield line

    def preceding(self, limit: int, since: "Line | None" = None) -> Iterator["Line"]:
        """Like `following`, nearest first, and stopping short of `since`."""
        first = since._end + 1 if since and since._block is self._block else 0
        start = self._start
        for _ in range(limit):
            if start <= first:
                return
            end = start - 1
            start = self._block.rfind(b"\n", 0, end) + 1
            line = Line(self._block, start, end)
            if line.entry == self.entry or self.entry is None:
                yield line

    def search(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Search this line and then, as mail may have wrapped it, it joined to the next ones."""
        if found := pattern.search(self.text):
            return found
        text = self.text
        for line in self.following(_MAX_WRAPS):
            if line.is_stamped or not line.text or self.width > 200:
                break
            joined = f"{text} {line.text.lstrip()}"
            if found := pattern.search(joined):
                return found if found.start() < len(self.text) else None
            text = joined
        return None


class Scanner:
    """Each group of cues belongs to one reader. `pattern`, if any, stands for one more group."""

    def __init__(
        self, cue_groups: Sequence[Iterable[str]], pattern: re.Pattern[str] | None = None
    ) -> None:
        owners: dict[str, int] = {}
        for position, cues in enumerate(cue_groups):
            for cue in cues:
                owners[cue] = owners.get(cue, 0) | 1 << position
        self._owners = [*owners.values(), 1 << len(cue_groups)]
        # In the raw text a line may have a prefix, so anchors are left to the pattern's reader.
        self._pattern = pattern and re.compile(
            re.sub(r"^(\(\?\w+\))?\^|(?<!\\)\$$", r"\1", pattern.pattern)
        )
        self._cues = BytesAhoCorasick(
            [cue.encode() for cue in owners], implementation=Implementation.DFA
        )

    def scan(self, blocks: Iterable[bytes]) -> Iterator[tuple[Line, int]]:
        """Yield lines with a bit set for each group that has a cue in them; last, the log's end."""
        text, done = b"", 0
        for block, upcoming in itertools.pairwise(itertools.chain(blocks, [b""])):
            kept = text.rfind(b"\n", 0, max(0, done - _CONTEXT_BYTES)) + 1
            ahead = upcoming[: upcoming.find(b"\n", _CONTEXT_BYTES) + 1 or None]
            text, start = b"".join([text[kept:done], block, ahead]), done - kept
            done = start + len(block)
            yield from self._scan_block(text, block, start)
        yield Line(text, len(text), len(text)), 0

    def _scan_block(self, text: bytes, block: bytes, offset: int) -> Iterator[tuple[Line, int]]:
        owners = self._owners
        start = end = groups = 0
        for cue, position, _ in self._find(block):
            if position >= end:
                if groups:
                    yield Line(text, offset + start, offset + end), groups
                start = block.rfind(b"\n", 0, position) + 1
                end = block.index(b"\n", position)
                groups = 0
            groups |= owners[cue]
        if groups:
            yield Line(text, offset + start, offset + end), groups

    def _find(self, block: bytes) -> list[tuple[int, int, int]]:
        found = self._cues.find_matches_as_indexes(block, overlapping=True)
        if self._pattern is None:
            return found
        # Latin-1 keeps the offsets, and bytes patterns would refuse escapes such as \\u.
        matches = self._pattern.finditer(block.decode("latin-1"), 0, len(block) - 1)
        own = [(len(self._owners) - 1, match.start(), match.end()) for match in matches]
        return sorted(found + own, key=lambda match: match[1]) if own else found
