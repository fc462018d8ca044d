"""Each real runner, at each verbosity, with a test named `target` that ends as $FATE says."""

import functools
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from support import write_files

from gpusleuth import process
from gpusleuth.errors import InputError
from gpusleuth.search.verdicts import signature
from gpusleuth.search.verdicts.judge import criterion_for, judge
from gpusleuth.testlog import detail
from gpusleuth.testlog.explaining.explain import summarise_log
from gpusleuth.testlog.read_outcome import read_test

RIGHT, COULD_NOT_TELL, WRONG = GRADES = ("right", "could not tell", "wrong")

FATES = ("pass", "fail", "skip", "abort", "segv", "hang", "set-up", "retry")
#: What the target prints before it aborts.
LAST_WORDS = "the pool is corrupt"
_HANG_SECONDS = 3

_C_FATE = f"""
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>
static bool is(const char *fate) {{ return std::string(getenv("FATE")) == fate; }}
static bool succeeds() {{
  if (is("abort")) {{ fputs("{LAST_WORDS}\\n", stderr); abort(); }}
  if (is("segv")) raise(SIGSEGV);
  if (is("hang")) sleep(60);
  if (is("retry") && access("tried", F_OK)) {{ fclose(fopen("tried", "w")); return false; }}
  return !is("fail");
}}
"""
_SOURCES = {
    "gtest": """#include <gtest/gtest.h>
struct Device : testing::Environment { void SetUp() override { ASSERT_FALSE(is("set-up")); } };
static auto *device = testing::AddGlobalTestEnvironment(new Device);
TEST(Suite, first) {}
TEST(Suite, target) { if (is("skip")) GTEST_SKIP(); EXPECT_TRUE(succeeds()); }
""",
    "catch2": """#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif
struct Device { Device() { if (is("set-up")) throw std::string("no context"); } };
TEST_CASE("first") { CHECK(true); }
TEST_CASE_METHOD(Device, "target") {
  if (is("skip")) { puts("HIP_SKIP_THIS_TEST"); return; }
  CHECK(succeeds());
}
""",
    "doctest": """#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
struct Device { Device() { if (is("set-up")) throw std::string("no context"); } };
TEST_CASE("first") { CHECK(true); }
TEST_CASE_FIXTURE(Device, "target" * doctest::skip(is("skip"))) { CHECK(succeeds()); }
""",
}
_FILES = {
    "fate.py": f"""
import os, signal, time
FATE = os.environ["FATE"]
def succeeds():
    if FATE == "abort":
        os.write(2, b"{LAST_WORDS}\\n")
        os.abort()
    if FATE == "segv":
        os.kill(os.getpid(), signal.SIGSEGV)
    if FATE == "hang":
        time.sleep(60)
    if FATE == "retry" and not os.path.exists("tried"):
        open("tried", "w").close()
        return False
    return FATE not in ("fail", "set-up")
if __name__ == "__main__":
    raise SystemExit(not succeeds())
""",
    "pytest.ini": "",
    "test_it.py": """
import unittest, fate
class First(unittest.TestCase):
    def test_first(self): pass
class Second(unittest.TestCase):
    @classmethod
    def setUpClass(cls): assert fate.FATE != "set-up"
    @unittest.skipIf(fate.FATE == "skip", "no device")
    def test_target(self): self.assertTrue(fate.succeeds())
""",
    "suite/lit.cfg": """
import os, sys, lit.formats
config.name, config.suffixes, config.test_format = "Demo", [".txt"], lit.formats.ShTest()
config.environment["FATE"] = fate = os.environ["FATE"]
config.available_features.add(fate)
config.substitutions.append(("%python", sys.executable))
config.test_retry_attempts = fate == "retry"
""",
    "suite/first.txt": "RUN: true",
    "suite/target.txt": "UNSUPPORTED: skip\nRUN: %python -S %S/../fate.py | cat",
}
VERBOSITIES = {
    "gtest": ("", "--gtest_brief=1"),
    "catch2": ("", "-s", "-d yes", "-r compact", "-r xml"),
    "doctest": ("", "-s", "-d", "-m"),
    "pytest": ("", "-q", "-v", "-v -s", "-q --tb=no -rN"),
    "unittest": ("", "-q", "-v"),
    "lit": ("", "-q", "-sv", "-a"),
}
#: None is the runner alone.
CTEST_OPTIONS = (None, "", "--output-on-failure", "-V")


