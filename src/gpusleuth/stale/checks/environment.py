"""Environment variables that compilers obey, and that no build tool remembers."""

import os
from collections.abc import Iterator

from gpusleuth.formats.paths import name_of
from gpusleuth.stale.commands.options import PATH_VARIABLES
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step

#: The variables that add to a compiler's flags, by a part of the compiler's name.
_FLAG_VARIABLES = {
    "NVCC_PREPEND_FLAGS": "nvcc",
    "NVCC_APPEND_FLAGS": "nvcc",
    "NVCC_CCBIN": "nvcc",
    "HIPCC_COMPILE_FLAGS_APPEND": "hipcc",
    "HIPCC_LINK_FLAGS_APPEND": "hipcc",
    "HCC_AMDGPU_TARGET": "hipcc",
    "CCC_OVERRIDE_OPTIONS": "clang",
}
#: How many folders an include's name may have, as `cub/block/block_scan.cuh` has two.
_MAX_DEPTH = 4


def doubts(folder: BuildFolder) -> dict[Step, str]:
    return dict([*_other_headers(folder), *_other_flags(folder)])


def _other_flags(folder: BuildFolder) -> Iterator[tuple[Step, str]]:
    for variable, compiler in _FLAG_VARIABLES.items():
        for step in folder.built if os.environ.get(variable) else ():
            programs = (r.path for r in folder.reads(step).files.values() if r.via == "program")
            if any(compiler in name_of(path) for path in programs):
                yield step, f"{compiler} obeys {variable}, which may have changed since the build"


def _other_headers(folder: BuildFolder) -> Iterator[tuple[Step, str]]:
    """A header that a variable leads to now, where the build took one of that name elsewhere."""
    for variable in PATH_VARIABLES:
        for place in filter(os.path.isdir, os.environ.get(variable, "").split(":")):
            for header, base, rival in _namesakes(folder, os.path.abspath(place)):
                why = f"{variable} leads to {rival}, and it was compiled with {header}"
                for step in folder.graph.readers_of([header]):
                    search = folder.reads(step).search if step in folder.built else None
                    if search and base not in (*search.folders, *map(os.path.dirname, step.inputs)):
                        yield step, why


def _namesakes(folder: BuildFolder, place: str) -> Iterator[tuple[str, str, str]]:
    """Each header, the folder that it was found in, and its unread rival in `place`."""
    names = set(os.listdir(place)) if os.access(place, os.R_OK) else set()
    for header in folder.graph.headers:
        parts = header.split("/")
        for start in range(max(1, len(parts) - _MAX_DEPTH - 1), len(parts)):
            rival = "/".join([place, *parts[start:]]) if parts[start] in names else ""
            is_unread = rival not in folder.graph.header_ids and os.path.isfile(rival)
            if is_unread and folder.resolved(rival) != folder.resolved(header):
                yield header, "/".join(parts[:start]), rival
