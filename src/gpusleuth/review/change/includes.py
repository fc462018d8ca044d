"""Which files of the head include which. A name stands for each file whose path ends in it."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gpusleuth.formats.patches import path_text
from gpusleuth.review.change import lexing
from gpusleuth.review.change.snapshot import Snapshot

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)


def names_in(text: bytes) -> list[str]:
    return [path_text(name) for name in _INCLUDE.findall(text)]


class Includes:
    """The whole tree is searched once, when first asked about."""

    def __init__(self, head: Snapshot, vendored: Sequence[str]) -> None:
        self._head = head
        self._vendored = vendored

    @functools.cached_property
    def names(self) -> dict[str, list[str]]:
        """What each file includes, as written."""
        sources = [f"*{suffix}" for suffix in lexing.CPP]
        outside = [f":(exclude,literal){tree}" for tree in self._vendored]
        names: dict[str, list[str]] = defaultdict(list)
        for path, line in self._head.grep("include", [*sources, *outside]):
            if included := names_in(line):
                names[path] += included
        return dict(names)

    def reached_from(self, paths: Iterable[str]) -> set[str]:
        """The files and all that they include."""
        return _closure(paths, self._included_by)

    def users_of(self, path: str) -> set[str]:
        """The file and all that include it."""
        return _closure([path], self._includers_of)

    def _included_by(self, path: str) -> list[str]:
        return [found for name in self.names.get(path, ()) for found in self._resolve(path, name)]

    def _includers_of(self, path: str) -> list[str]:
        mentions = self._mentions.get(posixpath.basename(path), ())
        return [user for user, name in mentions if path in self._resolve(user, name)]

    def _resolve(self, user: str, name: str) -> list[str]:
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(user), name))
        if beside in self._head.entries:
            return [beside]
        namesakes = self._by_file_name.get(posixpath.basename(name), ())
        return [path for path in namesakes if f"/{path}".endswith(f"/{name}")]

    @functools.cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self._head.entries:
            paths[posixpath.basename(path)].append(path)
        return paths

    @functools.cached_property
    def _mentions(self) -> dict[str, list[tuple[str, str]]]:
        mentions = defaultdict(list)
        for user, names in self.names.items():
            for name in names:
                mentions[posixpath.basename(name)].append((user, name))
        return mentions


def _closure(start: Iterable[str], step: Callable[[str], list[str]]) -> set[str]:
    seen = set(start)
    waiting = list(seen)
    while waiting:
        fresh = set(step(waiting.pop())) - seen
        seen |= fresh
        waiting += fresh
    return seen
