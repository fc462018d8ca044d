"""What a log of a failure says about how to run it again."""

import pytest
from testlog.samples import read

from gpusleuth.errors import InputError
from gpusleuth.flake import known
from gpusleuth.flake.experiments import Seeds
from gpusleuth.flake.suite import Suite

FAILING = """\
[==========] Running 2 tests from 1 test suite.
[ RUN      ] Fft.Small
[       OK ] Fft.Small (0 ms)
[ RUN      ] Fft.Large
[  FAILED  ] Fft.Large (0 ms)
[==========] 2 tests from 1 test suite ran. (0 ms total)
[  PASSED  ] 1 test.
[  FAILED  ] 1 test, listed below:
[  FAILED  ] Fft.Large
"""


@pytest.fixture
def from_log(tmp_path):
    def from_log(text, command="./fft {seed}", only=()):
        suite = Suite(command, tmp_path, "gtest", None)
        log = read(tmp_path, text, seed_pattern=r"lucky (\S+)")
        return known.from_log(suite, log, only, None, Seeds("7", "7")), suite.warnings

    return from_log


def test_the_logs_seed_and_order_are_taken(from_log):
    failures, warnings = from_log(f"lucky 0x1F\n{FAILING}")
    assert (list(failures), warnings) == (["Fft.Large"], [])
    assert failures["Fft.Large"].plan.seeds == Seeds("0x1F", "31")
    assert failures["Fft.Large"].order == ("Fft.Small", "Fft.Large")


def test_a_seed_that_is_missing_or_has_nowhere_to_go_is_said(from_log):
    (warning,) = from_log(FAILING)[1]
    assert "shows no seed" in warning
    (warning,) = from_log(f"lucky 42\n{FAILING}", "./fft")[1]
    assert "seed 42, but --test has no {seed}" in warning
    assert from_log(f"lucky 42\n{FAILING}", "./fft 42")[1] == []


def test_a_log_without_the_failure_or_with_shell_syntax_for_a_seed_is_refused(from_log):
    with pytest.raises(InputError, match="No named test fails"):
        from_log(FAILING.partition("[ RUN      ] Fft.Large")[0])
    with pytest.raises(InputError, match=r"Fft\.Small does not fail"):
        from_log(FAILING, only=["Fft.Small"])
    with pytest.raises(InputError, match="is not a number"):
        from_log(f"lucky 1;true\n{FAILING}")
