"""A sign of failure is never lost, whether or not a test accounts for it."""

import os
import subprocess

import pytest
from flake.programs import PYTEST, install, shell
from support import gpusleuth
from testlog.samples import outcomes, read, saved

from gpusleuth.errors import InputError
from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log

PASSING = (
    "[==========] Running 1 test from 1 test suite.\n[ RUN      ] A.B\n[       OK ] A.B (0 ms)\n"
    "[==========] 1 test from 1 test suite ran. (0 ms total)\n[  PASSED  ] 1 test.\n"
)


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("0 FAILED, FAIL: 0, -DFAIL_FAST=1\n========= ERROR SUMMARY: 0 errors\n", "passing"),
        ("==7==ERROR: LeakSanitizer: detected memory leaks\n", "failing"),
        ("========= Invalid __global__ read\n========= ERROR SUMMARY: 1 error\n", "failing"),
        ("[  FAILED  ] 0 tests, listed below:\n", "failing"),
        ("INTERNALERROR> RuntimeError: device lost\n", "failing"),
        ("//k:gemm_test     FAILED in 0.2s\n", "failing"),
        ("1/1 Test #1: b ...***Not Run   0.00 sec\n", "failing"),
        ("50% tests passed, 1 tests failed out of 2\n", "failing"),
        ("test result: FAILED. 3 passed; 1 failed\n", "doubtful"),
        ("not ok 2 - reduces\n", "doubtful"),
        ("./b: error while loading shared libraries: libx.so\n", "doubtful"),
        ("run.sh: line 2: ./b: No such file or directory\n", "doubtful"),
        ("a.cpp:3:5: runtime error: signed integer overflow\n", "doubtful"),
        ("Segmentation fault (core dumped)\n", "doubtful"),
        ("free(): invalid pointer\n", "doubtful"),
        ("All tests passed but there were other errors during the build.\n", "failing"),
        ("========= Target application returned an error\n", "doubtful"),
        ("==7== ERROR SUMMARY: 2 errors from 1 contexts\n", "doubtful"),
        ("==7== ERROR SUMMARY: 0 errors from 0 contexts\nexit code: 0\n", "passing"),
        ("Error: The command exited with status 1\n", "doubtful"),
        ("Got exit code -11 (SIGSEGV)\n", "doubtful"),
        ("rocBLAS error: cannot read its library\n", "doubtful"),
        (
            "error: this one is expected\nAll tests passed (2 assertions in 1 test case)\n",
            "passing",
        ),
        ("2/2 fft   FAIL   0.01s\n", "doubtful"),
        ("Backend 1/2: A\n  ADD(type=f32): OK\n  1/1 tests passed\nBackend 2/2: B\n", "doubtful"),
        ("Backend 1/2: A\n  ADD(type=f32): a.cu:1: GGML_ASSERT(n) failed\nAborted\n", "failing"),
        ("Backend 1/1: A\n  ADD(type=f32): compiling\nOK\n1/1 backends passed\n", "passing"),
    ],
)
def test_what_stands_beside_a_passing_run(more, status, tmp_path):
    clean = saved(tmp_path, PASSING, "clean")
    for text in (PASSING + more, PASSING + more + PASSING):
        assert summarise_log(saved(tmp_path, text)).status == status
        is_cleared = compare_logs(clean, saved(tmp_path, text)).status == "passing"
        assert is_cleared == (status == "passing")


@pytest.mark.parametrize(
    "suite",
    [
        '<testsuite name="s"><testcase name="a"/><error message="no device"/></testsuite>',
        '<testsuite name="s" errors="1"><testcase name="a"/></testsuite>',
    ],
)
def test_a_junit_suite_can_fail_without_a_case(suite, tmp_path):
    summary = summarise_log(saved(tmp_path, f"<testsuites>{suite}</testsuites>"))
    assert (summary.status, len(summary.other_failures)) == ("failing", 1)


