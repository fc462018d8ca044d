"""How often `gpusleuth flake` classes a real GoogleTest suite rightly, and in how many runs."""

import os
import random
import statistics
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import harness
from harness import Figure

from gpusleuth.flake.investigate import classify_tests

SOURCE = Path(__file__).parents[1] / "tests" / "flake" / "cases" / "gtest_suite.cpp"
TRIALS = 100
TESTS = 60
UNSOUND = {
    "Graph.Clones": "broken",
    "Fft.RandomLength": "seed-dependent",
    "Stream.NeedsCleanPool": "order-dependent",
    "Atomics.Races": "nondeterministic",
}


@dataclass(frozen=True)
class Trial:
    is_right: bool
    processes: int
    tests_run: int
    #: The length at which the plain loops would have been right.
    loop_length: int


def runs_until_both_outcomes(program: Path, test: str, options) -> int:
    seen, runs = set(), 0
    while len(seen) < 2:
        output = subprocess.run([program, *options()], capture_output=True, text=True).stdout
        seen.add(f"[  FAILED  ] {test}" in output)
        runs += 1
    return runs


def plain_loops(program: Path, rng: random.Random) -> int:
    loops = {
        "Atomics.Races": lambda: ["--seed", "1"],
        "Fft.RandomLength": lambda: ["--seed", str(rng.randrange(2**31))],
        "Stream.NeedsCleanPool": lambda: [
            *("--seed", "1", "--gtest_shuffle"),
            f"--gtest_random_seed={rng.randrange(1, 10**5)}",
        ],
    }
    return max(runs_until_both_outcomes(program, test, options) for test, options in loops.items())


def trial(program: Path, number: int) -> Trial:
    journal = program.with_name(f"journal-{number}")
    report = classify_tests(f"JOURNAL={journal} {program} --seed {{seed}}", sweep_seed=number)
    events = journal.read_text().split()
    unsound = {test.name: test for test in report.tests if test.class_ != "stable"}
    is_right = (
        len(report.tests) == TESTS
        and {name: test.class_ for name, test in unsound.items()} == UNSOUND
        and unsound["Stream.NeedsCleanPool"].polluter == "Pool.Leaks"
        and all(test.reproduce for test in unsound.values())
    )
    processes = events.count("process")
    loop_length = plain_loops(program, random.Random(-number))
    return Trial(is_right, processes, len(events) - processes, loop_length)


def section(scratch: Path) -> str:
    program = scratch / "suite"
    subprocess.run(["g++", SOURCE, "-lgtest", "-pthread", "-o", program], check=True)
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        trials = list(pool.map(partial(trial, program), range(TRIALS)))
    right = sum(trial.is_right for trial in trials)
    length = sorted(trial.loop_length for trial in trials)[max(right, 1) - 1]
    rows = [
        Figure(
            "Trials with every class, the polluter and the reproducers right",
            f"{right} of {TRIALS}",
            f"{right} of {TRIALS}, classes only",
            "99",
            right >= 0.99 * TRIALS,
        ),
        Figure(
            "Runs of the program in a trial, mean",
            f"{statistics.mean(trial.processes for trial in trials):.0f}",
            f"{3 * length}",
        ),
        Figure(
            "Single tests run in a trial, mean",
            f"{statistics.mean(trial.tests_run for trial in trials):,.0f}",
            f"{3 * length * TESTS:,}",
        ),
    ]
    return (
        "## flake\n\n"
        f"Default settings on a real GoogleTest program of {TESTS} tests: one is broken, one fails "
        "under a tenth of the seeds, one fails a tenth of the time by chance, and one has a "
        "polluter. Each trial has its own `--sweep-seed`. The baseline repeats the whole suite in "
        "three loops (nothing varied, the seed varied, the order varied); their length is chosen "
        "afterwards, as the shortest that is right as often, and they name no polluter.\n\n"
        + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
