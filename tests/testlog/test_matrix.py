"""A part of the matrix of real runners. `benchmarks/logs_matrix.py` runs all of it."""

import random

import pytest
from testlog import matrix
from testlog.matrix import RIGHT, WRONG, Cell
from testlog.samples import saved

pytestmark = pytest.mark.needs("g++", "/usr/include/gtest/gtest.h", "/usr/include/doctest")

QUICK_FATES = ("pass", "fail", "skip", "abort", "segv", "set-up")
CELLS = [
    *(Cell("gtest", "", ctest, fate) for ctest in (None, "-V") for fate in QUICK_FATES),
    *(Cell("gtest", "--gtest_brief=1", None, fate) for fate in ("fail", "skip", "set-up")),
    *(Cell("doctest", "", None, fate) for fate in QUICK_FATES),
    *(Cell("unittest", "-v", None, fate) for fate in ("pass", "fail", "skip", "set-up")),
    Cell("unittest", "", "--output-on-failure", "retry"),
    Cell("lit", "-q", None, "pass"),
    Cell("lit", "-sv", None, "abort"),
]


@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_a_run_is_read_right_and_no_cut_clears_a_failed_one(cell, tmp_path):
    log, _ = matrix.run(cell, tmp_path)
    dies_unseen = (cell.runner, cell.ctest) == ("gtest", None) and cell.fate in ("abort", "segv")
    grade = matrix.grade_log(cell, log)
    assert grade == RIGHT or (dies_unseen and grade != WRONG)
    for text in matrix.cuts(log.read_bytes(), random.Random(1), 20 * cell.has_failed):
        summary = matrix.summary_of(saved(tmp_path, text, "cut"))
        assert summary is None or summary.status != "passing", text.decode()


@pytest.mark.parametrize("ctest", [None, ""])
@pytest.mark.parametrize("runner", ["gtest", "doctest"])
def test_bisect_tells_an_abort_from_every_other_ending(runner, ctest, tmp_path):
    assert matrix.grade_verdicts(Cell(runner, "", ctest, "abort"), tmp_path) == RIGHT
