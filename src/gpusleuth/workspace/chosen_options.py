"""Tell the options that a user set in a CMake build folder from the project's defaults.

The cache does not say which is which, and a default copied into a recipe would hide every commit
that changes it. So the project is configured again in a scratch folder, and the caches compared.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from gpusleuth import process, storage, tools
from gpusleuth.events import Listener
from gpusleuth.formats.cmake_cache import cache_values
from gpusleuth.workspace.cmake_folder import CMakeFolder

_MOST_ROUNDS = 8
#: Other defaults follow from these, so they are settled first.
_FUNDAMENTAL = re.compile(r"CMAKE_(\w+_COMPILER|TOOLCHAIN_FILE|PREFIX_PATH|BUILD_TYPE)")
#: CMake reads these without declaring them. The first kind decides what its searches find.
_STEERS_SEARCHES = re.compile(r"CMAKE_(TOOLCHAIN_FILE|\w+_PATH)|\w+_ROOT")
_READ_BY_CMAKE = re.compile(r"CMAKE_\w+|BUILD_SHARED_LIBS")


def chosen_options(
    folder: CMakeFolder, checkout: Path, copy: Path, scratch: Path, listener: Listener
) -> dict[str, str]:
    """`copy` is a private copy of `checkout`: configuring may write into the sources."""
    chosen = {name: e.value for name, e in folder.settings.items() if e.is_undeclared}
    chosen["CMAKE_INSTALL_PREFIX"] = folder.prefix or "/"
    to_scratch = {str(folder.path): str(scratch), str(checkout): str(copy)}
    for _ in range(_MOST_ROUNDS):
        configured = _configure(folder, scratch, chosen, to_scratch)
        defaults = cache_values(scratch)
        undecided = {
            name: entry.value
            for name, entry in folder.settings.items()
            if name not in chosen and not entry.value.endswith("NOTFOUND")
        }
        differing = {
            name: value
            for name, value in undecided.items()
            if name in defaults and defaults[name] not in (value, _moved(value, to_scratch))
        }
        # Set with a type or through -C. Any other name may be left over from an older commit.
        lacking = {n: value for n, value in undecided.items() if value and n not in defaults}
        first = _matching(_FUNDAMENTAL, differing) | _matching(_STEERS_SEARCHES, lacking)
        last = _matching(_READ_BY_CMAKE, lacking) if configured else {}
        if not (more := first or differing or last):
            break
        chosen |= more
    if configured:
        return chosen
    listener.warn(
        f"{folder.source} does not configure afresh, so its defaults are unknown and the recipe "
        "lists all of its options. Delete those that you did not set."
    )
    return chosen | {
        name: entry.value
        for name, entry in folder.settings.items()
        if not entry.value.endswith("NOTFOUND")
        and entry.value
        and (_FUNDAMENTAL.fullmatch(name) or not name.startswith("CMAKE_"))
    }


def _matching(pattern: re.Pattern[str], options: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in options.items() if pattern.fullmatch(name)}


def _moved(value: str, moves: Mapping[str, str]) -> str:
    """Paths into other build folders stay: the scratch copy has only what is committed."""
    pattern = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))

    def move(found: re.Match[str]) -> str:
        moved = moves[found[1]] + found[2]
        return moved if Path(moved).exists() or not Path(found[0]).exists() else found[0]

    return re.sub(rf"({pattern})((?:/[^;\s]*)?)(?![\w.-])", move, value)


def _configure(
    folder: CMakeFolder, scratch: Path, options: Mapping[str, str], moves: Mapping[str, str]
) -> bool:
    storage.remove(scratch)
    theirs = Path(folder.value("CMAKE_COMMAND"))
    command: list[str | Path] = [theirs if theirs.is_file() else tools.require("cmake")]
    command += ["-S", _moved(str(folder.source), moves), "-B", scratch, "-G", folder.generator]
    command += [f"-D{name}={_moved(value, moves)}" for name, value in options.items()]
    return process.capture(command, check=False).status == 0
