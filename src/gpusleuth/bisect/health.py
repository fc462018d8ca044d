"""A wedged GPU must not read as a regression: a hang or a fault counts once the machine is well."""

from collections import Counter, defaultdict

from gpusleuth.bisect.entries import Ran


class Health:
    def __init__(self) -> None:
        #: By worker, the runs that await its health check.
        self.held: dict[str, list[Ran]] = defaultdict(list)
        self.void: list[Ran] = []
        self.was_needed = False
        #: The worker whose check failed; the run stops until it is resumed.
        self.unhealthy: str | None = None
        self._failed_checks: Counter[str] = Counter()

    def due(self) -> str | None:
        """A worker that must be checked before anything else."""
        return next(iter(self.held), None)

    def is_void(self, ran: Ran) -> bool:
        """Or not yet vouched for."""
        return ran.outcome.casts_doubt_on_machine and ran in [
            *self.void,
            *self.held.get(ran.worker, ()),
        ]

    def hold(self, ran: Ran) -> None:
        self.held[ran.worker].append(ran)
        self.was_needed = True

    def record(self, worker: str, is_healthy: bool, attempts: int) -> list[Ran]:
        """Take in one check, and return the runs that it vouches for."""
        self._failed_checks[worker] += 1
        if not is_healthy and self._failed_checks[worker] < attempts:
            return []
        del self._failed_checks[worker]
        waiting = self.held.pop(worker, [])
        if is_healthy:
            return waiting
        self.void += waiting
        self.unhealthy = worker
        return []

    def interrupt(self, lost_worker: str | None) -> None:
        """A later check would say nothing about the machine as it was."""
        for worker in [lost_worker] if lost_worker else list(self.held):
            self.void += self.held.pop(worker, [])
            self._failed_checks.pop(worker, None)
        if self.unhealthy and not lost_worker:
            self.held[self.unhealthy], self.unhealthy = [], None
