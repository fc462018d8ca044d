"""Drive the product's own search over a made-up history, with no git and no processes.

The property tests and the benchmarks share this.
"""

import random
from collections import Counter
from dataclasses import dataclass

from gpusleuth.bisect.running.slots import SlotChooser
from gpusleuth.execute.pool import THIS_MACHINE
from gpusleuth.search.actions import Batch, Conclusion
from gpusleuth.search.entries import Built, Ran
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.search import Search
from gpusleuth.search.space import Undoing
from gpusleuth.spaces.commits.lines import CommitLines
from gpusleuth.spaces.settings import Settings
from gpusleuth.testlog.outcome import Outcome
from gpusleuth.workspace.recipe import Recipe, Stage, Test

PASS = Outcome(0, 1.0)
FAIL = Outcome(1, 1.0, lines=("error: wrong sum",))
BROKEN = Outcome(2, 1.0, lines=("error: expected ';'",))


class Graph:
    """Commits are "0", "1" and so on, each after its parents."""

    def __init__(self, parents):
        self.parents_of = parents
        self.tip = str(len(parents) - 1)

    @classmethod
    def straight(cls, commits):
        return cls({str(n): [str(n - 1)] if n else [] for n in range(commits + 1)})

    @classmethod
    def tangled(cls, rng, commits):
        """Branches fork from anywhere, merge into each other, and all end up in the last."""
        parents, tips = {"0": []}, ["0"]
        while len(parents) <= commits or len(tips) > 1:
            sha, roll = str(len(parents)), rng.random()
            target = 0 if rng.random() < 0.4 else rng.randrange(len(tips))
            other = rng.randrange(len(tips))
            if len(parents) > commits:
                target, other, roll = 0, len(tips) - 1, 0
            if roll < 0.06 and other and tips[other] != tips[target]:
                parents[sha] = [tips[target], tips[other]]
                tips[target] = sha
                del tips[other]
            elif roll > 0.94:
                parents[sha] = [tips[target]]
                tips.append(sha)
            else:
                parents[sha] = [tips[target]]
                tips[target] = sha
        return cls(parents)

    def ancestors(self, *commits):
        seen, stack = set(), list(commits)
        while stack:
            if (commit := stack.pop()) not in seen:
                seen.add(commit)
                stack += self.parents_of[commit]
        return seen

    def descendants(self, commit):
        found = {commit}
        for sha, parents in self.parents_of.items():
            if not found.isdisjoint(parents):
                found.add(sha)
        return found

    def graph(self, tip, excluded):
        inside = self.ancestors(tip.inner_id) - self.ancestors(excluded)
        return {sha: self.parents_of[sha] for sha in sorted(inside, key=int, reverse=True)}

    def parents(self, point):
        return self.parents_of[point.inner_id]

    def is_cut_off(self, point):
        return False

    def undoing(self, end, revert):
        return Undoing(changes_something=True)

    def commits_in(self, span):
        excluded = [point.id for point in (span.after, span.beside) if point]
        return sorted(self.ancestors(span.up_to.id) - self.ancestors(*excluded), key=int)

    def bumps(self, previous, point):
        return []

    def imports_subtree(self, previous, merge):
        return False

    def touching(self, chain, paths):
        return set(chain)


@dataclass
class World:
    """A run costs 1. `culprit` None means that no commit changes the failure rate."""

    graph: Graph
    culprit: str | None
    rng: random.Random
    before: float = 0.0
    after: float = 1.0
    unbuildable: frozenset = frozenset()
    build_cost: float = 20.0
    #: On this worker the test fails whatever the commit.
    broken_worker: str | None = None

    def __post_init__(self):
        self.affected = self.graph.descendants(self.culprit) if self.culprit else set()

    def outcome(self, sha, clean, seed):
        rate = self.after if sha in self.affected else self.before
        return FAIL if self.rng.random() < rate else PASS

    def outcome_at(self, point, clean, seed):
        """Without the culprit, a commit behaves like the first."""
        is_mended = any(
            revert.culprit in self.affected and revert.before not in self.affected
            for revert in point.reverted
        )
        return self.outcome("0" if is_mended else point.inner_id, clean, seed)

    def note_build(self, point):
        pass


@dataclass
class Simulated:
    conclusion: Conclusion
    named: set
    state: SearchState
    build_rounds: int

    def builds(self, *purposes):
        return self._count(Built, purposes)

    def runs(self, *purposes):
        return self._count(Ran, purposes)

    def _count(self, kind, purposes):
        entries = [entry for entry in self.state.entries if isinstance(entry, kind)]
        return sum(not purposes or entry.purpose in purposes for entry in entries)


def simulate(
    world, *, width=1, goal="test", command="test", decide=Search.decide, space=None, **options
):
    recipe = Recipe(stages=(Stage("build", build="build"),), test=Test(command))
    settings = Settings("", "", "", goal, recipe, jobs=width, **options)
    if space is None:
        ends = Point("0"), Point(world.graph.tip)
        space = CommitLines(world.graph, *ends, paths=(), first_parent=False)
    state = SearchState(settings.for_search(space), space)
    chooser = SlotChooser(state.settings, width)
    workers = [f"worker-{n}" for n in range(width)] if settings.scheduler else [THIS_MACHINE]
    search, build_rounds = Search(state, width), 0
    for _ in range(20_000):
        action = decide(search, chooser.built(since=state.oldest_usable_build))
        if isinstance(action, Conclusion):
            return Simulated(action, _named(action), state, build_rounds)
        if not isinstance(action, Batch):
            state.apply(action)
            continue
        assigned = chooser.assign(action, workers)
        building = Counter(use.worker for probe, use in assigned if not use.is_ready_for(probe))
        # A remote worker takes one task at a time.
        build_rounds += max(building.values(), default=0) if settings.scheduler else bool(building)
        for probe, use in assigned:
            _probe(world, state, chooser, probe, use)
    raise AssertionError("the search does not end")


def _probe(world, state, chooser, probe, use):
    point, purpose = probe.point, probe.purpose
    if not use.is_ready_for(probe):
        failure = BROKEN if point.inner_id in world.unbuildable else None
        clean = probe.clean or use.slot is None
        slot = use.slot or str(len(chooser.uses))
        cost = world.build_cost
        built = Built(point, purpose, use.worker, slot, clean, cost, failure, fresh=probe.fresh)
        chooser.note(len(state.entries), built, use)
        state.apply(built)
        world.note_build(point)
    for _ in range(probe.runs if use.holds else 0):
        seed = probe.seed or (world.rng.randrange(1, 10**5) if state.settings.has_seed else None)
        is_broken = use.worker == world.broken_worker
        outcome = FAIL if is_broken else world.outcome_at(point, use.clean, seed)
        ran = Ran(point, purpose, use.worker, use.clean, outcome, seed)
        state.apply(ran)
        if state.ends_batch(probe, ran):
            break


def _named(conclusion):
    if (answer := conclusion.answer) is None:
        return set()
    return {point.id for point in answer.candidates or [answer.new]}
