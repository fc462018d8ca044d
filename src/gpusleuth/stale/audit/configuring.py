"""Configure again, and see whether the files that the build uses come out as they are."""

import os
from collections.abc import Collection
from dataclasses import replace

from gpusleuth.stale.audit.replay import Replay, Replayer, source_of
from gpusleuth.stale.checks import configure
from gpusleuth.stale.fault import Fault
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step


def is_about_configuring(fault: Fault) -> bool:
    return fault.step is None and fault.kind in ("configure-input", "mtime-backwards")


def rerun(folder: BuildFolder, step: Step, replayer: Replayer, known: Collection[str]) -> Replay:
    """`known` files come from elsewhere, so configuring need not make them."""
    # A script often skips its work when its output is there.
    hidden = _products(folder) - set(known)
    replay = replayer.configure(step, hidden)
    if replay.trace and not replay.failure and (lost := hidden - replay.trace.written):
        return replace(replay, failure=f"it does not make {folder.show(min(lost))}")
    return replay


def settle(folder: BuildFolder, replay: Replay, suspects: list[Fault]) -> tuple[list[Fault], str]:
    """The faults, and any doubt that is left."""
    faults: dict[str, Fault] = {}
    for made in sorted(replay.differences, key=folder.graph.producer.__contains__):
        is_command = made in folder.graph.producer or not folder.times.exists(made)
        other = f"command for {folder.show(made)}" if is_command else folder.show(made)
        for path in _changed_reads(folder, replay, made, suspects):
            location = next((f.location for f in suspects if f.input == path), None)
            fault = configure.changed_input(folder, path, made, location)
            evidence = f"Configuring again gives another {other}."
            faults.setdefault(path, replace(fault, stale=True, confirmed=True, evidence=evidence))
    if replay.failure:
        return list(faults.values()) or suspects, f"configuring again fails: {replay.failure}"
    if replay.differences and not faults:
        name = folder.show(min(replay.differences))
        return [], f"configuring again changes {name}, though no file that it reads is newer"
    return list(faults.values()), ""


def _products(folder: BuildFolder) -> set[str]:
    """The files of the build folder that steps read, and that no step makes."""
    graph = folder.graph
    return {
        path
        for path in {*graph.headers, *graph.consumers} - graph.producer.keys()
        if folder.is_build_file(path)
        and not any(part in path for part in ("/CMakeFiles/", "/_deps/", "/meson-private/"))
        and path not in graph.configure_inputs
        and os.path.isfile(path)
    }


def _changed_reads(
    folder: BuildFolder, replay: Replay, made: str, suspects: list[Fault]
) -> list[str]:
    assert replay.trace
    since = min(folder.times.mtime(made), folder.configured or 0)
    read = (replay.trace.read | replay.trace.executed) - replay.trace.written
    changed = [p for p in read if not folder.is_build_file(p) and folder.times.changed(p) > since]
    own = [p for p in changed if configure.is_source(folder, p) or "/.git/" in p]
    files = {source_of(path) for path in own if not os.path.isdir(path)}
    named = files & {fault.input for fault in suspects}
    unwatched = files.difference(folder.graph.configure_inputs)
    return sorted(named or unwatched or files or set(own) - {folder.root})
