"""Which of the programs and optional packages that gpusleuth uses are here, and in what version."""

import importlib.metadata
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from gpusleuth import process, storage, tools
from gpusleuth.errors import GpusleuthError
from gpusleuth.records import Record, Result

#: Each optional package, with its extra and what it enables.
_PACKAGES = {
    "distributed": ("cluster", "bisect --scheduler, flake --scheduler"),
    "mcp": ("agent", "mcp"),
    "anthropic": ("agent", "review --model, bisect report --model"),
    "openai": ("agent", "review --model, with an OpenAI-compatible server"),
}
# NVIDIA's programs print the short number of the release before their own.
_VERSION_PATTERNS = (r", V(\d+(?:\.\d+)+)", r"(?m)\s(\d+(?:\.\d+)+)[\w.+~-]*$", r"(\d+(?:\.\d+)+)")
_ANSWER_SECONDS = 20


class Dependency(Record, frozen=True, kw_only=True):
    """A program or a package. `problem` says why one that is there is `unusable`."""

    name: str
    status: Literal["found", "missing", "unusable"]
    version: str | None = None
    path: str | None = None
    enables: str
    problem: str | None = None
    remedy: str | None = None


class DoctorResult(Result, frozen=True, kw_only=True):
    """`home` is the folder in which runs, builds and dumps are kept."""

    version: str
    python: str
    home: str
    programs: tuple[Dependency, ...]
    packages: tuple[Dependency, ...]


def doctor() -> DoctorResult:
    """Look for each program just as the commands do, and ask it for its version."""
    with ThreadPoolExecutor() as pool:
        programs = tuple(pool.map(_program, tools.PROGRAMS))
    return DoctorResult(
        version=importlib.metadata.version("gpusleuth"),
        python=platform.python_version(),
        home=str(storage.home()),
        programs=programs,
        packages=tuple(map(_package, _PACKAGES)),
    )


def _program(name: str) -> Dependency:
    known, path = tools.PROGRAMS[name], tools.find(name)
    if path is None:
        return Dependency(name=name, status="missing", enables=known.enables, remedy=known.remedy)
    banner, problem = _ask_version(name, path)
    return Dependency(
        name=name,
        status="unusable" if problem else "found",
        version=_version_in(banner),
        path=str(path),
        enables=known.enables,
        problem=problem,
        remedy=known.remedy if problem else None,
    )


def _ask_version(name: str, path: Path) -> tuple[str, str | None]:
    """What the program says of itself, and what is wrong with it."""
    try:
        banner = process.capture([path, "--version"], timeout=_ANSWER_SECONDS).text
    except GpusleuthError as error:
        return "", error.message
    except OSError as error:
        return "", f"It cannot be started: {error.strerror}."
    if name == "llvm-objdump" and "amdgcn" not in banner:
        return banner, "It was built without the AMDGPU target."
    return banner, None


def _version_in(banner: str) -> str | None:
    matches = (re.search(pattern, banner) for pattern in _VERSION_PATTERNS)
    return next((match[1] for match in matches if match), None)


def _package(name: str) -> Dependency:
    extra, enables = _PACKAGES[name]
    try:
        version = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        remedy = tools.install_extra(extra)
        return Dependency(name=name, status="missing", enables=enables, remedy=remedy)
    return Dependency(name=name, status="found", version=version, enables=enables)
