"""Run a test with other tests, and narrow those down to the polluter."""

from collections.abc import Sequence
from dataclasses import replace

from gpusleuth.flake.experiments import Experiment, Run, RunPlan

#: Halving finds one polluter among a million tests in 40 runs at most.
_MOST_NARROWING_RUNS = 80


class PolluterSearch:
    """`order` is that of a run in which `test` failed, and `plan` has that run's seeds."""

    def __init__(
        self, test: str, plan: RunPlan, order: Sequence[str], *, fixes_order: bool
    ) -> None:
        self._test = test
        self._plan = RunPlan(plan.seeds, plan.is_shuffled)
        self._order = order
        self._fixes_order = fixes_order
        self._runs_left = _MOST_NARROWING_RUNS
        position = order.index(test)
        self.before = list(order[:position])
        self.after = list(order[position + 1 :])
        #: The latest plan in which the test failed, and its run.
        self.failure: tuple[RunPlan, Run] | None = None

    def fails_with(self, others: Sequence[str]) -> Experiment[bool]:
        wanted = {*others, self._test}
        plan = replace(self._plan, only=tuple(name for name in self._order if name in wanted))
        run = yield plan
        # One of the others may crash before the test has its turn.
        while run.failed(self._test) is None and wanted.intersection(run.stoppers):
            wanted.difference_update(run.stoppers)
            plan = replace(plan, only=tuple(name for name in self._order if name in wanted))
            run = yield plan
        is_last = [name for name in run.outcomes if name in wanted][-1:] == [self._test]
        if not (self._fixes_order or is_last or run.failed(self._test)):
            plan = replace(plan, last=self._test)
            run = yield plan
        if run.failed(self._test):
            self.failure = plan, run
        return bool(run.failed(self._test))

    def narrow(self, others: list[str], kept: Sequence[str] = ()) -> Experiment[list[str]]:
        """The test fails with `others` and `kept`. Return those of `others` that it takes."""
        if len(others) <= 1 or self._runs_left <= 0:
            return others
        early, late = others[: len(others) // 2], others[len(others) // 2 :]
        for half in (late, early):
            self._runs_left -= 1
            if (yield from self.fails_with([*kept, *half])):
                return (yield from self.narrow(half, kept))
        early = yield from self.narrow(early, [*kept, *late])
        return early + (yield from self.narrow(late, [*kept, *early]))
