import histories
import pytest
from report import hostile
from report.html.reading import holds_only_our_elements, scrolls_sideways, texts
from support import gpusleuth

from gpusleuth.bisect.result import Belief, BisectResult, Plan, Step
from gpusleuth.report.bisect import describe
from gpusleuth.report.html.page import render
from gpusleuth.report.html.strip import chance
from gpusleuth.spaces.explanation import Culprit, Mention

pytestmark = pytest.mark.needs("chromium")

PROBES, RATES = ".strip tr:nth-child(2) td", ".strip tr:nth-child(3) td"
POSTERIOR = ".posterior td[colspan]"


def step(position, verdict, failures=0, runs=1, **more):
    return Step(f"c{position}", verdict, "", runs, failures, None, position=position, **more)


def html_of(steps, status="paused", **more):
    plan = Plan("good", "bad", 100, 100, 100, 7, (), 0)
    result = BisectResult(status=status, plan=plan, mode="script", steps=tuple(steps), **more)
    return render(describe(result), result)


def test_a_real_run_shows_its_probes_its_culprit_and_its_logs(visit, repo):
    good = repo.commit("Start", {"test.sh": "exit 0 # sum\n"})
    repo.commit("Before")
    culprit = repo.commit(hostile.HTML, {"test.sh": "exit 1 # sum\n"})
    repo.commit("After")
    test = "echo 'error: <img src=x>'; sh test.sh"
    steps = histories.bisect(repo, good, build=None, test=test).json["steps"]
    page = visit(gpusleuth("bisect", "report", "--format", "html", cwd=repo.root).stdout)

    assert holds_only_our_elements(page)
    assert hostile.HTML in page.text_content("h1")
    assert set(texts(page, ".strip code")) == {s["sha"][:7] for s in steps}
    runs = sum(s["runs"] for s in steps if s["sha"] == culprit)
    assert texts(page, "td.sought") == [f"{culprit[:7]} +2 bad culprit", f"{runs}/{runs}"]
    assert float(texts(page, POSTERIOR)[1].split("%")[0].lstrip(">")) >= 99
    assert texts(page, ".patch mark") == ["0", "1"]
    log = page.locator("details pre").first
    assert "error: <img src=x>" in log.text_content()
    assert not log.is_visible()


def test_visits_to_a_commit_add_up_and_a_mark_overrules_them(visit):
    steps = [step(40, "good", 0, 3), step(40, "bad", 1, 1), step(50, "skip", 0, 0)]
    steps += [step(60, "good"), step(60, "bad", 0, 0, phase="mark")]
    page = visit(html_of(steps))
    assert texts(page, f"{PROBES} .tag") == ["not run", "mixed", "skip", "bad", "not run"]
    assert texts(page, RATES) == ["", "1/4", "", "0/1", ""]
    bar, failed = (page.locator(s).first.bounding_box() for s in (".failures", ".failures rect"))
    assert failed["height"] / bar["height"] == pytest.approx(0.25, abs=0.01)


def test_ticks_are_to_scale(visit):
    page = visit(html_of([step(25, "good")]))
    first, probe, last = (tick.bounding_box()["x"] for tick in page.locator(".tick").all())
    assert (probe - first) / (last - first) == pytest.approx(0.25, abs=0.01)


def test_each_belief_lies_under_the_probes_of_its_stretch(visit):
    steps = [step(10, "skip", 0, 0), step(30, "good")]
    page = visit(html_of(steps, posterior=(Belief(0, 30, 0.2), Belief(30, 100, 0.5))))
    assert texts(page, POSTERIOR) == ["20% in 30", "50% in 70"]
    edges = "cells => cells.map(cell => Math.round(cell.getBoundingClientRect().right))"
    probes, beliefs = (page.locator(cells).evaluate_all(edges) for cells in (PROBES, POSTERIOR))
    assert beliefs == probes[2:]
    assert "no culprit in the range is 30%" in texts(page, ".note")[0]


def test_the_search_for_a_fix_starts_at_the_bad_end(visit):
    page = visit(html_of([step(50, "good")], find_fix=True))
    assert texts(page, ".strip code") == ["bad", "c50", "good"]


def test_a_merge_is_not_called_the_culprit_that_it_brought_in(visit):
    inner = Step("inner", "bad", "", 1, 1, None)
    found = {"culprit": Culprit("inner", "", "", "", ""), "via": (Mention("c50", "Merge"),)}
    revert = Step("bad", "good", "", 1, 0, None, reverted=("inner",))
    page = visit(html_of([step(50, "bad", 1), inner, revert], "found", **found))
    assert texts(page, ".role") == ["brought it in"]
    assert "1 commit probed inside a merge" in texts(page, ".note")[0]


def test_a_narrow_page_scrolls_the_strip_to_the_candidates(visit):
    steps = [step(n, "good") for n in range(60)]
    page = visit(html_of(steps, "ambiguous", candidates=("c50",)), width=360)
    assert not scrolls_sideways(page)
    assert 100 < page.locator(".role").bounding_box()["x"] < 300


def test_a_plan_has_no_strip(visit):
    page = visit(html_of([], "planned"))
    assert "100 commits" in page.text_content("dl")
    assert not texts(page, ".strip")


def test_a_chance_is_never_rounded_to_certainty():
    assert list(map(chance, (0, 0.004, 0.5, 0.996, 1))) == [
        "<0.1%",
        "0.4%",
        "50%",
        "99.6%",
        ">99.9%",
    ]
