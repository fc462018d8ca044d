"""Bisect under abuse: killed at random moments, and with a test that prints gigabytes."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
import histories
from harness import GPUSLEUTH, Figure
from support import GitRepo

KILLS = 50
COMMITS, CULPRIT = 256, 171
GIGABYTES = 2


def kills(folder: Path, *flags: str) -> Figure:
    """Each run is killed and resumed until it ends; then another starts."""
    repo, children = GitRepo(folder), folder.with_suffix(".children")
    shas = histories.regression(repo, COMMITS, CULPRIT)
    children.touch()
    test = f"setsid sleep 600 & echo $! >> {children}; sleep 0.05; {histories.TEST}"
    start = histories.arguments(shas[0], *flags, build=f"sleep 0.1; {histories.BUILD}", test=test)
    before, rng = histories.snapshot(folder), random.Random(1)
    killed, answers = 0, []
    while killed < KILLS:
        name = f"run-{len(answers)}"
        while True:
            is_stored = histories.stored(repo, "status", name).status != 2
            words = ["bisect", "resume", name, "--json"] if is_stored else [*start, "--name", name]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen([*GPUSLEUTH, *words], cwd=folder, **pipes) as process:
                try:
                    printed, _ = process.communicate(
                        timeout=rng.uniform(0.3, 2) if killed < KILLS else None
                    )
                    break
                except subprocess.TimeoutExpired:
                    process.kill()
                    killed += 1
        answers.append((json.loads(printed)["culprit"] or {}).get("sha"))
    time.sleep(2)
    alive = sum(map(histories.is_alive, children.read_text().split()))
    if flags:
        is_untouched = repo.git("status", "--porcelain", "--branch", "-uno") == "## main"
    else:
        is_untouched = histories.snapshot(folder) == before
    right = answers.count(shas[CULPRIT])
    state = "as it was" if is_untouched else "changed"
    return Figure(
        f"SIGKILL at {KILLS} random moments{', `--in-place`' if flags else ''}",
        f"{right} of {len(answers)} runs right, processes left: {alive}, the checkout {state}",
        target="all right, none left",
        met=right == len(answers) and not alive and is_untouched,
    )


def flood(folder: Path) -> Figure:
    repo = GitRepo(folder)
    shas = histories.regression(repo, 2, 1)
    test = (
        f"yes 'iteration 12 of the solver converged' | head -c {GIGABYTES}G; echo; {histories.TEST}"
    )
    arguments = histories.arguments(shas[0], build="sleep 1; " + histories.BUILD, test=test)
    measured = harness.measure([*GPUSLEUTH, *arguments], cwd=folder)
    result = json.loads(measured.stdout)
    runs = sum(step["runs"] for step in result["steps"])
    return Figure(
        f"A test that prints {GIGABYTES} GB a run",
        f"{measured.peak_megabytes:.0f} MB of memory, {result['folder_bytes'] / runs / 1e6:.0f} "
        "MB of log a run",
        target="the right answer",
        met=result["culprit"]["sha"] == shas[1],
    )


def section(scratch: Path) -> str:
    figures = [
        kills(scratch / "private"),
        kills(scratch / "own", "--in-place"),
        flood(scratch / "flood"),
    ]
    return f"""## bisect under abuse

Real git, {COMMITS} commits. Each test run starts a daemon, which must not outlive it.

{harness.figures(figures)}"""


if __name__ == "__main__":
    harness.main(section)
