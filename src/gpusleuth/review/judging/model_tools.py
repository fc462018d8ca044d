"""What a model may look at: the files of the pinned head, and nothing else on the machine.

They are read from git's objects, so links, untracked files and `.git` are out of reach.
"""

import posixpath
from dataclasses import dataclass
from typing import Annotated

import msgspec

from gpusleuth.llm.model import ToolRefused
from gpusleuth.llm.protocols import Tool
from gpusleuth.records import Record
from gpusleuth.review import globs
from gpusleuth.review.change.pull_request import NOT_A_FILE
from gpusleuth.review.change.snapshot import Snapshot, is_text, read_objects

_MOST_ROWS = 400
_LONGEST_ROW = 300


class _Read(Record, frozen=True):
    path: str
    first_line: Annotated[int, msgspec.Meta(ge=1)] = 1


class _Grep(Record, frozen=True):
    pattern: str
    path: str = "."


class _Glob(Record, frozen=True):
    pattern: Annotated[str, msgspec.Meta(max_length=200)]


def tools_for(head: Snapshot) -> list[Tool]:
    files = _Files(head)
    return [
        Tool("read", "Numbered lines of a file, by its path from the root.", _Read, files.read),
        Tool("grep", "Lines that match an extended regular expression.", _Grep, files.grep),
        Tool("glob", "Paths that match a pattern such as lib/**/*.td.", _Glob, files.glob),
    ]


@dataclass(frozen=True)
class _Files:
    head: Snapshot

    def read(self, request: _Read) -> str:
        entry = self.head.entries.get(self._relative(request.path))
        if entry is None or entry.mode in NOT_A_FILE:
            raise ToolRefused("There is no such file in the checkout.")
        data = read_objects(self.head.repository, [entry.blob]).get(entry.blob)
        if data is None or not is_text(data):
            raise ToolRefused("That file is binary or too large.")
        numbered = enumerate(data.decode(errors="replace").split("\n"), 1)
        return _page([f"{number}: {line}" for number, line in numbered][request.first_line - 1 :])

    def grep(self, request: _Grep) -> str:
        search = ("grep", "-nIE", "--no-color", "--no-recurse-submodules", "-e", request.pattern)
        if "\0" in request.pattern:
            raise ToolRefused("A pattern cannot hold NUL.")
        where = f":(glob){self._relative(request.path)}".removesuffix(":(glob).") or "."
        found = self.head.repository.run(*search, self.head.commit, "--", where, check=False)
        if found.status > 1:
            raise ToolRefused("The pattern is not an extended regular expression.")
        return _page([row.partition(":")[2] for row in found.text.splitlines()])

    def glob(self, request: _Glob) -> str:
        pattern = self._relative(request.pattern)
        if pattern.count("*") > 8:
            raise ToolRefused("Use fewer wildcards.")
        return _page([path for path in self.head.entries if globs.matches(path, (pattern,))])

    def _relative(self, path: str) -> str:
        relative = posixpath.normpath(path.removeprefix(f"{self.head.repository.root}/"))
        if relative.split("/")[0] in ("", "..") or "\0" in relative:
            raise ToolRefused("Only paths inside the checkout can be read.")
        return relative


def _page(rows: list[str]) -> str:
    more = [f"({len(rows) - _MOST_ROWS:,} more)"] if len(rows) > _MOST_ROWS else []
    return "\n".join([row[:_LONGEST_ROW] for row in rows[:_MOST_ROWS]] + more) or "(nothing)"
