"""Small real projects, built by the real tools."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from support import write_files

from gpusleuth.stale.check import stale

HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\n"
MAIN = '#include <stdio.h>\n#include "value.h"\nint main(void) { printf("%d", VALUE); }\n'
APP = """
add_executable(app main.c value.h)
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
"""
#: A generator that reads `extra.txt`, which its rule does not declare.
HIDDEN_READ = {
    "CMakeLists.txt": HEAD
    + "add_custom_command(OUTPUT value.h COMMAND sh ${CMAKE_SOURCE_DIR}/gen.sh DEPENDS gen.sh)"
    + APP,
    "gen.sh": 'echo "#define VALUE $(cat "$(dirname "$0")/extra.txt")" > value.h\n',
    "extra.txt": "1",
    "main.c": MAIN,
}

both_tools = pytest.mark.parametrize("tool", ["ninja", "make"])


def tick():
    """Let the file system's clock move on."""
    time.sleep(0.03)


def run(*argv, cwd=None):
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def snapshot(root):
    return {
        path: (path.lstat().st_mtime_ns, path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in [root, *root.rglob("*")]
    }


def summary(result):
    """Each finding as its kind, the names of its files, and whether it is stale."""
    return {
        (f.kind, f.output and Path(f.output).name, f.input and Path(f.input).name, f.stale)
        for f in result.findings
    }


class Project:
    """With a CMakeLists.txt it builds in a folder of its own, and otherwise in-source."""

    def __init__(self, root, files, tool="ninja", options=(), build=True):
        self.src, self.tool = root / "src", tool
        self.build_dir = root / "build" if "CMakeLists.txt" in files else self.src
        write_files(self.src, files)
        tick()
        if "CMakeLists.txt" in files:
            generator = "Ninja" if tool == "ninja" else "Unix Makefiles"
            # The compiler is known to work, and trying it out would take most of each test's time.
            known = ["-DCMAKE_C_COMPILER_WORKS=1", "-DCMAKE_C_ABI_COMPILED=1"]
            run("cmake", "-S", self.src, "-B", self.build_dir, "-G", generator, *known, *options)
        if build:
            self.build()

    def build(self, *goals):
        return run(self.tool, *goals, cwd=self.build_dir)

    def edit(self, files, keep_old_time=False):
        tick()
        write_files(self.src, files)
        for name in files if keep_old_time else ():
            os.utime(self.src / name, (1e9, 1e9))
        tick()
        return [self.src / name for name in files]

    def check(self, **options):
        return stale(self.build_dir, **options)

    def prints(self):
        return run(self.build_dir / "app")
