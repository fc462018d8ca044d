"""How long builds and runs take."""

import statistics

from gpusleuth.search.bayes.planner import Costs
from gpusleuth.search.entries import Built, Ran

#: A run shorter than this is repeated without a second thought.
CHEAP_SECONDS = 30.0


class Durations:
    def __init__(self, *, clean_only: bool) -> None:
        #: Since the last restart.
        self.run_count = 0
        self._run_seconds = 0.0
        self._clean_only = clean_only
        self._build_seconds: dict[bool, list[float]] = {True: [], False: []}

    def note_build(self, built: Built) -> None:
        self._build_seconds[built.clean].append(built.seconds)

    def note_run(self, ran: Ran) -> None:
        self.run_count += 1
        self._run_seconds += ran.outcome.seconds

    def restart(self) -> None:
        self.run_count, self._run_seconds, self._clean_only = 0, 0.0, True

    def costs(self) -> Costs:
        run = self._run_seconds / max(self.run_count, 1)
        return Costs(self.build_seconds(self._clean_only), run)

    def build_seconds(self, clean: bool) -> float:
        """Lately. Until a build of that kind has been made, the other kind stands in."""
        builds = self._build_seconds[clean] or self._build_seconds[not clean]
        return statistics.median(builds[-5:]) if builds else 0.0

    def are_runs_cheap(self) -> bool:
        costs = self.costs()
        return costs.run < max(CHEAP_SECONDS, costs.build / 10)
