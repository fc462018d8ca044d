"""New headers that the compiler would now find before the one that it read."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator

from gpusleuth.formats.paths import SOURCE, name_of
from gpusleuth.stale.commands.includes import SearchPath
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

#: The most folders that an `#include` is taken to spell out.
_MAX_INCLUDE_DEPTH = 6


def find(folder: BuildFolder) -> Iterator[Fault]:
    compiles = {
        step: reads.search
        for step in folder.built
        if (reads := folder.reads(step)).role == "compile" and reads.search
    }
    if not compiles:
        return
    searches = {id(search): search for search in compiles.values()}.values()
    places = {place for s in searches for place in (*s.folders, *s.quote_folders)}
    places.update(path.rpartition("/")[0] for path in folder.graph.headers)
    last_arrival = _Rivals(folder, places).last_arrival
    rivals = {header: last_arrival(header) for header in folder.graph.headers}
    newest = folder.graph.highest_discovered(list(rivals.values()))
    for step, search in compiles.items():
        if newest.get(step, 0) > folder.built[step] and step not in folder.pending:
            yield from _shadowed(folder, step, search, rivals)


class _Rivals:
    """Files in the searched folders that an include of some header could mean as well."""

    def __init__(self, folder: BuildFolder, places: set[str]) -> None:
        self._folder = folder
        self._holders: dict[str, list[str]] = defaultdict(list)
        for place in places:
            if os.access(place, os.R_OK) and os.path.isdir(place):
                for name in os.listdir(place):
                    self._holders[name].append(place)
        self._spellings = functools.cache(self._contested_spellings)
        self._latest = functools.cache(self._latest_two)

    def last_arrival(self, header: str) -> int:
        parent, _, name = header.rpartition("/")
        spellings = [prefix + name for prefix in self._spellings(parent)]
        if len(self._holders.get(name, ())) > 1 and not SOURCE.fullmatch(name):
            spellings.append(name)
        arrivals = (time for s in spellings for time, path in self._latest(s) if path != header)
        return max(arrivals, default=0) if spellings else 0

    def _contested_spellings(self, parent: str) -> list[str]:
        """The ends of `parent`, such as `llvm/IR/`, that lead somewhere from another place too."""
        parts = parent.split("/")
        found = []
        for start in range(max(1, len(parts) - _MAX_INCLUDE_DEPTH), len(parts)):
            own, end = "/".join(parts[:start]), "/".join(parts[start:])
            others = (place for place in self._holders.get(parts[start], ()) if place != own)
            if any(os.path.isdir(f"{place}/{end}") for place in others):
                found.append(f"{end}/")
        return found

    def _latest_two(self, spelled: str) -> list[tuple[int, str]]:
        """Two, since one of them may be the header itself."""
        paths = [f"{place}/{spelled}" for place in self._holders[spelled.partition("/")[0]]]
        return sorted((self._folder.arrival(path), path) for path in paths)[-2:]


def _shadowed(
    folder: BuildFolder, step: Step, search: SearchPath, rivals: dict[str, int]
) -> Iterator[Fault]:
    read = dict.fromkeys(folder.known_inputs(step))
    contested = {name_of(path): path for path in read if rivals.get(path, 0) > folder.built[step]}
    for includer in read:
        for directive, spelled in folder.scanner.includes(includer):
            name = name_of(spelled.strip('"<>'))
            if name not in contested:
                continue
            candidates = search.candidates(directive, spelled, includer)
            first = next(filter(folder.times.exists, candidates), None)
            if first and first not in read and folder.arrival(first) > folder.built[step]:
                cause = (
                    f"{folder.show(step.output)} was compiled with {contested.pop(name)}, but"
                    f" {first} has appeared since, and comes first in the search."
                )
                yield Fault("shadowed-header", step, first, cause, stale=True)
