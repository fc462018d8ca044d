"""The product's own search on flaky tests, beside git-bayesect and git bisect with repeats."""

import math
import os
import random
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import git_bayesect
import harness
import numpy as np
from harness import Figure
from simulation import Graph, World, simulate

from gpusleuth.search.settings import DEFAULT_SLOTS

COMMITS = 1024
BUILD = 20
TRIALS = 300
REPEATS = 10
MOST_BAYESECT_RUNS = 5000
ALL_BUILDS = 100
STEADY, ALIKE = (0, 1), (0.3, 0.3)
FLAKY = [(0, 0.5), (0, 0.3), (0, 0.1), (0.05, 0.5)]
LINE = Graph.straight(COMMITS)


@dataclass(frozen=True)
class PlannedProbe:
    cost: float
    is_wrong: bool
    all_in: float = 0
    confidence: float | None = None


def ours_in(world: World, slots: int) -> PlannedProbe:
    simulated = simulate(world, slots=slots)
    conclusion = simulated.conclusion
    is_right = (
        world.culprit in simulated.named if world.culprit else conclusion.status == "no-culprit"
    )
    return PlannedProbe(
        BUILD * simulated.builds("search") + simulated.runs("search"),
        not is_right,
        BUILD * simulated.builds() + simulated.runs(),
        conclusion.confidence,
    )


def world_of(rates: tuple[float, float], seed: int) -> World:
    rng = random.Random(f"{rates} {seed}")
    return World(LINE, str(rng.randint(1, COMMITS)) if rates != ALIKE else None, rng, *rates)


def ours_keeping_all(rates: tuple[float, float], seed: int) -> PlannedProbe:
    return ours_in(world_of(rates, seed), ALL_BUILDS)


def ours(rates: tuple[float, float], seed: int) -> PlannedProbe:
    return ours_in(world_of(rates, seed), DEFAULT_SLOTS)


def ours_on_tangled(rates: tuple[float, float], seed: int) -> PlannedProbe:
    rng = random.Random(f"tangled {rates} {seed}")
    graph = Graph.tangled(rng, COMMITS)
    start = rng.randrange(1, COMMITS - 100)
    broken = frozenset(map(str, range(start, start + rng.randrange(100))))
    culprit = str(rng.randint(1, int(graph.tip)))
    return ours_in(World(graph, culprit, rng, *rates, unbuildable=broken), DEFAULT_SLOTS)


def fails(world: World, commit: int) -> bool:
    return world.outcome(str(commit), True, None).failed


def bayesect(rates: tuple[float, float], seed: int) -> PlannedProbe:
    """Its index 0 is the newest commit. Every build is kept."""
    world, built = world_of(rates, seed), set()
    bisector = git_bayesect.Bisector([1.0] * (COMMITS + 1))
    with np.errstate(all="ignore"):
        while bisector.distribution.max() < 0.99:
            if bisector.num_total_observations == MOST_BAYESECT_RUNS:
                return PlannedProbe(math.inf, False)
            index = bisector.select()
            built.add(index)
            bisector.record(index, fails(world, COMMITS - index))
    blamed = str(COMMITS - int(bisector.distribution.argmax()))
    return PlannedProbe(
        BUILD * len(built) + bisector.num_total_observations, blamed != world.culprit
    )


def git(rates: tuple[float, float], seed: int, repeats: int = 1) -> PlannedProbe:
    world, good, bad, cost = world_of(rates, seed), 0, COMMITS, 0
    while bad - good > 1:
        middle = (good + bad) // 2
        first_failure = next((n for n in range(1, repeats + 1) if fails(world, middle)), None)
        cost += BUILD + (first_failure or repeats)
        good, bad = (good, middle) if first_failure else (middle, bad)
    return PlannedProbe(cost, str(bad) != world.culprit)


def git_with_repeats(rates: tuple[float, float], seed: int) -> PlannedProbe:
    return git(rates, seed, REPEATS)


def floor(before: float, after: float) -> float:
    """Ten builds, and ten bits at the capacity of the channel."""

    def entropy(p: float) -> float:
        return -sum(x * math.log2(x) for x in (p, 1 - p) if x)

    shares = (n / 1000 for n in range(1, 1000))
    capacity = max(
        entropy(s * after + (1 - s) * before) - s * entropy(after) - (1 - s) * entropy(before)
        for s in shares
    )
    return 10 * BUILD + 10 / capacity


def mean_cost(planned: list[PlannedProbe], field: str = "cost") -> float:
    return statistics.fmean(getattr(t, field) for t in planned if t.cost < math.inf)


def wrong(planned: list[PlannedProbe]) -> float:
    return statistics.fmean(trial.is_wrong for trial in planned)


def cell(planned: list[PlannedProbe], field: str = "cost") -> str:
    endless = sum(trial.cost == math.inf for trial in planned)
    if 2 * endless > len(planned):
        return f"no end in {endless} of {len(planned)}"
    return f"{mean_cost(planned, field):,.0f} ({wrong(planned):.1%})"


