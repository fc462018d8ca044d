"""Choose a slot for each probe, so that valuable builds are kept and few slots are made."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gpusleuth.execute.pool import THIS_MACHINE
from gpusleuth.execute.probe import IN_PLACE
from gpusleuth.search.actions import Batch, Probe
from gpusleuth.search.entries import Built
from gpusleuth.search.points import Point
from gpusleuth.search.settings import SearchSettings


@dataclass(eq=False)
class SlotUse:
    """A slot as this run knows it. It has no name until its first build chooses a folder."""

    worker: str
    slot: str | None = None
    holds: Point | None = None
    clean: bool = False
    fresh: bool = False
    #: The number of its build in the record.
    built_at: int = 0
    last_used: int = 0

    def is_ready_for(self, probe: Probe) -> bool:
        is_good_enough = (self.clean or not probe.clean) and (self.fresh or not probe.fresh)
        is_recent = self.built_at >= probe.built_since
        return self.holds == probe.point and is_good_enough and is_recent


class SlotChooser:
    def __init__(self, settings: SearchSettings, width: int = 1) -> None:
        self._in_place = settings.in_place
        self._limit = settings.slots if settings.is_remote else max(settings.slots, width + 1)
        self._clock = itertools.count(1)
        self.uses = [SlotUse(THIS_MACHINE, IN_PLACE)] if settings.in_place else []

    def built(self, *, since: int) -> list[Point]:
        return [use.holds for use in self.uses if use.holds and use.built_at >= since]

    def note(self, number: int, built: Built, use: SlotUse | None = None) -> None:
        """Without a seat, this is a build from before the run was resumed."""
        if use is None:
            slots = (built.slot, built.replaces)
            known = (s for s in self.uses if s.worker == built.worker and s.slot in slots)
            use = next(known, None) or self._add(built.worker)
        use.slot, use.clean, use.fresh = built.slot, built.clean, built.fresh
        use.holds, use.built_at = None if built.failure else built.point, number

    def keep_only(self, workers: Sequence[str]) -> None:
        self.uses = [use for use in self.uses if use.worker in workers]

    def assign(self, batch: Batch, workers: Sequence[str]) -> list[tuple[Probe, SlotUse]]:
        """A probe that finds no seat is left out; the search will ask for it again."""
        self.keep_only(workers)
        if batch.together:
            workers = [self._home_of(batch, workers)]
        assigned: dict[SlotUse, Probe] = {}
        for probe in sorted(batch.probes, key=lambda p: not self._ready(p, workers)):
            allowed = [name for name in workers if name == probe.worker] or workers
            ready = [use for use in self._ready(probe, allowed) if use not in assigned]
            ready.sort(key=lambda use: not use.fresh)
            use = ready[0] if ready else self._slot_to_build(probe, batch, allowed, assigned)
            if use is not None:
                assigned[use], use.last_used = probe, next(self._clock)
            elif batch.probes.index(probe) == 0:
                return self.assign(Batch((probe,), batch.keep), workers)
        return [(probe, use) for use, probe in assigned.items()]

    def _home_of(self, batch: Batch, workers: Sequence[str]) -> str:
        wanted = [probe.worker for probe in batch.probes if probe.worker in workers]
        warm = [use.worker for probe in batch.probes for use in self._ready(probe, workers)]
        return next(filter(None, [*wanted, *sorted(warm), *workers]))

    def _ready(self, probe: Probe, workers: Sequence[str]) -> list[SlotUse]:
        return [use for use in self.uses if use.worker in workers and use.is_ready_for(probe)]

    def _slot_to_build(
        self, probe: Probe, batch: Batch, workers: Sequence[str], assigned: dict[SlotUse, Probe]
    ) -> SlotUse | None:
        if self._in_place and not probe.clean and not probe.point.reverted:
            return None if self.uses[0] in assigned else self.uses[0]
        load = Counter(use.worker for use in assigned)
        warm = {use.worker for use in self.uses if use.holds not in batch.keep}
        worker = min(workers, key=lambda name: (load[name], name not in warm))
        own = [use for use in self.uses if use.worker == worker and use.slot != IN_PLACE]
        free = [use for use in own if use not in assigned]
        # The same folder again lets ccache answer, which keys on paths.
        if same := [use for use in free if use.holds == probe.point]:
            return same[0]
        if spare := [use for use in free if use.holds not in batch.keep]:
            return max(spare, key=lambda use: use.last_used)
        if len(own) < self._limit:
            return self._add(worker)
        return max(free, key=lambda use: batch.keep.index(use.holds), default=None)

    def _add(self, worker: str) -> SlotUse:
        self.uses.append(SlotUse(worker))
        return self.uses[-1]
