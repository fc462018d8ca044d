"""Make sure that a test loads the libraries just built, and not an installed copy of them."""

import filecmp
import os
import re
from pathlib import Path

from gpusleuth.workspace.slot import Slot

_LIBRARY = re.compile(r"(.+\.so)(?:\.\d+)*")
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
_TRACED = re.compile(r"(calling init|initialize program): (.+)")
#: A little-endian ELF note of type NT_GNU_BUILD_ID. Linkers put it at the start of the file.
_BUILD_ID = re.compile(rb"\x04\0\0\0([\x08-\x40])\0\0\0\x03\0\0\0GNU\0")
_HEAD_BYTES = 4096


def built_libraries(slot: Slot) -> dict[str, str]:
    """The folder of each shared library that the build made, by its name without a version."""
    files = slot.built_files("*.so", "*.so.*") + sorted(slot.prefix.rglob("*.so*"))
    return {
        name: str(file.parent)
        for file in files
        if (name := _unversioned(file.name)) and file.parent.name != "stubs"
    }


def ahead_of_installed(built: dict[str, str], search_path: str, prefix: Path) -> str:
    """LD_LIBRARY_PATH outranks a program's own RUNPATH, so built libraries must come first."""
    folders = search_path.split(os.pathsep)
    foreign = [Path(f) for f in folders if not Path(f).is_relative_to(prefix)]
    rivals = {_unversioned(file.name) for folder in foreign for file in folder.glob("*.so*")}
    first = [folder for name, folder in built.items() if name in rivals]
    return os.pathsep.join(dict.fromkeys([*first, *folders]))


def tracing(traces: Path) -> dict[str, str]:
    """Has the dynamic loader write into `traces` what each process loads."""
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(traces / "process")}


def installed_copies_loaded(traces: Path, built: dict[str, str], slot: Slot) -> list[str]:
    """The libraries that were built here, but that the traced run only ever took from elsewhere."""

    def is_ours(path: str) -> bool:
        real = (slot.root / path).resolve()
        return "/" in path and any(map(real.is_relative_to, (slot.output, slot.folder)))

    ours, foreign = set(), {}
    for trace in traces.iterdir():
        events = _TRACED.findall(trace.read_text(errors="replace"))
        runs_our_program = any(is_ours(p) for kind, p in events if kind == "initialize program")
        for path in (path for kind, path in events if kind == "calling init"):
            if (name := _unversioned(os.path.basename(path))) not in built:
                continue
            if is_ours(path):
                ours.add(name)
            # The shell or Python may use the system's zlib while the project builds its own.
            elif runs_our_program or not path.startswith(_SYSTEM_FOLDERS):
                foreign[path] = name
    return [path for path, name in foreign.items() if name not in ours]


def is_copy_of_built(copy: Path, built: dict[str, str], since: float) -> bool:
    """Whether `copy` has held this build's code from `since` on. Another build may replace it."""
    original = Path(built[_unversioned(copy.name) or ""], copy.name)
    if not copy.is_file() or not original.is_file():
        return False
    # CMake's install rewrites the RPATH, and stripping changes the bytes too.
    build_id = _build_id(copy)
    is_same_link = build_id is not None and build_id == _build_id(original)
    filecmp.clear_cache()
    if not is_same_link and not filecmp.cmp(copy, original, shallow=False):
        return False
    return max(copy.stat().st_ctime, copy.lstat().st_ctime) < since


def _build_id(library: Path) -> bytes | None:
    with library.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    note = _BUILD_ID.search(head)
    return head[note.end() : note.end() + ord(note[1])] if note else None


def _unversioned(file_name: str) -> str | None:
    found = _LIBRARY.fullmatch(file_name)
    return found[1] if found else None
