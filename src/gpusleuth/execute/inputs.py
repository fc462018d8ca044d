"""Work out which files a test depends on, and fingerprint them in a build."""

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from gpusleuth import storage
from gpusleuth.errors import GpusleuthError
from gpusleuth.formats import build_folders
from gpusleuth.formats.paths import is_under, name_of
from gpusleuth.git import Repository
from gpusleuth.stale.checks.undeclared import possible_reads
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.testlog.input_files import InputFiles
from gpusleuth.trace import Trace
from gpusleuth.workspace.slot import Slot

_READ_BY_BUILD = "read-by-build"


def note_clean_build(slot: Slot, read: Iterable[str]) -> None:
    """For a build that has no graph to ask."""
    inside = (path for path in read if is_under(path, str(slot.root)))
    storage.write_whole(slot.folder / _READ_BY_BUILD, os.fsencode("\0".join(inside)))


def of_test(slot: Slot, seen: Trace) -> InputFiles:
    paths = {*seen.read, *seen.executed, *seen.examined, *seen.absent} - seen.written
    names = {path: _name_in(slot, path) for path in paths if name_of(path) != "__pycache__"}
    files = {path for path, name in names.items() if name}
    looked_at = {names[path] for path in files}
    sources, configuration = _made_from(slot, {*files, *map(os.path.realpath, files)})
    return InputFiles(_storable(looked_at), _storable(sources), _storable(configuration))


def fingerprint(slot: Slot, looked_at: Iterable[str]) -> str:
    places, whole = _places(slot), hashlib.sha256()
    for name in looked_at:
        place, _, rest = name.partition("/")
        whole.update(_digest(Path(places[place], rest)) + b"\0")
    return whole.hexdigest()


def _places(slot: Slot) -> dict[str, str]:
    """By names that are the same in every slot."""
    return {"checkout": str(slot.root), "slot": str(slot.folder)}


def _name_in(slot: Slot, path: str) -> str:
    """Empty for a file outside the slot, and for the slot's own folder, which holds our records."""
    for name, place in _places(slot).items():
        if is_under(path, place) and path != str(slot.folder):
            return name + path.removeprefix(place)
    return ""


def _digest(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                mode = b"x" if os.access(path, os.X_OK) else b"-"
                return mode + hashlib.file_digest(file, "sha256").digest()
        if path.is_dir():
            return os.fsencode("/".join(sorted(set(os.listdir(path)) - {"__pycache__"})) + "/")
    return b""


def _storable(paths: Iterable[str]) -> tuple[str, ...]:
    """JSON cannot hold a name that is not UTF-8."""
    return tuple(sorted(filter(str.isprintable, paths)))


def _made_from(slot: Slot, files: set[str]) -> tuple[list[str], list[str]]:
    """The tracked files behind these, and those that configure the build. Empty if unknown."""
    root = f"{slot.root}/"
    listed = Repository(slot.root).paths("ls-files", "-z", "--recurse-submodules")
    tracked = {root + path for path in listed}
    folders = _generated_folders(slot.root)
    reached = _upstream(files, folders, tracked, slot)
    if not any(path in folder.graph.producer for folder in folders for path in reached):
        record = slot.folder / _READ_BY_BUILD
        if record.exists():
            reached.update(os.fsdecode(record.read_bytes()).split("\0"))
        elif slot.recipe.stages:
            return [], []
    configuration = {path for folder in folders for path in folder.graph.configure_inputs}
    sources = [path.removeprefix(root) for path in reached & tracked]
    return sources, [path.removeprefix(root) for path in configuration & tracked]


def _generated_folders(root: Path) -> list[BuildFolder]:
    """A hand-written Makefile seldom lists its headers, so its trace says more."""
    folders = []
    for folder in build_folders.built_in(root):
        with contextlib.suppress(GpusleuthError):
            if any((folder / mark).exists() for mark in build_folders.GENERATED_MARKS):
                folders.append(BuildFolder(folder))
    return folders


def _upstream(
    files: set[str], folders: list[BuildFolder], tracked: Collection[str], slot: Slot
) -> set[str]:
    by_name = defaultdict(list)
    for path in [*tracked, *(path for folder in folders for path in folder.graph.producer)]:
        by_name[name_of(path)].append(path)
    reached, waiting = set(files), list(files)
    for path in waiting:
        # An installed file is a copy of one of that name.
        is_installed = is_under(path, str(slot.folder)) and not is_under(path, str(slot.root))
        found = set(by_name.get(name_of(path), ()) if is_installed else ())
        for folder in folders:
            if step := folder.graph.producer.get(path):
                found.update(folder.known_inputs(step))
                if step.recipe and not len(step.discovered):
                    found.update(read.path for read in possible_reads(folder, step))
        waiting += found - reached
        reached |= found
    return reached
