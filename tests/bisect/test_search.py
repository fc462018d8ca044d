"""The product's own search, simulated over made-up histories."""

import random

import pytest
from simulation import FAIL, PASS, Graph, World, simulate

from gpusleuth.bisect.summary.steps import steps_of
from gpusleuth.search.entries import RestartedClean, SeedDropped
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.testlog.outcome import Outcome

LONG = Graph.straight(1024)


def world_of(seed, graph=LONG, kind=World, **facts):
    rng = random.Random(seed)
    return kind(graph, str(rng.randint(1, int(graph.tip))), rng, **facts)


@pytest.mark.parametrize("width", [1, 3])
def test_the_answer_is_the_culprit_or_a_set_that_holds_it(width):
    named_exactly = 0
    for seed in range(120):
        rng = random.Random(seed)
        graph = Graph.tangled(rng, rng.randint(2, 150))
        inner = range(1, int(graph.tip))
        start = rng.choice(inner)
        broken = {n for n in inner if rng.random() < seed % 3 * 0.1}
        broken |= set(inner[start : start + rng.randrange(40)])
        world = world_of(seed, graph, unbuildable=frozenset(map(str, broken)))
        simulated = simulate(world, width=width)
        assert world.culprit in simulated.named, seed
        assert (simulated.conclusion.status == "found") == (len(simulated.named) == 1), seed
        named_exactly += len(simulated.named) == 1
    assert named_exactly > 70


def test_without_untestable_commits_every_culprit_of_a_tangled_history_is_named():
    graph = Graph.tangled(random.Random(5), 120)
    for culprit in list(graph.parents_of)[1:]:
        assert simulate(World(graph, culprit, random.Random(0))).named == {culprit}


def test_a_steady_failure_takes_few_builds():
    for seed in range(30):
        world = world_of(seed)
        simulated = simulate(world)
        assert simulated.named == {world.culprit}
        assert simulated.builds() <= 16
        assert simulated.conclusion.confidence >= 0.99


def test_a_long_unbuildable_stretch_is_stepped_away_from_and_its_edges_are_exact():
    graph, stretch = Graph.straight(300), range(100, 210)
    for culprit in range(1, 301, 7):
        world = World(graph, str(culprit), random.Random(0), unbuildable=set(map(str, stretch)))
        simulated = simulate(world)
        hidden = {str(n) for n in range(100, 211)}
        assert simulated.named == (hidden if str(culprit) in hidden else {str(culprit)})
        assert simulated.builds() <= 24


@pytest.mark.parametrize("culprit", ["3", "4", "5"])
@pytest.mark.parametrize("unbuildable", [{"2"}, {"2", "6"}, {"2", "6", "7"}])
def test_a_branch_that_joins_among_unbuildable_commits_is_searched(culprit, unbuildable):
    chain = {str(n): [str(n - 1)] for n in range(1, 10)}
    graph = Graph({"0": [], **chain, "3": ["1"], "6": ["2", "5"]})
    world = World(graph, culprit, random.Random(0), unbuildable=unbuildable)
    simulated = simulate(world)
    assert simulated.named == {culprit}
    assert [merge.id for merge in simulated.conclusion.answer.via] == ["6"]
    hidden = simulate(World(graph, "2", random.Random(0), unbuildable=unbuildable))
    assert (hidden.conclusion.status, "2" in hidden.named) == ("ambiguous", True)


def test_a_branch_that_joins_in_the_middle_of_a_long_unbuildable_stretch_is_searched():
    chain = {str(n): [str(n - 1)] for n in range(1, 80)}
    graph = Graph({"0": [], **chain, "20": ["1"], "23": ["19", "22"]})
    unbuildable = {str(n) for n in (*range(2, 20), *range(23, 70))}
    assert simulate(World(graph, "21", random.Random(0), unbuildable=unbuildable)).named == {"21"}


def test_a_branch_that_joins_an_unbuildable_branch_is_searched():
    chain = {str(n): [str(n - 1)] for n in range(1, 11)}
    graph = Graph({"0": [], **chain, "5": ["1"], "6": ["5", "4"], "8": ["1", "7"]})
    world = World(graph, "3", random.Random(0), unbuildable={"5", "6", "7", "8"})
    simulated = simulate(world)
    assert simulated.named == {"3"}
    assert [merge.id for merge in simulated.conclusion.answer.via] == ["8", "6"]


@pytest.mark.parametrize(("before", "after"), [(0, 0.5), (0, 0.1), (0.05, 0.5), (0.3, 0.9)])
def test_flaky_regressions_are_found_with_no_known_rates(before, after):
    for seed in range(8):
        world = world_of(seed, Graph.straight(200), before=before, after=after)
        assert simulate(world).named == {world.culprit}


