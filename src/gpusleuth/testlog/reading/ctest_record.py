"""What passing CTest entries printed, which without -V only CTest's own record of the run holds."""

import mmap
import re
import time
from collections.abc import Iterator
from pathlib import Path

_RECORD = "Testing/Temporary/LastTest.log"
_START = re.compile(rb"(?m)^\d+/\d+ Test: (.+)\n(?:.*\n){1,200}?Output:\n-{50,}\n")
_END = b"<end of output>\n"
_CLOCK_SLACK_SECONDS = 5


class CTestRecord:
    """Of a run that has just ended, after `seconds`, on this machine."""

    def __init__(self, project: str, seconds: float) -> None:
        self._content: bytes | mmap.mmap = b""
        path, started = Path(project, _RECORD), time.time() - seconds - _CLOCK_SLACK_SECONDS
        try:
            if path.stat().st_size and path.stat().st_mtime >= started:
                with path.open("rb") as file:
                    self._content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError:
            pass  # CTest ran in a container or on another machine.
        self._spans = dict(self._find_spans())

    def output_of(self, entry: str) -> bytes | None:
        return self._content[self._spans[entry]] if entry in self._spans else None

    def _find_spans(self) -> Iterator[tuple[str, slice]]:
        end = 0
        while start := _START.search(self._content, end):
            end = self._content.find(_END, start.end())
            if end < 0:
                return
            yield start[1].decode(errors="replace"), slice(start.end(), end)
