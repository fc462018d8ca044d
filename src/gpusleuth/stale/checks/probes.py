"""Headers that `__has_include` looked for. No depfile can list one that was not there."""

import functools
import os
from collections.abc import Iterator

from gpusleuth.stale.commands.includes import SearchPath
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step


def examine(folder: BuildFolder) -> tuple[list[Fault], dict[Step, str]]:
    """The headers that have appeared, and the steps of whose probes the times say too little."""
    faults, doubts = {}, {}
    outcomes = functools.cache(functools.partial(_outcomes, folder))
    for asker, step in _askers(folder):
        search = folder.reads(step).search
        for moment, header, doubt in outcomes(asker, search) if search else ():
            if moment <= folder.built[step] or header in folder.known_inputs(step):
                continue
            if doubt:
                doubts[step] = doubt
            elif header not in folder.reads(step).files:
                faults[step, header] = _fault(folder, step, asker, header)
    return list(faults.values()), doubts


def _askers(folder: BuildFolder) -> Iterator[tuple[str, Step]]:
    for path in filter(folder.scanner.probes, folder.gaps.marked):
        yield from ((path, s) for s in folder.graph.readers_of([path]) if folder.is_settled(s))
    probes = functools.cache(folder.scanner.probes)
    for step in folder.built:
        if (reads := folder.reads(step)).role == "generator" and reads.search:
            scanned = (r.path for r in reads.files.values() if r.via in ("include", "argument"))
            yield from ((p, step) for p in scanned if folder.is_settled(step) and probes(p))


def _outcomes(folder: BuildFolder, asker: str, search: SearchPath) -> list[tuple[int, str, str]]:
    """For each probe: when its answer may last have changed, the header, and any doubt."""
    is_own = not folder.is_installed(asker)
    found = []
    for spelled in folder.scanner.probes(asker):
        candidates = search.candidates("include", spelled, asker)
        if header := next(filter(os.path.isfile, candidates), None):
            found.append((folder.arrival(header), header, ""))
        elif is_own and not spelled.startswith(('"', "<")):
            doubt = f"the macro {spelled} names a header that {folder.show(asker)} looks for"
            found.append((2**63, "", doubt))
        elif is_own and not _includes(folder, asker, spelled):
            # Had it been included as well, the build tool would miss it.
            places = filter(folder.is_in_project, map(os.path.dirname, candidates))
            sources = (place for place in places if not folder.is_build_file(f"{place}/"))
            doubt = f"{folder.show(asker)} looks for {spelled}, which may have been removed"
            found.append((max(map(folder.last_removal, sources), default=0), "", doubt))
    return found


def _includes(folder: BuildFolder, asker: str, spelled: str) -> bool:
    return any(name[1:].startswith(spelled[1:-1]) for _, name in folder.scanner.includes(asker))


def _fault(folder: BuildFolder, step: Step, asker: str, header: str) -> Fault:
    cause = (
        f"{folder.show(asker)} looks for {folder.show(header)} with `__has_include`, and that has"
        f" appeared or changed since {folder.show(step.output)} was compiled without it."
    )
    names = (name for name in folder.scanner.probes(asker) if header.endswith(name[1:-1]))
    is_read = any(_includes(folder, asker, name) for name in names)
    return Fault("appeared-header", step, header, cause, is_read or None, passing=True)
