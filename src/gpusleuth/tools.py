"""Find the programs and optional packages that gpusleuth uses, or say how to get them."""

import importlib
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from gpusleuth.errors import MissingProgram


def install_extra(extra: str) -> str:
    return f'Install the `{extra}` extra: pip install ".[{extra}]" in a clone of gpusleuth.'


@dataclass(frozen=True)
class Program:
    enables: str
    remedy: str


PROGRAMS = {
    "git": Program("bisect, review, diff --base", "Install it: apt-get install git"),
    "cmake": Program("init, demo, diff --target, CMake builds", install_extra("demo")),
    "ctest": Program("tests registered with CTest", install_extra("demo")),
    "ninja": Program("demo, stale on Ninja folders", install_extra("demo")),
    "make": Program("stale on Make folders", "Install it: apt-get install make"),
    "g++": Program("demo", "Install it: apt-get install g++"),
    "nvcc": Program("demo", install_extra("demo")),
    "nvdisasm": Program("diff of NVIDIA machine code", install_extra("cuda")),
    "cuobjdump": Program("listings to give to diff; not needed", install_extra("cuda")),
    "llvm-objdump": Program(
        "diff of AMD machine code", "Install ROCm, or LLVM: apt-get install llvm-19"
    ),
    "c++filt": Program("readable kernel names", "Install it: apt-get install binutils"),
    "strace": Program(
        "stale --audit, and seeing what a bisect reads", "Install it: apt-get install strace"
    ),
    "ccache": Program("faster bisect builds", "Install it: apt-get install ccache"),
    "uv": Program("bisect versions, bisect envs", install_extra("packages")),
    "micromamba": Program(
        "bisect versions --conda, bisect envs of conda",
        "Install it from conda-forge: conda install -c conda-forge micromamba",
    ),
    "gh": Program("review --pr", "Install GitHub's command line: apt-get install gh"),
}

_CUDA_PROGRAMS = {"nvcc", "nvdisasm", "cuobjdump"}


def find(name: str) -> Path | None:
    """Look where the program's makers install it, as well as on PATH."""
    if name in _CUDA_PROGRAMS:
        # The wheels come first: they are what the extras ask for, and read the newest targets.
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
        return _first(name, *_cuda_wheel_folders(), None, toolkit)
    if name.startswith("llvm-"):
        rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "llvm" / "bin"
        return _first(name, rocm) or _newest_numbered(name) or _first(name, None)
    return _first(name, None, Path(sysconfig.get_path("scripts")))


def require(name: str) -> Path:
    if found := find(name):
        return found
    remedy = PROGRAMS[name].remedy if name in PROGRAMS else "Install it, or put it on PATH."
    raise MissingProgram(f"The program {name} was not found.", remedy)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingProgram(
            f"The Python package {module} is not installed.", install_extra(extra)
        ) from None


def _first(name: str, *folders: Path | None) -> Path | None:
    """A folder of None stands for PATH."""
    for folder in folders:
        if found := shutil.which(name, path=folder):
            return Path(found)
    return None


def _cuda_wheel_folders() -> list[Path]:
    return [Path(entry) / "nvidia" / "cu13" / "bin" for entry in sys.path if entry]


def _newest_numbered(name: str) -> Path | None:
    """Distributions install LLVM's programs side by side, as `llvm-objdump-19`."""
    numbered = {
        int(version): program
        for folder in reversed(os.get_exec_path())
        for program in Path(folder).glob(f"{name}-*")
        if (version := program.name.removeprefix(f"{name}-")).isdigit()
    }
    return numbered[max(numbered)] if numbered else None
