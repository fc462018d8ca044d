"""New headers that the compiler would now find before the one that it read."""

import os
from collections import defaultdict
from collections.abc import Iterator

from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.stale.includes import SearchPath
from gpusleuth.stale.paths import name_of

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
    oldest = min(folder.built[step] for step in compiles)
    searches = {id(search): search for search in compiles.values()}.values()
    places = {place for s in searches for place in (*s.folders, *s.quote_folders)}
    places.update(path.rpartition("/")[0] for path in folder.graph.headers)
    rivals = _rivals(folder, places, oldest)
    newest = folder.graph.highest_discovered([rivals.get(h, 0) for h in folder.graph.headers])
    for step, search in compiles.items():
        if newest.get(step, 0) > folder.built[step] and step not in folder.pending:
            yield from _shadowed(folder, step, search, rivals)


def _rivals(folder: BuildFolder, places: set[str], since: int) -> dict[str, int]:
    """For each header with a new namesake in one of `places`, when the latest one came."""
    holders = defaultdict(list)
    for place in places:
        for name in os.listdir(place) if os.access(place, os.R_OK) and os.path.isdir(place) else ():
            holders[name].append(place)
    arrivals: dict[str, list[tuple[int, str]]] = {}
    found: dict[str, int] = {}
    for header in folder.graph.headers:
        parts = header.split("/")
        for start in range(max(1, len(parts) - _MAX_INCLUDE_DEPTH), len(parts)):
            holding = holders.get(parts[start])
            if not holding or (len(holding) == 1 and holding[0] == "/".join(parts[:start])):
                continue
            spelled = "/".join(parts[start:])
            if spelled not in arrivals:
                paths = [f"{place}/{spelled}" for place in holding]
                arrivals[spelled] = sorted((_arrival(folder, path), path) for path in paths)[-2:]
            for time, path in arrivals[spelled]:
                if path != header and time > max(since, found.get(header, 0)):
                    found[header] = time
    return found


def _arrival(folder: BuildFolder, path: str) -> int:
    """A file is no newer than the last change to its folder's list of names."""
    if not folder.times.exists(path):
        return 0
    return min(folder.times.changed(path), os.stat(os.path.dirname(path)).st_ctime_ns)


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
            if first and first not in read and _arrival(folder, first) > folder.built[step]:
                cause = (
                    f"{folder.show(step.output)} was compiled with {contested.pop(name)}, but"
                    f" {first} has appeared since, and comes first in the search."
                )
                yield Fault("shadowed-header", step, first, cause, stale=True, passing=True)
