"""One line of a log, free of its wrapping, with the lines around it."""

import re
from collections.abc import Iterator

from gpusleuth.testlog.reading.cleaning import shortened

_MAX_WRAPS = 3
_WIDEST_WRAPPED = 200

_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_STAMPS = (
    r"\d+s",  # autopkgtest
    rf"(?:[^\t]++\t[^\t]++\t\ufeff?)?{_DATE}",  # GitHub Actions, and `gh run view --log`
    rf"\[{_DATE}\]",  # Jenkins
    r"\d\d:\d\d:\d\d(?:\.\d+)?|\[\d\d:\d\d:\d\d(?:\.\d+)?\]",
    r"#\d+ \d+\.\d+",  # docker build
)
_WRAPPING = re.compile(
    rf"[\ufeff\ufffd]*(?:[ \t]*+>)*(?P<stamp>[ \t]*+(?:{'|'.join(_STAMPS)})(?: |$))*"
    r"(?:##\[(?:error|warning)\])?(?P<prefix> ?(?P<entry>\d+):(?: |$))?",
    re.ASCII,
)


class Line:
    """`text` is free of time stamps, quoting and the `12: ` of `ctest -V`, which is `entry`."""

    __slots__ = ("_block", "_end", "_start", "entry", "is_stamped", "text")

    def __init__(self, block: bytes, start: int, end: int) -> None:
        self._block, self._start, self._end = block, start, end
        raw = shortened(block[start:end]).decode("utf-8", "replace")
        wrapping = _WRAPPING.match(raw)
        assert wrapping is not None
        self.entry: str | None = wrapping["entry"]
        self.is_stamped = wrapping["stamp"] is not None
        self.text = raw[wrapping.end() :].rstrip()

    @property
    def width(self) -> int:
        return self._end - self._start

    def is_at(self, other: "Line | None") -> bool:
        return other is not None and other._block is self._block and other._start == self._start

    def following(self, limit: int) -> Iterator["Line"]:
        """Of the next `limit` lines, those that the same process printed."""
        return (line for line in self._next(limit) if self.entry in (line.entry, None))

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
        text = own = self.text.lstrip()
        found = pattern.search(own)
        if found or self.width > _WIDEST_WRAPPED:
            return found
        for line in self._next(_MAX_WRAPS):
            if line.is_stamped or line.entry or not line.text:
                break
            text = f"{text} {line.text.lstrip()}"
            if found := pattern.search(text):
                return found if found.start() < len(own) else None
        return None

    def _next(self, limit: int) -> Iterator["Line"]:
        end = self._end
        for _ in range(limit):
            start = end + 1
            end = self._block.find(b"\n", start)
            if end < 0:
                return
            yield Line(self._block, start, end)
