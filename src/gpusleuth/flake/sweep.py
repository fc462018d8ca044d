"""One run of the sweep: every test once, whichever of them takes the process down."""

from dataclasses import replace

from gpusleuth.flake.experiments import Experiment, Run, RunPlan
from gpusleuth.flake.history import History
from gpusleuth.flake.suite import Suite

#: Each hang costs a whole time limit, so after this many the sweep leaves the test out.
_MOST_HANGS = 3
#: Up to this many characters of names, tests that have run are left out after a crash.
_LONGEST_EXCLUSION = 20_000


def run_each_test(suite: Suite, history: History, plan: RunPlan) -> Experiment[None]:
    hanging = [
        name for name, test in history.tests.items() if test.sweep.count(b"T") >= _MOST_HANGS
    ]
    stoppers = [name for name in hanging if name != suite.whole]
    done = dict.fromkeys(stoppers)
    while True:
        run = yield from _run_without(suite, plan, stoppers, list(done))
        if not (new := [name for name in run.stoppers if name not in stoppers]):
            return
        stoppers += new
        done.update(dict.fromkeys(name for name in run.outcomes if name != suite.whole))


def _run_without(
    suite: Suite, plan: RunPlan, stoppers: list[str], done: list[str]
) -> Experiment[Run]:
    # The seed may decide which tests exist, so a shuffle by name needs the names under this one.
    needs_names = plan.is_shuffled and suite.adapter.shuffles_by_name and suite.has_data_seed
    if needs_names or (stoppers and not suite.adapter.can_exclude):
        return (yield from _run_listed(plan, done))
    if not stoppers:
        return (yield plan)
    if plan.only is not None and set(plan.only) <= set(done):
        return Run({})
    without = done if sum(map(len, done)) <= _LONGEST_EXCLUSION else stoppers
    return (yield replace(plan, without=tuple(without)))


def _run_listed(plan: RunPlan, done: list[str]) -> Experiment[Run]:
    listed = yield replace(plan, is_listing=True, column=None)
    if not listed.outcomes and not done:
        return (yield replace(plan, is_shuffled=False))
    finished = set(done)
    rest = tuple(name for name in listed.outcomes if name not in finished)
    return (yield replace(plan, only=rest)) if rest else Run({})
