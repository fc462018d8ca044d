"""Real test programs and suites, each with unsound tests of known kinds."""

import functools
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import write_files

needs_gtest = pytest.mark.needs("g++", "/usr/include/gtest/gtest.h")
needs_catch2 = pytest.mark.needs("g++", "/usr/include/catch2")

SOURCES = Path(__file__).parent / "cases"
SORT = "Radix sort keeps equal keys in their original order when the key range spans several passes"
SCENARIO = (
    "Scenario: a stream that was destroyed while its kernels were still queued is "
    "synchronised again"
)
PYTEST = "pytest -p no:cacheprovider"

PYTEST_SUITE = {
    "pytest.ini": "",
    "tests/test_pool.py": """
import os
import pytest

state = {}

def test_victim():
    assert not state

def test_leaks():
    state["dirty"] = True

def test_crash():
    if int(os.environ.get("SEED", 0)) % 2:
        os.abort()

def test_crash_free():
    print("FAILED to fail", end="")

class TestShapes:
    @pytest.mark.parametrize("shape", ["2 x 3", "a - b]"])
    def test_shape(self, shape):
        assert "x" in shape

@pytest.mark.skip
def test_skipped():
    pass
""",
}
CTEST_SUITE = {
    "CTestTestfile.cmake": """
add_test([=[victim (a+b)]=] test ! -e dirty)
add_test(sound true)
add_test(leaks touch dirty)
add_test(broken sh -c "kill -SEGV $$")
add_test(seeded sh -c "test $((SEED % 2)) = 0")
"""
}
LIT_SUITE = {
    "suite/lit.cfg": """
import os
import lit.formats
config.name = "Demo"
config.suffixes = [".txt"]
config.test_format = lit.formats.ShTest()
config.environment["SEED"] = os.environ.get("SEED", "0")
""",
    "suite/a_victim.txt": "RUN: test ! -e %S/dirty",
    "suite/leaks.txt": "RUN: touch %S/dirty",
    "suite/seeded.txt": 'RUN: sh -c "test $((SEED %% 2)) = 0"',
}


@functools.cache
def _build_folder():
    return tempfile.TemporaryDirectory(prefix="gpusleuth-test-programs-")


@functools.cache
def _built(source, *libraries):
    program = Path(_build_folder().name, Path(source).stem)
    subprocess.run(["g++", SOURCES / source, *libraries, "-o", program], check=True)
    return program


def gtest_program():
    return _built("gtest_suite.cpp", "-lgtest", "-pthread")


def catch2_program():
    is_version_3 = Path("/usr/include/catch2/catch_all.hpp").exists()
    libraries = ["-lCatch2Main", "-lCatch2"] if is_version_3 else ["-lCatch2WithMain"]
    return _built("catch2_suite.cpp", *libraries)


def install(suite, folder, monkeypatch):
    # Loading every installed plugin would triple the time of each pytest run.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write_files(folder, suite)
    monkeypatch.chdir(folder)


def shell(command, folder=None):
    """The status and both streams of a line, under the plainest shell."""
    done = subprocess.run(
        ["sh", "-c", command], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.returncode, done.stdout
