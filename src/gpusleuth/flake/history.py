"""Everything seen of each test, in the sweep and in the experiments after it."""

from collections import defaultdict
from dataclasses import dataclass, field

from gpusleuth.flake.experiments import Run, RunPlan, Seeds
from gpusleuth.testlog.model import FAILING, GpuTrouble, TestOutcome

_LETTERS: dict[TestOutcome, int] = {
    "passed": ord("P"),
    "failed": ord("F"),
    "crashed": ord("C"),
    "timed-out": ord("T"),
    "skipped": ord("S"),
}
_ABSENT = b"-"


@dataclass(frozen=True)
class FailingRun:
    plan: RunPlan
    #: The tests of that run, in order. None where a log or the user did not tell.
    order: tuple[str, ...] | None
    #: False for a failure that a log or the user reported.
    is_own: bool = True


@dataclass(slots=True)
class TestHistory:
    runs: int = 0
    failures: int = 0
    sweep: bytearray = field(default_factory=bytearray)
    #: Each is the first of its kind.
    failure: FailingRun | None = None
    passing: RunPlan | None = None
    message: str = ""
    trouble_message: str = ""
    has_timed_out: bool = False
    has_passed_on_retry: bool = False
    failing_seeds: list[Seeds] = field(default_factory=list)
    #: The machine's trouble, once for each run that it spoiled.
    troubles: list[GpuTrouble] = field(default_factory=list)

    @property
    def sweep_failures(self) -> int:
        return sum(map(self.sweep.count, b"FCT"))

    @property
    def sweep_runs(self) -> int:
        return self.sweep_failures + self.sweep.count(b"P")

    def letters(self, columns: list[int]) -> str:
        padded = self.sweep.decode().ljust(max(columns, default=0) + 1, _ABSENT.decode())
        return "".join(padded[column] for column in columns)


class History:
    def __init__(self) -> None:
        self.tests: defaultdict[str, TestHistory] = defaultdict(TestHistory)
        #: The first plan of each run of the sweep, by column.
        self.columns: dict[int, RunPlan] = {}
        #: Equal plans printed different seeds, so gpusleuth does not control the program's.
        self.has_loose_seed = False
        self._printed: dict[Seeds, str] = {}

    def plans_without_failure(self, names: list[str]) -> list[RunPlan]:
        """The runs of the sweep in which none of these tests failed."""
        columns = sorted(self.columns)
        rows = [self.tests[name].letters(columns) for name in names]
        plans = []
        for position, column in enumerate(columns):
            if not any(row[position] in "FCT" for row in rows):
                plans.append(self.columns[column])
        return plans

    def record(self, plan: RunPlan, run: Run) -> None:
        # A reproducer may be a loop, whose attempts cannot be counted.
        if plan.is_listing or plan.is_reproducer:
            return
        if plan.column is not None:
            self.columns.setdefault(plan.column, plan)
        if run.printed_seed is not None:
            earlier = self._printed.setdefault(plan.seeds, run.printed_seed)
            self.has_loose_seed |= earlier != run.printed_seed
        failing_run = FailingRun(plan, tuple(run.outcomes))
        for name, outcome in run.outcomes.items():
            test = self.tests[name]
            if plan.column is not None and outcome in _LETTERS:
                _mark(test.sweep, plan.column, _LETTERS[outcome])
            if name in run.troubles:
                test.troubles.append(run.troubles[name])
                test.trouble_message = test.trouble_message or run.messages.get(name, "")
            elif outcome == "passed":
                test.runs += 1
                test.passing = test.passing or plan
            elif outcome in FAILING:
                test.runs += 1
                test.failures += 1
                test.failure = test.failure or failing_run
                test.message = test.message or run.messages.get(name, "")
                test.has_passed_on_retry |= name in run.retried
                test.has_timed_out |= outcome == "timed-out"
                if plan.seeds not in test.failing_seeds:
                    test.failing_seeds.append(plan.seeds)


def _mark(sweep: bytearray, column: int, letter: int) -> None:
    """A test that runs again after another's crash keeps its first outcome."""
    sweep += _ABSENT * (column + 1 - len(sweep))
    if sweep[column] == _ABSENT[0]:
        sweep[column] = letter
