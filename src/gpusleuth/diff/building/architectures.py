"""Which architectures a project builds for, and which the user wants compared."""

import re
from collections.abc import Iterable, Sequence

from gpusleuth.diff.selection import split_architectures
from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Question

_NAME = r"(?:sm_|compute_)\d+[af]?|gfx[0-9a-f]+(?:-generic)?(?::\w+[+-])*"
_FLAG = re.compile(r"(?:arch|code|mcpu|gpu-architecture|amdgpu-target)[= ][\"'\[\\]*([^\s\"']+)")
_VARIABLE = re.compile(
    r"(?:CUDA_ARCHITECTURES|HIP_ARCHITECTURES|GPU_TARGETS|CUDAARCHS)\b(?::\w+)?[\s\"':=]+"
    r"((?:(?:\d+[af]?(?:-real|-virtual)?|gfx[\w:+-]+)(?![\w.])[\s;,\"']*)+)"
)
_VALID = re.compile(r"sm_\d+[af]?|gfx[\w:+-]+")


def detect(texts: Iterable[str]) -> list[str]:
    """From the first of the texts that names any, be it in compiler flags or CMake variables."""
    for text in texts:
        names = [name for value in _FLAG.findall(text) for name in re.findall(_NAME, value)]
        real = [name for name in names if not name.startswith("compute_")]
        for value in _VARIABLE.findall(text):
            real += re.findall(r"gfx[\w:+-]+|\d+[af]?", value)
        if found := split_architectures(real or names):
            return list(dict.fromkeys(found))
    return []


def choose(
    wanted: Sequence[str], detected: Sequence[str], *, accept: bool, listener: Listener
) -> list[str]:
    """An empty list leaves the choice to the build."""
    if wanted or accept:
        return _checked(split_architectures(wanted) or list(detected))
    answer = listener.ask(Question("Architectures to compare", default=",".join(detected) or None))
    if answer is not None:
        return _checked(split_architectures(answer.split()))
    if detected:
        raise InputError(
            f"The build files name these architectures: {', '.join(detected)}.",
            "Pass --yes to compare them all, or choose with --arch.",
        )
    raise InputError(
        "The build files name no architecture.",
        "Pass --arch, such as --arch sm_90, or --yes for the compiler's default.",
    )


def _checked(names: list[str]) -> list[str]:
    if odd := [name for name in names if not _VALID.fullmatch(name)]:
        raise InputError(f"{odd[0]!r} is no architecture.", "Write it like sm_90 or gfx942.")
    return names


def cmake_settings(names: Sequence[str]) -> dict[str, str]:
    cuda = [name.removeprefix("sm_") for name in names if name.startswith("sm_")]
    hip = [name for name in names if name.startswith("gfx")]
    settings = {"CMAKE_CUDA_ARCHITECTURES": cuda, "CMAKE_HIP_ARCHITECTURES": hip}
    # ROCm's own CMake packages read this one.
    settings["GPU_TARGETS"] = hip
    return {variable: ";".join(values) for variable, values in settings.items() if values}
