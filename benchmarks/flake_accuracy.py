"""How often `gpusleuth flake` classes a real GoogleTest suite rightly, and in how many runs."""

import os
import random
import re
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
#: Lengths of the baseline's loops. Its best is the shortest that is right 99 times in 100.
LOOP_LENGTHS = (20, 40, 60, 80)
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
    #: For each of `LOOP_LENGTHS`, whether the plain loops gave every test its class.
    are_loops_right: list[bool]


def failures_of(program: Path, *options: str) -> set[str]:
    output = subprocess.run([program, *options], capture_output=True, text=True).stdout
    return set(re.findall(r"\[  FAILED  \] (\w+\.\w+)", output))


def plain_loops(program: Path, rng: random.Random) -> list[bool]:
    """A test is in the class of the first loop that shows it both passing and failing."""
    seed = ("--seed", str(rng.randrange(2**31)))
    loops = {
        "nondeterministic": lambda: seed,
        "seed-dependent": lambda: ("--seed", str(rng.randrange(2**31))),
        "order-dependent": lambda: (
            *seed,
            "--gtest_shuffle",
            f"--gtest_random_seed={rng.randrange(1, 10**5)}",
        ),
    }
    runs = {}
    for kind, options in loops.items():
        runs[kind] = [failures_of(program, *options()) for _ in range(max(LOOP_LENGTHS))]

    def classes(length: int) -> dict[str, str]:
        found: dict[str, str] = {}
        for kind, failures in runs.items():
            for test in set.union(*failures[:length]) - set.intersection(*failures[:length]):
                found.setdefault(test, kind)
        ever_failed = set().union(*(run for failures in runs.values() for run in failures[:length]))
        return dict.fromkeys(ever_failed, "broken") | found

    return [classes(length) == UNSOUND for length in LOOP_LENGTHS]


def reproduces(name: str, command: str | None) -> bool:
    ran = subprocess.run(["sh", "-c", command or "true"], capture_output=True, text=True)
    return ran.returncode != 0 and f"[  FAILED  ] {name}" in ran.stdout


def trial(program: Path, number: int) -> Trial:
    journal = program.with_name(f"journal-{number}")
    report = classify_tests(f"JOURNAL={journal} {program} --seed {{seed}}", sweep_seed=number)
    events = journal.read_text().split()
    unsound = {test.name: test for test in report.tests if test.class_ != "stable"}
    is_right = (
        len(report.tests) == TESTS
        and {name: test.class_ for name, test in unsound.items()} == UNSOUND
        and unsound["Stream.NeedsCleanPool"].polluter == "Pool.Leaks"
        and all(reproduces(name, test.reproduce) for name, test in unsound.items())
    )
    processes = events.count("process")
    loops = plain_loops(program, random.Random(f"loops {number}"))
    return Trial(is_right, processes, len(events) - processes, loops)


def section(scratch: Path) -> str:
    program = scratch / "suite"
    subprocess.run(["g++", SOURCE, "-lgtest", "-pthread", "-o", program], check=True)
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        trials = list(pool.map(partial(trial, program), range(TRIALS)))
    right = sum(trial.is_right for trial in trials)
    by_length = {
        length: sum(trial.are_loops_right[position] for trial in trials)
        for position, length in enumerate(LOOP_LENGTHS)
    }
    length = max(by_length, key=lambda length: min(by_length[length], 0.99 * TRIALS))
    rows = [
        Figure(
            "Trials with every class, the polluter and the reproducers right",
            f"{right} of {TRIALS}",
            f"{by_length[length]} of {TRIALS}, classes only",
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
        "polluter. Each trial has its own `--sweep-seed`, and each reproducer is run and must fail "
        "its test. The baseline repeats the whole suite in three loops (nothing varied, the seed "
        "varied, the order varied), and names no polluter. Its loops are right in "
        + ", ".join(f"{number} trials at {runs} runs each" for runs, number in by_length.items())
        + f"; the table shows {length}, its cheapest that meets the target, or else its best.\n\n"
        + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
