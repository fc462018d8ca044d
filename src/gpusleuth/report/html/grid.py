"""A flake sweep as a grid of tests by seeds."""

from collections.abc import Sequence
from typing import NamedTuple

from gpusleuth.flake.results import FlakeReport, TestVerdict
from gpusleuth.report.document import Heading, Paragraph
from gpusleuth.report.html.views import Part, View
from gpusleuth.units import count

# A suite may have 200,000 tests, far more than a browser can lay out as a grid.
_MOST_CELLS = 20_000
_MOST_SEEDS = 500


class Grid(NamedTuple):
    #: For each run of the sweep, `seed` or `run`, and its number.
    columns: Sequence[tuple[str, str]]
    tests: Sequence[TestVerdict]
    tests_left_out: int


def section(result: FlakeReport) -> list[Part]:
    columns = [
        ("run", str(number)) if seed is None else ("seed", str(seed))
        for number, seed in enumerate(result.sweep_seeds[:_MOST_SEEDS], 1)
    ]
    if not columns or not result.tests:
        return []
    parts: list[Part] = [Heading(f"Tests by {columns[0][0]}")]
    unsound = [test for test in result.tests if test.class_ != "stable"]
    stable = [test for test in result.tests if test.class_ == "stable"]
    if unsound:
        parts.append(_grid(columns, unsound))
    if stable:
        parts.append(_grid(columns, stable, count(len(stable), "stable test") if unsound else ""))
    if later := len(result.sweep_seeds) - len(columns):
        parts.append(Paragraph(f"Not drawn: {count(later, 'later run')}, which --json has."))
    return parts


def _grid(
    columns: Sequence[tuple[str, str]], tests: Sequence[TestVerdict], summary: str = ""
) -> View:
    shown = tests[: _MOST_CELLS // len(columns)]
    return View("grid", Grid(columns, shown, len(tests) - len(shown)), summary)
