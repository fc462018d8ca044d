"""Choose a slot for each probe, so that valuable builds are kept and few slots are made."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gpusleuth.execute.pool import THIS_MACHINE
from gpusleuth.execute.probe import IN_PLACE
from gpusleuth.search.actions import Batch, Probe
from gpusleuth.search.entries import Built
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.worktree import Revision


@dataclass(eq=False)
class Seat:
    """A slot as this run knows it. It has no name until its first build chooses a folder."""

    worker: str
    slot: str | None = None
    holds: Revision | None = None
    clean: bool = False
    fresh: bool = False
    #: The number of its build in the record.
    built_at: int = 0
    last_used: int = 0

    def is_ready_for(self, probe: Probe) -> bool:
        is_good_enough = (self.clean or not probe.clean) and (self.fresh or not probe.fresh)
        is_recent = self.built_at >= probe.built_since
        return self.holds == probe.revision and is_good_enough and is_recent


class Placement:
    def __init__(self, settings: Settings, width: int = 1) -> None:
        self._in_place = settings.in_place
        self._limit = settings.slots if settings.scheduler else max(settings.slots, width + 1)
        self._clock = itertools.count(1)
        self.seats = [Seat(THIS_MACHINE, IN_PLACE)] if settings.in_place else []

    def built(self, *, since: int) -> list[Revision]:
        return [seat.holds for seat in self.seats if seat.holds and seat.built_at >= since]

    def note(self, number: int, built: Built, seat: Seat | None = None) -> None:
        """Without a seat, this is a build from before the run was resumed."""
        if seat is None:
            slots = (built.slot, built.replaces)
            known = (s for s in self.seats if s.worker == built.worker and s.slot in slots)
            seat = next(known, None) or self._add(built.worker)
        seat.slot, seat.clean, seat.fresh = built.slot, built.clean, built.fresh
        seat.holds, seat.built_at = None if built.failure else built.revision, number

    def keep_only(self, workers: Sequence[str]) -> None:
        self.seats = [seat for seat in self.seats if seat.worker in workers]

    def assign(self, batch: Batch, workers: Sequence[str]) -> list[tuple[Probe, Seat]]:
        """A probe that finds no seat is left out; the search will ask for it again."""
        self.keep_only(workers)
        if batch.together:
            workers = [self._home_of(batch, workers)]
        seated: dict[Seat, Probe] = {}
        for probe in sorted(batch.probes, key=lambda p: not self._ready(p, workers)):
            allowed = [name for name in workers if name == probe.worker] or workers
            ready = [seat for seat in self._ready(probe, allowed) if seat not in seated]
            ready.sort(key=lambda seat: not seat.fresh)
            seat = ready[0] if ready else self._seat_to_build(probe, batch, allowed, seated)
            if seat is not None:
                seated[seat], seat.last_used = probe, next(self._clock)
            elif batch.probes.index(probe) == 0:
                return self.assign(Batch((probe,), batch.keep), workers)
        return [(probe, seat) for seat, probe in seated.items()]

    def _home_of(self, batch: Batch, workers: Sequence[str]) -> str:
        wanted = [probe.worker for probe in batch.probes if probe.worker in workers]
        warm = [seat.worker for probe in batch.probes for seat in self._ready(probe, workers)]
        return next(filter(None, [*wanted, *sorted(warm), *workers]))

    def _ready(self, probe: Probe, workers: Sequence[str]) -> list[Seat]:
        return [seat for seat in self.seats if seat.worker in workers and seat.is_ready_for(probe)]

    def _seat_to_build(
        self, probe: Probe, batch: Batch, workers: Sequence[str], seated: dict[Seat, Probe]
    ) -> Seat | None:
        if self._in_place and not probe.clean and not probe.revision.reverted:
            return None if self.seats[0] in seated else self.seats[0]
        load = Counter(seat.worker for seat in seated)
        warm = {seat.worker for seat in self.seats if seat.holds not in batch.keep}
        worker = min(workers, key=lambda name: (load[name], name not in warm))
        own = [seat for seat in self.seats if seat.worker == worker and seat.slot != IN_PLACE]
        free = [seat for seat in own if seat not in seated]
        # The same folder again lets ccache answer, which keys on paths.
        if same := [seat for seat in free if seat.holds == probe.revision]:
            return same[0]
        if spare := [seat for seat in free if seat.holds not in batch.keep]:
            return max(spare, key=lambda seat: seat.last_used)
        if len(own) < self._limit:
            return self._add(worker)
        return max(free, key=lambda seat: batch.keep.index(seat.holds), default=None)

    def _add(self, worker: str) -> Seat:
        self.seats.append(Seat(worker))
        return self.seats[-1]