def test_a_culprit_is_named_only_at_the_confidence_asked_for():
    for seed in range(100):
        world = world_of(seed, Graph.straight(8), before=0.05, after=0.6, build_cost=1)
        assert simulate(world).conclusion.confidence >= 0.99, seed
    steady = simulate(world_of(23, Graph.straight(100)), confidence=0.9999)
    assert steady.conclusion.confidence >= 0.9999


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.6])
def test_ends_that_fail_alike_have_no_culprit(rate):
    for seed in range(6):
        simulated = simulate(World(LONG, None, random.Random(seed), rate, rate))
        assert simulated.conclusion.status == "no-culprit"
        assert simulated.runs() < 4000


def test_dear_builds_are_traded_for_more_runs():
    def builds(cost):
        worlds = (world_of(seed, after=0.3, build_cost=cost) for seed in range(6))
        return sum(simulate(world).builds() for world in worlds)

    assert builds(200) < 0.8 * builds(0.5)


@pytest.mark.parametrize("scheduler", [None, "tcp://scheduler"])
def test_four_workers_need_half_the_rounds_of_building(scheduler):
    for seed in range(10):
        assert simulate(world_of(seed), width=4, scheduler=scheduler).build_rounds <= 8


@pytest.mark.parametrize("broken", ["worker-1", "worker-2", "worker-3"])
def test_a_worker_on_which_the_test_always_fails_gets_no_commit_blamed(broken):
    for seed in range(4):
        world = world_of(seed, Graph.straight(200), broken_worker=broken)
        assert world.culprit in simulate(world, width=4, scheduler="tcp://scheduler").named


class RelandedWorld(World):
    """Commit 200 brought the same failure, and 500 took it away again."""

    def outcome(self, sha, clean, seed):
        return FAIL if 200 <= int(sha) < 500 else super().outcome(sha, clean, seed)


def test_parallel_probes_that_see_a_failure_come_and_go_find_its_last_coming():
    simulated = simulate(RelandedWorld(LONG, "900", random.Random(0)), width=4)
    assert simulated.named == {"900"}
    assert simulated.runs() < 200


class StaleWorld(World):
    def outcome(self, sha, clean, seed):
        return super().outcome(sha, clean, seed) if clean else FAIL


@pytest.mark.parametrize("after", [1.0, 0.4])
def test_builds_that_lie_are_caught_by_the_clean_confirmation(after):
    world = StaleWorld(LONG, "700", random.Random(1), after=after)
    simulated = simulate(world)
    assert simulated.named == {"700"}
    assert any(isinstance(entry, RestartedClean) for entry in simulated.state.entries)


class SeededWorld(World):
    """From commit 800 on, a seed draws other problems, which is no fault."""

    def outcome(self, sha, clean, seed):
        draw = random.Random(seed + (int(sha) >= 800) * 10**6).random()
        return FAIL if sha in self.affected and draw < 0.3 else PASS


def test_a_commit_that_only_changes_what_a_seed_draws_is_not_blamed():
    unpinned = 0
    for seed in range(8):
        simulated = simulate(SeededWorld(LONG, "300", random.Random(seed)), command="t {seed}")
        assert simulated.named == {"300"}
        unpinned += any(isinstance(entry, SeedDropped) for entry in simulated.state.entries)
    assert unpinned


def test_no_seed_is_pinned_where_the_seed_does_not_matter():
    world = world_of(3, after=0.4)
    simulated = simulate(world, command="test {seed}")
    assert (simulated.named, simulated.state.criterion.seed) == ({world.culprit}, None)


class TimedWorld(World):
    def level(self, sha):
        return self.after if sha in self.affected else self.before

    def outcome(self, sha, clean, seed):
        outlier = 3 if self.rng.random() < 0.05 else 1
        return Outcome(0, 1.0, metric=self.level(sha) * self.rng.gauss(1, 0.04) * outlier)


@pytest.mark.parametrize("after", [110, 90])
def test_a_shift_in_a_noisy_metric_is_found_in_either_direction(after):
    for seed in range(6):
        world = world_of(seed, kind=TimedWorld, before=100, after=after)
        assert simulate(world, goal="metric").named == {world.culprit}


def test_a_step_that_was_stopped_after_its_warm_up_is_still_listed(tmp_path):
    whole = simulate(world_of(0, kind=TimedWorld, before=100, after=110), goal="metric").state
    last = min(number for number in whole.warm_ups if whole.entries[number].purpose == "search")
    stopped = SearchState(whole.settings, whole.space, whole.entries[: last + 1])
    step = steps_of(stopped, tmp_path)[-1]
    assert (step.sha, step.runs) == (whole.entries[last].point.id, 1)
    assert "warm-up" in step.reason


def test_a_metric_that_does_not_shift_has_no_culprit():
    for seed in range(4):
        world = world_of(seed, kind=TimedWorld, before=100, after=100)
        assert simulate(world, goal="metric").conclusion.status == "no-culprit"


def test_a_steady_drift_is_blamed_on_no_single_commit():
    class DriftingWorld(TimedWorld):
        def level(self, sha):
            return 100 + int(sha)

    for seed in range(3):
        world = DriftingWorld(Graph.straight(64), None, random.Random(seed))
        assert simulate(world, goal="metric").conclusion.status == "ambiguous"