@pytest.mark.parametrize("stop", ["raise KeyboardInterrupt", f"pytest.exit('{'no GPU ' * 12}')"])
def test_an_interrupted_pytest_run_is_no_all_clear(stop, tmp_path):
    tests = f"import pytest\ndef test_a(): pass\ndef test_b(): {stop}\n"
    (tmp_path / "test_a.py").write_text(tests)
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run(["pytest"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert summarise_log(saved(tmp_path, ran.stdout)).status == "doubtful"


def test_one_name_in_two_ctest_entries_is_two_tests(tmp_path):
    def log(name, *failing):
        text = "Test project /b\n"
        for number, entry in enumerate(["fp16", "fp32"], 1):
            tag, status = ("  FAILED  ", "***Failed") if entry in failing else ("  OK ", " Passed")
            text += f"    Start {number}: {entry}\n{number}: [{tag}] A.B (0 ms)\n"
            text += f"{number}/2 Test #{number}: {entry} ....{status}  0.01 sec\n"
        return saved(tmp_path, text, name)

    got = compare_logs(log("a", "fp16"), log("b", "fp16", "fp32"))
    assert (got.newly_failing, got.still_failing) == (["A.B (in fp32)"], ["A.B (in fp16)"])


def test_a_terse_program_that_dies_names_its_suite_and_counts_the_rest(tmp_path):
    log = read(
        tmp_path,
        "[==========] Running 9 tests from 2 test suites.\n[----------] 7 tests from _/axpy\n"
        "[----------] 7 tests from _/axpy (1 ms total)\n\n[----------] 2 tests from _/dot\n"
        "Memory access fault by GPU node-1\n",
    )
    assert (outcomes(log), log.passed_count) == ({"_/dot.*": "crashed"}, 7)


@pytest.mark.parametrize("options", ["-rf", "-v -s -p xdist -n1"])
def test_pytests_subtests_errors_and_crashed_workers(options, tmp_path, monkeypatch):
    source = """
import os, pytest
def test_sizes(subtests):
    for i in range(3):
        with subtests.test("size", i=i):
            assert i == 0
@pytest.fixture
def device(): raise OSError("no context")
def test_needs(device): pass
@pytest.mark.parametrize("kind", ["half"])
def test_dot(kind):
    if "PYTEST_XDIST_WORKER" in os.environ: os.abort()
"""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    install({"test_a.py": source}, tmp_path, monkeypatch)
    log = read(tmp_path, shell(f"{PYTEST} {options}")[1])
    expected = {"test_sizes", "test_needs", *["test_dot[half]"] * ("xdist" in options)}
    assert {test.name.removeprefix("test_a.py::") for test in log.failing} == expected
    assert not log.unnamed_failures


def test_pytorchs_lines_under_buildkites_stamps(tmp_path):
    lines = [
        "t.py::test_a SKIPPED [0.0002s] (needs two GPUs) [ 50%]",
        "t.py::test_b FAILED [0.0114s] [100%]",
        "=== FAILURES ===",
        "___ test_b ___",
        '  File "t.py", line 9, in test_b\n    a.sum()\nRuntimeError: no kernel\n',
        "To execute this test, run:\n    PYTORCH_TEST_WITH_ROCM=1 python t.py test_b\n",
        "=== 1 failed, 1 skipped in 0.36s ===",
    ]
    log = read(tmp_path, "".join(f"\x1b_bk;t=17600\a{line}\n" for line in lines))
    assert outcomes(log) == {"t.py::test_a": "skipped", "t.py::test_b": "failed"}
    assert log.failing[0].message == "RuntimeError: no kernel"


def test_ggmls_checker(tmp_path):
    text = (
        "Backend 1/1: ROCm0\n  ADD(type=f32): OK\n  SUM(type=q4): not supported [ROCm0]\n"
        "[MUL] NMSE = 0.2 > 0.0005   MUL(type=f32,ne=[8,1]): FAIL\n  1/2 tests passed\n"
    )
    summary = summarise_log(saved(tmp_path, text))
    assert (summary.failing, summary.passed, summary.skipped) == (["MUL(type=f32,ne=[8,1])"], 1, 1)
    assert summary.reproduce == "test-backend-ops -o MUL"


def test_a_projects_own_line_format(tmp_path):
    log = saved(tmp_path, " 3s case add -> good\n 4s case mul -> BAD (off by 2)\n")
    line = r"^case (?P<name>\w+) -> (?:(?P<passed>good)|(?P<failed>BAD) (?P<message>.*))$"
    ran = gpusleuth("logs", log, "--line-format", line, "--json")
    assert (ran.status, ran.json["failing"], ran.json["passed"]) == (1, ["mul"], 1)
    with pytest.raises(InputError, match="needs groups"):
        summarise_log(log, line_format="case (.*)")
