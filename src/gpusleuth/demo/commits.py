"""`gpusleuth demo`: an ordinary bisect, with real builds, of a project made for it."""

import shlex
import shutil
import sysconfig
from pathlib import Path

from gpusleuth import tools
from gpusleuth.bisect import runs
from gpusleuth.bisect.option_table import Options
from gpusleuth.bisect.options import settings_for
from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.summary import command_line
from gpusleuth.demo.folder import empty_folder
from gpusleuth.demo.history import GOOD_TAG, write_history
from gpusleuth.events import SILENT, Listener


def demo(folder: str | Path | None = None, *, listener: Listener = SILENT) -> BisectResult:
    """Write a small CUDA library with a regression into `folder`, or a new one; bisect it."""
    options = _commands()
    root = empty_folder(folder)
    write_history(root)
    settings = settings_for(GOOD_TAG, None, {**options, "repo": root}, listener)
    listener.note(f"Wrote a CUDA library to {root}. Its test passes at {GOOD_TAG} and fails now.")
    listener.note(f"\n$ {command_line.of(settings)}\n")
    return runs.start(settings, None, listener)


def _commands() -> Options:
    cmake, ctest, ninja = map(_program, ("cmake", "ctest", "ninja"))
    tools.require("g++")
    configure = [cmake, "-S", ".", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"]
    configure.append(f"-DCMAKE_CUDA_COMPILER={tools.require('nvcc')}")
    if ninja != "ninja":
        configure.append(f"-DCMAKE_MAKE_PROGRAM={ninja}")
    return {
        "configure": shlex.join(configure),
        "build": shlex.join([cmake, "--build", "build"]),
        "test": shlex.join([ctest, "--test-dir", "build", "--output-on-failure"]),
        "artifacts": ["build/libtally.a"],
    }


def _program(name: str) -> str:
    """The `demo` extra's own comes first, since an older CMake may not know its nvcc."""
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or str(tools.require(name))
    return name if shutil.which(name) == found else found
