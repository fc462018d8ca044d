"""The reader on what the runners themselves print, and its `reproduce` line run for real."""

import pytest
from flake import programs
from flake.programs import PYTEST, SCENARIO, SORT, install, needs_catch2, needs_gtest, shell
from testlog.samples import outcomes, read, saved

from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log

GTEST_FAILURES = {"Stream.NeedsCleanPool", "Fft.RandomLength", "Graph.Clones"}
STEADY = "--gtest_filter=-Atomics.*"
SHAPE = "tests/test_pool.py::TestShapes::test_shape[a - b]]"


def log_of(command, folder):
    return read(folder, shell(command, folder)[1])


def names(tests):
    return {test.name for test in tests}


@needs_gtest
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--gtest_color=yes --gtest_print_time=0",
        "--gtest_brief=1",
        "--gtest_repeat=2",
        "--gtest_output=xml:r >/dev/null; cat r",
        "--gtest_output=json:r >/dev/null; cat r",
    ],
)
def test_googletest(options, tmp_path):
    log = log_of(f"{programs.gtest_program()} --seed 3 {STEADY} {options}", tmp_path)
    assert (names(log.failing), log.passed_count) == (GTEST_FAILURES, 56)
    assert "clone differs" in log.failing[-1].message


@needs_catch2
@pytest.mark.parametrize("options", ["", "-d yes", "-s", "--use-colour yes", "-r xml", "-r junit"])
def test_catch2(options, tmp_path):
    chosen = "Radix*,Scenario*,Has*,Needs*"
    log = log_of(f"{programs.catch2_program()} '{chosen}' --rng-seed 6 {options}", tmp_path)
    assert (names(log.failing), log.seed, log.runners) == ({SORT, SCENARIO}, "6", ("catch2",))
    assert log.passed_count == 2


@needs_catch2
def test_catch2_reports_a_signal_as_a_crash(tmp_path):
    log = log_of(f"{programs.catch2_program()} --rng-seed 1", tmp_path)
    assert outcomes(log) == {"Crashes, sometimes": "crashed"}


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-q",
        "-v -s",
        "-rA --color=yes",
        "-rN",
        "-v -p xdist -n1",
        "--junitxml=r >/dev/null; cat r",
    ],
)
def test_pytest(options, tmp_path, monkeypatch):
    install(programs.PYTEST_SUITE, tmp_path, monkeypatch)
    log = log_of(f"{PYTEST} {options}", tmp_path)
    assert (names(log.failing), log.passed_count) == ({SHAPE}, 5)
    assert "assert 'x' in 'a - b]'" in log.failing[0].message


@pytest.mark.parametrize("options", ["", "-v", "-q"])
def test_pytest_that_crashes(options, tmp_path, monkeypatch):
    install(programs.PYTEST_SUITE, tmp_path, monkeypatch)
    [test] = log_of(f"SEED=1 {PYTEST} {options}", tmp_path).failing
    name = test.name.removeprefix(f"{tmp_path}/") if options == "-q" else test.name
    assert (name, test.outcome) == ("tests/test_pool.py::test_crash", "crashed")


@pytest.mark.parametrize("options", ["", "-sv", "-a"])
def test_lit(options, tmp_path, monkeypatch):
    install(programs.LIT_SUITE, tmp_path, monkeypatch)
    log = log_of(f"SEED=1 lit -j1 --order=lexical suite {options}", tmp_path)
    assert (names(log.failing), log.passed_count) == ({"Demo :: seeded.txt"}, 2)


@needs_gtest
@pytest.mark.parametrize("options", ["-V -j4", "--output-on-failure"])
def test_ctest_with_googletest_inside(options, tmp_path):
    program = programs.gtest_program()
    (tmp_path / "CTestTestfile.cmake").write_text(f"""
        add_test(fft {program} --seed 13 --gtest_filter=Fft.*:Sound1.*)
        add_test(hangs env EXTRA=hang {program} --seed 2)
        add_test(expected {program} --gtest_filter=Graph.*)
        add_test(empty {program} --gtest_filter=None)
        add_test(missing ./missing)
        set_tests_properties(hangs PROPERTIES TIMEOUT 2)
        set_tests_properties(expected PROPERTIES WILL_FAIL ON)
    """)
    log = log_of(f"ctest {options}", tmp_path)
    assert {(test.name, test.entry, test.outcome, test.seeds[0].value) for test in log.failing} == {
        ("Fft.RandomLength", "fft", "failed", "13"),
        ("Device.Hangs", "hangs", "timed-out", "2"),
    }
    assert outcomes(log)["missing"] == "skipped"
    assert outcomes(log)["empty"] == ("skipped" if "-V" in options else "passed")


def test_ctest_junit(tmp_path, monkeypatch):
    install(programs.CTEST_SUITE, tmp_path, monkeypatch)
    log = log_of("ctest --output-junit r >/dev/null 2>&1; cat r", tmp_path)
    assert (log.runners, names(log.failing), log.passed_count) == (("ctest",), {"broken"}, 4)


@needs_gtest
@needs_catch2
@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("{gtest} --gtest_filter=None", "gtest"),
        ("{gtest} --gtest_misspelt", "gtest"),
        ("{catch2} None", "catch2"),
        ("ctest -R None", "ctest"),
        (f"{PYTEST} -q -k nothing", "pytest"),
        (f"{PYTEST} -q none.py", "pytest"),
        ("lit suite --filter None", "lit"),
    ],
)
def test_a_runner_that_runs_nothing_is_still_recognised(command, runner, tmp_path, monkeypatch):
    install(
        programs.PYTEST_SUITE | programs.CTEST_SUITE | programs.LIT_SUITE, tmp_path, monkeypatch
    )
    line = command.format(gtest=programs.gtest_program(), catch2=programs.catch2_program())
    log = log_of(line, tmp_path)
    assert (log.runners, log.ran_any) == ((runner,), False)


@needs_gtest
def test_the_command_from_two_logs_shows_the_failure_again(tmp_path):
    command = f"{programs.gtest_program()} --seed {{seed}} {STEADY}"
    logs = [saved(tmp_path, shell(command.format(seed=seed))[1], seed) for seed in ("12", "13")]
    again = log_of(compare_logs(*logs, test=command).reproduce, tmp_path)
    assert outcomes(again) == {"Fft.RandomLength": "failed"}


@needs_catch2
def test_the_command_from_a_catch2_log_shows_the_failure_again(tmp_path):
    program = str(programs.catch2_program())
    log = saved(tmp_path, shell(f"{program} 'Radix*' --rng-seed 6")[1])
    assert outcomes(log_of(summarise_log(log, test=program).reproduce, tmp_path)) == {
        SORT: "failed"
    }