@dataclass(frozen=True)
class Cell:
    runner: str
    options: str
    ctest: str | None
    fate: str

    def __str__(self):
        under = "" if self.ctest is None else f" under ctest {self.ctest}"
        return f"{self.runner} {self.options}{under}: {self.fate}"

    @property
    def has_failed(self):
        """CTest and lit try again, and pass."""
        is_retried = self.fate == "retry" and (self.ctest is not None or self.runner == "lit")
        return self.fate not in ("pass", "skip") and not is_retried


def cells():
    for runner, verbosities in VERBOSITIES.items():
        for options in verbosities:
            for ctest in CTEST_OPTIONS:
                yield from (Cell(runner, options, ctest, fate) for fate in FATES)


@functools.cache
def _build_folder():
    return tempfile.TemporaryDirectory(prefix="gpusleuth-matrix-")


@functools.cache
def _command(runner):
    if runner not in _SOURCES:
        return {
            "pytest": "pytest -p no:cacheprovider",
            "unittest": f"{sys.executable} -S -m unittest",
            "lit": "lit -j1 --order=lexical suite",
        }[runner]
    is_catch2_3 = Path("/usr/include/catch2/catch_all.hpp").exists()
    libraries = {
        "gtest": ["-lgtest_main", "-lgtest", "-pthread"],
        "catch2": ["-lCatch2Main", "-lCatch2"] if is_catch2_3 else ["-lCatch2WithMain"],
    }.get(runner, [])
    program = Path(_build_folder().name, runner)
    source = program.with_suffix(".cpp")
    source.write_text(_C_FATE + _SOURCES[runner])
    subprocess.run(["g++", source, *libraries, "-o", program], check=True)
    return str(program)


def run(cell, folder, variables=None):
    """The log, and how the command ended."""
    write_files(folder, _FILES)
    command = f"{_command(cell.runner)} {cell.options}"
    timeout = _HANG_SECONDS if cell.fate == "hang" else None
    if cell.ctest is not None:
        (folder / "CTestTestfile.cmake").write_text(f"add_test(entry {command})\n")
        limit = f"--timeout {timeout}" if timeout else ""
        retries = "--repeat until-pass:2" if cell.fate == "retry" else ""
        command, timeout = f"ctest {cell.ctest} {limit} {retries}", None
    env = {"FATE": cell.fate, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": os.environ["PATH"]}
    env |= variables or {}
    log = folder / "log"
    log.unlink(missing_ok=True)
    return log, process.run_shell(command, log=log, cwd=folder, env=env, timeout=timeout)


def summary_of(log):
    try:
        return summarise_log(log)
    except InputError:
        return None


def grade_log(cell, log):
    """What `logs` makes of the output alone, with no exit status to go by."""
    summary = summary_of(log)
    if summary is None or summary.status == "doubtful":
        return COULD_NOT_TELL
    if any("first" in name.lower() for name in summary.failing):
        return WRONG
    if cell.fate == "retry" and not cell.has_failed:
        is_told = summary.status == "failing" or any("tried again" in c for c in summary.caveats)
        return RIGHT if is_told else COULD_NOT_TELL
    if (summary.status == "failing") != cell.has_failed:
        return WRONG
    return COULD_NOT_TELL if cell.fate == "skip" and not summary.skipped else RIGHT


def grade_verdicts(cell, folder):
    """What bisect makes of each ending, when `cell` is the bad end and a pass the good one."""

    def outcome(fate):
        return read_test(*run(replace(cell, fate=fate), folder, detail.variables({})))

    passing, failing = outcome("pass"), outcome(cell.fate)
    learned, _ = signature.learn([failing], [passing])
    criterion = criterion_for(learned, [failing], [passing], None, None)
    others = [outcome(fate) for fate in ("fail", "skip", "abort", "segv") if fate != cell.fate]
    verdicts = [judge(seen, criterion).verdict for seen in (passing, failing, *others)]
    if verdicts[0] == "bad" or verdicts[1] == "good" or set(verdicts[2:]) != {"skip"}:
        return WRONG
    return RIGHT if verdicts[:2] == ["good", "bad"] else COULD_NOT_TELL


def cuts(text, rng, count):
    """Without its end, its start, or a part in between."""
    for _ in range(count):
        start, end = sorted(rng.randrange(len(text) + 1) for _ in range(2))
        yield from (text[:start], text[end:], text[:start] + b"\n" + text[end:])
