"""Each command at its benchmark's usual size and at ten times that, under caps."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import diff_speed
import flake_accuracy
import harness
import histories
import logs_speed
import review_speed
import stale_speed
from harness import GPUSLEUTH, Figure, Measured
from support import GitRepo

MOST_GIGABYTES = 8
MOST_SECONDS = 600
#: Ten times the work, with room for noise and a logarithm.
MOST_GROWTH = 15


def capped(*arguments: object, status: int, **options: object) -> Measured:
    caps = ["prlimit", f"--as={MOST_GIGABYTES << 30}", "timeout", str(MOST_SECONDS)]
    measured = harness.measure([*caps, *GPUSLEUTH, *map(str, arguments)], **options)
    assert measured.status == status, (arguments, measured.status)
    return measured


def bisect(folder: Path, scale: int) -> Measured:
    repo = GitRepo(folder)
    shas = histories.regression(repo, 1024 * scale, 700 * scale)
    return capped(*histories.arguments(shas[0]), status=0, cwd=folder)


def diff(folder: Path, scale: int) -> Measured:
    for side, bias in (("before", 1), ("after", 2)):
        (folder / side).mkdir()
        for copy in range(scale):
            shutil.copy(
                diff_speed.templates(bias, first=500 * copy), folder / side / f"{copy}.cubin"
            )
    return capped("diff", folder / "before", folder / "after", "--json", status=1)


def logs(folder: Path, scale: int) -> Measured:
    logs_speed.write_log(folder / "log", logs_speed.TESTS * scale, logs_speed.MEGABYTES * scale)
    return capped("logs", folder / "log", "--json", status=1)


def flake(folder: Path, scale: int) -> Measured:
    compiler = ["g++", flake_accuracy.SOURCE, "-lgtest", "-pthread", "-o", folder / "suite"]
    subprocess.run(compiler, check=True)
    sound = flake_accuracy.TESTS * scale - len(flake_accuracy.UNSOUND) - 1  # The polluter.
    test = f"PADDING={sound} {folder}/suite --seed {{seed}}"
    return capped("flake", "--test", test, "--json", status=1)


def stale(folder: Path, scale: int) -> Measured:
    build, _, _ = stale_speed.large_folder(folder, scale)
    return capped("stale", build, "--json", status=0)


def review(folder: Path, scale: int) -> Measured:
    review_speed.pull_request(folder, 500 * scale, 50, 10)
    return capped("review", "--profile", "rocmlir-triton", "--base", "main", status=0, cwd=folder)


def growth(what: str, command: Callable[[Path, int], Measured], scratch: Path) -> Figure:
    def at(scale: int) -> Measured:
        (scratch / "work").mkdir()
        measured = command(scratch / "work", scale)
        shutil.rmtree(scratch / "work")
        return measured

    def told(measured: Measured) -> str:
        return f"{measured.cpu_seconds:.1f} s, {measured.peak_megabytes:,.0f} MB"

    usual, tenfold = at(1), at(10)
    ratio = max(
        tenfold.cpu_seconds / usual.cpu_seconds, tenfold.peak_megabytes / usual.peak_megabytes
    )
    measured = f"{told(tenfold)}: {ratio:.1f}x"
    return Figure(
        what, measured, f"a tenth: {told(usual)}", f"{MOST_GROWTH}x", ratio <= MOST_GROWTH
    )


def section(scratch: Path) -> str:
    for role in ("AUTHOR", "COMMITTER"):
        os.environ.update(
            {f"GIT_{role}_NAME": "bench", f"GIT_{role}_EMAIL": "bench@example.invalid"}
        )
    commands = {
        "bisect, 10,240 commits": bisect,
        "diff, 10 files of 500 kernels": diff,
        "logs, 5 GB and 2 million tests": logs,
        "flake, 600 tests": flake,
        "stale, 300,000 edges and 50 million dependencies": stale,
        "review, 5,000 files": review,
    }
    figures = [growth(what, command, scratch) for what, command in commands.items()]
    return f"""## Ten times the size

CPU time and peak memory, under caps of {MOST_GIGABYTES} GB and {MOST_SECONDS} s.
The factor is the larger of the two growths.

{harness.figures(figures)}"""


if __name__ == "__main__":
    harness.main(section)
