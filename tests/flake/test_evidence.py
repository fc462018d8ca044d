"""`stable` needs evidence that the test ran, in the company that the user's command gives it."""

import pytest
from support import write_files

from gpusleuth.errors import InputError
from gpusleuth.flake.investigate import classify_tests

LINE = r"^case (?P<name>\S+): (?:(?P<passed>good)|(?P<failed>BAD))"


def classes(command, folder, **options):
    report = classify_tests(command, folder=folder, sweep_seed=1, **options)
    return {test.name: test.class_ for test in report.tests}


def test_a_projects_own_lines_are_judged_case_by_case(tmp_path):
    script = (
        "echo case sum: good; echo case scan: BAD\n"
        "[ $(($1 % 2)) = 0 ] && echo case fft: good || echo case fft: BAD"
    )
    write_files(tmp_path, {"check.sh": script})
    got = classes("sh check.sh {seed}", tmp_path, runs=8, line_format=LINE)
    assert got == {"sum": "stable", "scan": "broken", "fft": "seed-dependent"}


def test_a_result_from_bazels_cache_is_no_run(tmp_path):
    said = "//k:t (cached) PASSED in 0.1s\nExecuted 0 out of 1 test: 1 test passes."
    with pytest.raises(InputError, match="cache"):
        classes(f"echo '{said}'", tmp_path)


def test_a_chosen_test_that_the_command_skips_is_not_stable(tmp_path):
    command = "echo 'ADD(type=f32): OK\nMUL(type=f32): not supported [CUDA0]'"
    with pytest.raises(InputError, match="MUL did not run"):
        classes(command, tmp_path, only=["MUL"])
    assert [*classes(command, tmp_path, only=["ADD"], runs=2).values()] == ["stable"]


def test_a_chosen_test_is_also_run_as_the_command_runs_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr("gpusleuth.flake.diagnosis.REPEATS", 1)
    files = {
        "test_a.py": "import os\ndef test_sum(): assert 'HALF' not in os.environ",
        "test_z.py": "import os\nos.environ['HALF'] = '1'\ndef test_half(): pass",
    }
    write_files(tmp_path, files)
    got = classes("pytest", tmp_path, only=["test_a.py::test_sum"], runs=1)
    assert got == {"test_a.py::test_sum": "order-dependent"}
