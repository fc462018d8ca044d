"""The proof, in simulated worlds where a verdict is not always about the commit."""

import random
from dataclasses import dataclass

import pytest
from simulation import FAIL, PASS, Graph, World, simulate

from gpusleuth.search.entries import Built, Ran
from gpusleuth.search.points import Point, Removal
from gpusleuth.search.space import Undoing
from gpusleuth.testlog.outcome import Outcome

LINE = Graph.straight(100)
OTHER_FAILURE = Outcome(1, 1.0, lines=("error: the device is busy",))


def world_of(kind, seed, **facts):
    rng = random.Random(seed)
    return kind(LINE, str(rng.randint(1, 100)), rng, **facts)


def test_the_proof_is_culprit_parent_culprit_and_revert_on_new_builds():
    entries = simulate(World(LINE, "40", random.Random(0))).state.entries
    runs = [e for e in entries if isinstance(e, Ran) and e.purpose in ("confirm", "revert")]
    assert [ran.point.inner_id for ran in runs if ran.outcome.failed] == ["40", "40"]
    assert (runs[0].point.inner_id, runs[1].point.inner_id, runs[-1].point.inner_id) == (
        "40",
        "39",
        "100",
    )
    builds = [e for e in entries if isinstance(e, Built) and e.fresh]
    assert [built.point.inner_id for built in builds] == ["40", "39", "100"]


@dataclass
class SpellWorld(World):
    """Every run fails while the count of runs is in `spell`."""

    spell: range = range(0)
    failure: Outcome = FAIL
    clock: int = 0

    def outcome(self, sha, clean, seed):
        self.clock += 1
        return self.failure if self.clock in self.spell else super().outcome(sha, clean, seed)


@pytest.mark.parametrize("failure", [FAIL, OTHER_FAILURE])
@pytest.mark.parametrize("after", [1.0, 0.5])
def test_a_bad_spell_at_any_moment_gets_no_innocent_commit_blamed(failure, after):
    found = 0
    for start in range(3, 28):
        spell = range(start, start + (1, 2, 5, 12)[start % 4])
        world = world_of(SpellWorld, start, spell=spell, failure=failure, after=after, build_cost=1)
        simulated = simulate(world)
        if simulated.conclusion.status != "machine-unhealthy":
            assert world.culprit in simulated.named, start
        found += simulated.named == {world.culprit}
    assert found >= 23


@pytest.mark.parametrize("after", [1.0, 0.5])
def test_a_machine_that_stays_broken_stops_the_run(after):
    for start in range(3, 14):
        world = world_of(SpellWorld, start, spell=range(start, 10**6), after=after)
        assert simulate(world).conclusion.status == "machine-unhealthy", start


class SharedInstallWorld(World):
    """Every test runs what was built last."""

    def note_build(self, point):
        self.installed = point

    def outcome_at(self, point, clean, seed):
        return super().outcome_at(self.installed, clean, seed)


@pytest.mark.parametrize(("after", "width"), [(1.0, 1), (1.0, 4), (0.4, 1)])
def test_builds_that_install_into_one_place_are_tested_one_at_a_time(after, width):
    for seed in range(12):
        world = world_of(SharedInstallWorld, seed, after=after)
        assert simulate(world, width=width).named == {world.culprit}, seed


@dataclass
class DriftingMachineWorld(World):
    drift: object = None
    clock: int = 0

    def outcome(self, sha, clean, seed):
        self.clock += 1
        level = 110 if sha in self.affected else 100
        return Outcome(0, 1.0, metric=level + self.drift(self.clock) + self.rng.gauss(0, 0.5))


@pytest.mark.parametrize("moment", [5, 15, 30, 45])
@pytest.mark.parametrize("change", [30, -30, 6])
def test_a_machine_that_changes_speed_does_not_hide_a_slowdown(moment, change):
    world = world_of(DriftingMachineWorld, moment, drift=lambda now: change * (now > moment))
    assert simulate(world, goal="metric").named == {world.culprit}


def test_a_machine_that_keeps_slowing_down_does_not_hide_a_slowdown():
    for seed in range(5):
        world = world_of(DriftingMachineWorld, seed, drift=lambda now: 0.3 * now)
        assert simulate(world, goal="metric").named == {world.culprit}


def test_a_slowdown_is_found_though_builds_install_into_one_place():
    class Both(SharedInstallWorld, DriftingMachineWorld):
        pass

    world = world_of(Both, 0, drift=lambda now: 0)
    assert simulate(world, goal="metric").named == {world.culprit}


@dataclass
class TwoFaultWorld(World):
    """The first fault lasts from `first` until a commit elsewhere works around it."""

    first: int = 0
    worked_around: int = 1000

    def outcome_at(self, point, clean, seed):
        reverted = {int(revert.culprit) for revert in point.reverted}
        has = {n for n in (self.first, int(self.culprit)) if n <= int(point.inner_id)} - reverted
        if int(point.inner_id) >= self.worked_around:
            has.discard(self.first)
        return FAIL if has and self.rng.random() < self.after else PASS


@pytest.mark.parametrize("after", [1.0, 0.5])
def test_two_culprits_are_both_named(after):
    for first in range(5, 70, 13):
        world = TwoFaultWorld(LINE, "80", random.Random(first), after=after, first=first)
        conclusion = simulate(world).conclusion
        named = [one.new.inner_id for one in (conclusion.answer, *conclusion.other_culprits)]
        assert named == [str(first), "80"]


@pytest.mark.parametrize("after", [1.0, 0.5])
def test_a_fault_that_was_worked_around_is_not_named(after):
    for first in range(5, 50, 11):
        rng = random.Random(first)
        world = TwoFaultWorld(LINE, "80", rng, after=after, first=first, worked_around=70)
        simulated = simulate(world)
        assert (simulated.named, simulated.conclusion.other_culprits) == ({"80"}, ())


def test_a_culprit_behind_untestable_commits_does_not_leave_a_fixed_one_blamed():
    hidden = frozenset(map(str, range(78, 84)))
    rng = random.Random(0)
    world = TwoFaultWorld(LINE, "80", rng, unbuildable=hidden, first=20, worked_around=70)
    assert simulate(world).named == {*hidden, "84"}


class Rewritten(Graph):
    """Commit 60 rewrites the faulty line of commit 40, so that 40 reverts only in part."""

    def undoing(self, end, revert):
        if revert.culprit != "40":
            return super().undoing(end, revert)
        partly = Point("40", reverted=(Removal("40", "39", leaving=("kernel.c",)),))
        return Undoing(True, conflicts=["kernel.c"], partial_reverts=[partly])


@dataclass
class LuckyWorld(World):
    lucky_passes: int = 8

    def outcome_at(self, point, clean, seed):
        reverted = {removal.culprit for removal in point.reverted}
        if any(removal.leaving for removal in point.reverted):
            self.lucky_passes -= 1
            return PASS if self.lucky_passes >= 0 else FAIL
        if "40" in reverted and (int(point.id) < 60 or "60" in reverted):
            return PASS
        return self.outcome(point.id, clean, seed)


def test_a_lucky_streak_does_not_blame_the_commit_that_rewrote_the_culprits_line():
    for seed in range(3):
        world = LuckyWorld(Rewritten.straight(100), "40", random.Random(seed), after=0.6)
        conclusion = simulate(world).conclusion
        assert (conclusion.answer.new.id, conclusion.other_culprits) == ("40", ())
