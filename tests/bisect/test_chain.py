"""A later search that fails or pauses never takes away, or passes for, an answer."""

from types import SimpleNamespace

from gpusleuth.bisect import chain
from gpusleuth.bisect.result import BisectResult, Plan, Step
from gpusleuth.errors import InputError
from gpusleuth.spaces.explanation import Link

PLAN = Plan("old", "new", 9, 9, 9, 3, (), 0)
PACKAGE = Link("package", "lib", "1", "9", 0.99)


def search(kind, outcome, *further):
    settings = SimpleNamespace(kind=kind)
    return SimpleNamespace(settings=settings, outcome=outcome, further_searches=lambda: further)


def result(status, **facts):
    return BisectResult(status=status, plan=PLAN, mode="script", **facts)


def gathered(*later):
    def result_of(search):
        if isinstance(search.outcome, Exception):
            raise search.outcome
        return search.outcome

    first = result("found", chain=(PACKAGE,), builds=3)
    return chain._gather(search("envs", first, *later), result_of)


def test_an_answer_stands_when_later_searches_stop_or_cannot_tell():
    skipped = Step("5", "skip", "no wheel", 0, 0, None)
    unclear = result("ambiguous", candidates=tuple("2345678"), steps=(skipped,), builds=4)
    error = InputError("No index has it.", "Give --index.")
    got = gathered(search("commits", error), search("versions", unclear))
    assert (got.status, got.chain, got.candidates, got.builds) == ("found", (PACKAGE,), (), 7)
    stopped, ended = got.warnings
    assert stopped == "The search of commits stopped: No index has it. Give --index."
    assert "versions ended as ambiguous" in ended
    assert "from 2 to 8. 5 was skipped: no wheel" in ended


def test_a_pause_in_a_later_search_pauses_the_run_and_starts_no_other():
    paused = result("paused", next_steps=("Resume it.",))
    release = result("found", chain=(Link("version", "lib", "4", "5", 0.99),))
    got = gathered(search("versions", paused), search("versions", release))
    assert (got.status, got.chain, got.next_steps) == ("paused", (PACKAGE,), ("Resume it.",))