def calibration(planned: list[PlannedProbe]) -> str:
    rows = []
    for low, high in ((0, 0.99), (0.99, 0.999), (0.999, 0.9999), (0.9999, 1.1)):
        if band := [t for t in planned if t.confidence is not None and low <= t.confidence < high]:
            promised = sum(1 - (trial.confidence or 0) for trial in band)
            label = f"{low:.2%} and up" if low else f"under {high:.0%}"
            rows.append([label, f"{len(band):,}", f"{promised:.1f}", sum(t.is_wrong for t in band)])
    return harness.table(["Stated confidence", "Answers", "Wrong, as promised", "Wrong"], rows)


def section(scratch: Path) -> str:
    scenarios = [STEADY, *FLAKY, ALIKE]
    results: dict[object, dict[tuple[float, float], list[PlannedProbe]]] = {}
    with ProcessPoolExecutor() as pool:
        for method in (ours_keeping_all, ours, ours_on_tangled, bayesect, git, git_with_repeats):
            results[method] = {}
            for rates in scenarios[:-1] if method is ours_on_tangled else scenarios:
                seeds = range(10 if (method, rates) == (bayesect, ALIKE) else TRIALS)
                planned = pool.map(method, [rates] * len(seeds), seeds, chunksize=5)
                results[method][rates] = list(planned)

    def geometric(method: object, field: str = "cost") -> float:
        return statistics.geometric_mean(mean_cost(results[method][r], field) for r in FLAKY)

    def row(label: str, method: object, field: str = "cost") -> list[str]:
        found = results[method]
        return [label, *(cell(found[r], field) if r in found else "" for r in scenarios)]

    def ratio(what: str, ours: float, theirs: float, peer: str, target: float) -> Figure:
        measured = f"{ours:,.0f}: {ours / theirs:.2f}x"
        return Figure(
            what, measured, f"{peer} {theirs:,.0f}", f"{target}x", ours / theirs <= target
        )

    groups = [t for method in (ours, ours_on_tangled) for t in results[method].values()]
    everything = [trial for group in groups for trial in group]
    peer, least = geometric(bayesect), statistics.geometric_mean(floor(*r) for r in FLAKY)
    steady, gits = mean_cost(results[ours][STEADY]), mean_cost(results[git][STEADY])
    overall, worst = wrong(everything), max(map(wrong, groups))
    figures = [
        ratio("Flaky, all builds kept", geometric(ours_keeping_all), peer, "git-bayesect", 0.35),
        ratio(
            f"Flaky, the default {DEFAULT_SLOTS} slots", geometric(ours), peer, "git-bayesect", 0.35
        ),
        ratio("Flaky, all in", geometric(ours, "all_in"), peer, "git-bayesect", 0.45),
        ratio("Flaky, all builds kept", geometric(ours_keeping_all), least, "the floor", 1.25),
        ratio("Steady", steady, gits, "git bisect", 1.15),
        Figure(f"Wrong, of {len(everything):,} runs", f"{overall:.2%}", "", "1%", overall <= 0.01),
        Figure("Wrong, in the worst scenario", f"{worst:.2%}", "", "2%", worst <= 0.02),
    ]
    costs = [
        row("gpusleuth, all builds kept", ours_keeping_all),
        row(f"gpusleuth, {DEFAULT_SLOTS} slots", ours),
        row("gpusleuth, all in", ours, "all_in"),
        row("gpusleuth, all in, merges and an unbuildable stretch", ours_on_tangled, "all_in"),
        row("git-bayesect 1.2 at 99%", bayesect),
        row("git bisect", git),
        row(f"git bisect, {REPEATS} repeats", git_with_repeats),
        ["The floor", *(f"{floor(*rates):,.0f}" for rates in scenarios[:-1]), ""],
    ]
    return f"""## bisect: flaky tests

Seeded simulation of the product's own search at the default confidence: {COMMITS:,} commits,
{TRIALS} trials a cell. Cost is test runs plus {BUILD} for each build. It leaves out the end
checks and the proof, except "all in"; the search does learn from the end
checks' runs. "Flaky" is the geometric mean of the four flaky scenarios. The floor is ten builds
and ten bits at the channel's capacity, with the rates known and no margin of confidence.

{harness.figures(figures)}

Mean cost, and in brackets the share of wrong answers, by the failure rate before and after the
culprit. For gpusleuth a missed culprit counts as wrong too. git-bayesect keeps every build, and is
stopped after {MOST_BAYESECT_RUNS:,} runs; with no culprit it gets 10 trials.

{harness.table(["Method", *(f"{before} to {after}" for before, after in scenarios)], costs)}

Calibration, over the runs with the default slots:

{calibration(everything)}"""


if __name__ == "__main__":
    harness.main(section)
