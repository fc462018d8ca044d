import pytest
from report import hostile
from report.html.reading import holds_only_our_elements, scrolls_sideways, texts
from support import gpusleuth

from gpusleuth.flake import results
from gpusleuth.report.flake import describe
from gpusleuth.report.html.page import render

pytestmark = pytest.mark.needs("chromium")


def verdict(name, class_, sweep):
    return results.TestVerdict(
        name, class_, "", 1, 0, None, None, [], None, None, [], None, "", sweep
    )


def html_of(tests, seeds):
    result = results.FlakeReport(
        status="flaky",
        command="./test",
        runner="gtest",
        tests=tests,
        skipped=[],
        sweep_seeds=list(seeds),
        passing=None,
        runs=len(seeds),
        seconds=1.0,
        stopped_by=None,
        warnings=[],
        next_steps=[],
    )
    return render(describe(result), result)


def outcomes(page):
    return page.locator(".grid td").evaluate_all("cells => cells.map(cell => cell.className)")


def test_failures_of_a_real_sweep_lie_under_their_seeds(visit):
    options = ["--runs", 12, "--sweep-seed", 1, "--format", "html"]
    page = visit(gpusleuth("flake", "--test", "exit $(({seed} % 2))", *options).stdout)
    seeds = [int(seed) for seed in texts(page, ".grid thead span")]
    assert len(seeds) == 12
    assert outcomes(page) == ["failed" if seed % 2 else "passed" for seed in seeds]
    assert set(outcomes(page)) == {"failed", "passed"}


def test_each_outcome_has_its_own_look_and_names_stay_text(visit):
    page = visit(html_of([verdict(hostile.HTML, "broken", "PFCTS-")], [*range(5), hostile.HTML]))
    assert holds_only_our_elements(page)
    assert texts(page, ".grid tbody th") == [f"{hostile.HTML} broken"]
    assert page.get_attribute(".grid .absent", "title") == f"seed {hostile.HTML}: absent"
    colours = "cells => cells.map(cell => getComputedStyle(cell).backgroundColor)"
    assert len(set(page.locator(".grid td").evaluate_all(colours))) == 6


def test_stable_tests_are_folded_only_beside_others(visit):
    stable, flaky = verdict("a", "stable", "PP"), verdict("b", "nondeterministic", "PF")
    assert texts(visit(html_of([flaky, stable], [1, 2])), "details tbody th") == ["a stable"]
    assert visit(html_of([stable], [1, 2])).is_visible(".grid")


def test_runs_without_a_seed_are_numbered(visit):
    page = visit(html_of([verdict("a", "stable", "P" * 80)], [None] * 80), width=360)
    assert texts(page, "h2")[0] == "Tests by run"
    assert texts(page, ".grid thead span")[-1] == "80"
    assert not scrolls_sideways(page)


def test_a_huge_sweep_is_cut_and_says_so():
    html = html_of([verdict(f"t{n}", "stable", "P" * 600) for n in range(5000)], range(600))
    assert html.count("<td") == 40 * 500
    assert "4,960 more tests" in html
    assert "100 later runs" in html
