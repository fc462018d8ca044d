"""The product's own search on flaky tests, beside git-bayesect and git bisect with repeats."""

import functools
import math
import os
import random
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import git_bayesect
import harness
import numpy as np
from harness import Figure
from simulation import Graph, World, simulate

from gpusleuth.search.bayes import priors

COMMITS = 1024
BUILD = 20
TRIALS = 100
#: The settings tried for each peer: git-bayesect's runs a step, and git's most runs a step.
BAYESECT_RUNS = (1, 5, 10, 20, 40)
GIT_REPEATS = (1, 5, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
MOST_BAYESECT_RUNS = 5000
MOST_WRONG = 0.01
STEADY, ALIKE = (0, 1), (0.33, 0.33)
#: None of these rates is on the grid of the search's prior.
FLAKY = [(0, 0.55), (0, 0.27), (0, 0.12), (0.04, 0.45)]
LINE = Graph.straight(COMMITS)

Rates = tuple[float, float]


@dataclass(frozen=True)
class Trial:
    cost: float
    is_wrong: bool
    #: Without the ends and the proof.
    search_cost: float = 0
    confidence: float | None = None


def ours_in(world: World) -> Trial:
    simulated = simulate(world)
    conclusion = simulated.conclusion
    is_right = (
        world.culprit in simulated.named if world.culprit else conclusion.status == "no-culprit"
    )
    return Trial(
        BUILD * simulated.builds() + simulated.runs(),
        not is_right,
        BUILD * simulated.builds("search") + simulated.runs("search"),
        conclusion.confidence,
    )


def world_of(rates: Rates, seed: int) -> World:
    rng = random.Random(f"{rates} {seed}")
    return World(LINE, str(rng.randint(1, COMMITS)) if rates != ALIKE else None, rng, *rates)


def ours(rates: Rates, seed: int) -> Trial:
    return ours_in(world_of(rates, seed))


def ours_told_the_rates(rates: Rates, seed: int) -> Trial:
    """No option does this. It shows how much of the cost goes to learning the rates."""
    with mock.patch.object(priors, "_plausible_shifts", lambda: {rates: 1.0}):
        priors.rate_model.cache_clear()
        trial = ours(rates, seed)
    priors.rate_model.cache_clear()
    return trial


def ours_on_tangled(rates: Rates, seed: int) -> Trial:
    rng = random.Random(f"tangled {rates} {seed}")
    graph = Graph.tangled(rng, COMMITS)
    start = rng.randrange(1, COMMITS - 100)
    broken = frozenset(map(str, range(start, start + rng.randrange(100))))
    culprit = str(rng.randint(1, int(graph.tip)))
    return ours_in(World(graph, culprit, rng, *rates, unbuildable=broken))


def fails(world: World, commit: int) -> bool:
    return world.outcome(str(commit), True, None).failed


def bayesect(runs: int, rates: Rates, seed: int) -> Trial:
    """Its index 0 is the newest commit. Every build is kept."""
    world, built = world_of(rates, seed), set()
    bisector = git_bayesect.Bisector([1.0] * (COMMITS + 1))
    with np.errstate(all="ignore"):
        while bisector.distribution.max() < 0.99:
            if bisector.num_total_observations >= MOST_BAYESECT_RUNS:
                return Trial(math.inf, True)
            index = bisector.select()
            built.add(index)
            for _ in range(runs):
                bisector.record(index, fails(world, COMMITS - index))
    blamed = str(COMMITS - int(bisector.distribution.argmax()))
    return Trial(BUILD * len(built) + bisector.num_total_observations, blamed != world.culprit)


def git(repeats: int, rates: Rates, seed: int) -> Trial:
    world, good, bad, cost = world_of(rates, seed), 0, COMMITS, 0
    while bad - good > 1:
        middle = (good + bad) // 2
        first_failure = next((n for n in range(1, repeats + 1) if fails(world, middle)), None)
        cost += BUILD + (first_failure or repeats)
        good, bad = (good, middle) if first_failure else (middle, bad)
    return Trial(cost, str(bad) != world.culprit)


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


def mean_cost(trials: list[Trial], field: str = "cost") -> float:
    return statistics.fmean(getattr(t, field) for t in trials if t.cost < math.inf)


def wrong(trials: list[Trial]) -> float:
    return statistics.fmean(trial.is_wrong for trial in trials)


def cell(trials: list[Trial], field: str = "cost") -> str:
    endless = sum(trial.cost == math.inf for trial in trials)
    if 2 * endless > len(trials):
        return f"no end in {endless} of {len(trials)}"
    return f"{mean_cost(trials, field):,.0f} ({wrong(trials):.1%})"


def calibration(trials: list[Trial]) -> str:
    rows = []
    for low, high in ((0, 0.99), (0.99, 0.999), (0.999, 0.9999), (0.9999, 1.1)):
        if band := [t for t in trials if t.confidence is not None and low <= t.confidence < high]:
            promised = sum(1 - (trial.confidence or 0) for trial in band)
            label = f"{low:.2%} and up" if low else f"under {high:.0%}"
            rows.append([label, f"{len(band):,}", f"{promised:.1f}", sum(t.is_wrong for t in band)])
    return harness.table(["Stated confidence", "Answers", "Wrong, as promised", "Wrong"], rows)


Results = dict[Rates, list[Trial]]


def geometric(results: Results, field: str = "cost") -> float:
    return statistics.geometric_mean(mean_cost(results[rates], field) for rates in FLAKY)


def cheapest_reliable(by_setting: dict[int, Results], rates: Rates) -> str:
    reliable = {n: r[rates] for n, r in by_setting.items() if wrong(r[rates]) <= MOST_WRONG}
    if not reliable:
        return "never right enough"
    best = min(reliable, key=lambda setting: mean_cost(reliable[setting]))
    return f"{cell(reliable[best])}, at {best}"


def section(scratch: Path) -> str:
    with_culprit = [STEADY, *FLAKY]
    scenarios = [*with_culprit, ALIKE]
    with ProcessPoolExecutor() as pool:

        def run(method: Callable[..., Trial], wanted: list[Rates], trials: int = TRIALS) -> Results:
            seeds = range(trials)
            return {r: list(pool.map(method, [r] * trials, seeds, chunksize=5)) for r in wanted}

        plain, tangled = run(ours, scenarios), run(ours_on_tangled, with_culprit)
        told = run(ours_told_the_rates, FLAKY)
        peers = {n: run(functools.partial(bayesect, n), with_culprit) for n in BAYESECT_RUNS}
        best = min(peers, key=lambda runs: geometric(peers[runs]))
        peers[best] |= run(functools.partial(bayesect, best), [ALIKE], 10)
        gits = {n: run(functools.partial(git, n), scenarios) for n in GIT_REPEATS}

    def row(label: str, found: Results, field: str = "cost") -> list[str]:
        return [label, *(cell(found[r], field) if r in found else "" for r in scenarios)]

    def ratio(what: str, ours: float, theirs: float, peer: str, target: float = 0) -> Figure:
        measured, baseline = f"{ours:,.0f}: {ours / theirs:.2f}x", f"{peer}: {theirs:,.0f}"
        if not target:
            return Figure(what, measured, baseline)
        return Figure(what, measured, baseline, f"{target}x", ours / theirs <= target)

    groups = [*plain.values(), *tangled.values()]
    everything = [trial for group in groups for trial in group]
    least = statistics.geometric_mean(floor(*rates) for rates in FLAKY)
    overall, worst = wrong(everything), max(map(wrong, groups))
    peer = f"git-bayesect at its best, {best} runs a step"
    steady, steady_git = mean_cost(plain[STEADY]), mean_cost(gits[1][STEADY])
    figures = [
        ratio("Flaky, the whole cost", geometric(plain), geometric(peers[best]), peer),
        ratio("Flaky, the search alone", geometric(plain, "search_cost"), least, "the floor", 1.25),
        ratio(
            "The same, were it told the rates", geometric(told, "search_cost"), least, "the floor"
        ),
        ratio("Steady, the whole cost", steady, steady_git, "git bisect"),
        Figure(f"Wrong, of {len(everything):,} runs", f"{overall:.2%}", "", "1%", overall <= 0.01),
        Figure("Wrong, in the worst scenario", f"{worst:.2%}", "", "2%", worst <= 0.02),
    ]
    costs = [
        row("gpusleuth", plain),
        row("gpusleuth, with merges and an unbuildable stretch", tangled),
        row("gpusleuth, the search alone", plain, "search_cost"),
        row(f"git-bayesect 1.2 at 99%, {best} runs a step", peers[best]),
        row("git-bayesect, 1 run a step (its default)", peers[1]),
        row("git bisect", gits[1]),
        [
            "git bisect with repeats, told the rates",
            *(cheapest_reliable(gits, r) for r in scenarios),
        ],
        ["The floor, told the rates", *(f"{floor(*rates):,.0f}" for rates in with_culprit), ""],
    ]
    return f"""## bisect: flaky tests

This is a seeded simulation of the product's own search, with default settings, on {COMMITS:,}
commits and with {TRIALS} trials a cell. The cost is the test runs, plus {BUILD} for each build.
Our whole cost includes both ends and the proof; the peers test neither. "Flaky" is the geometric
mean of the four flaky scenarios, whose rates lie off the grid of the search's prior. The floor is
ten builds and ten bits at the channel's capacity, with the rates known and no margin of confidence.

{harness.figures(figures)}

The next table has the mean cost, and in brackets the share of wrong answers, by the failure rate
before and after the culprit. A missed culprit counts as wrong. git-bayesect keeps every build, and
is stopped after {MOST_BAYESECT_RUNS:,} runs; with no culprit it gets 10 trials. Its setting is the
best of {", ".join(map(str, BAYESECT_RUNS))} runs a step. git's repeats are chosen afterwards for
each column, as the cheapest number that is wrong at most {MOST_WRONG:.0%} of the time.

{harness.table(["Method", *(f"{before} to {after}" for before, after in scenarios)], costs)}

How well the stated confidence holds:

{calibration(everything)}"""


if __name__ == "__main__":
    harness.main(section)
