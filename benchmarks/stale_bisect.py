"""Bisect over histories that hold LLVM's TableGen hazard, beside `git bisect run`."""

import json
import os
import random
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import harness

SOURCES = Path(__file__).parent.parent / "tests/stale/cases/tblgen-flat-glob/src"
#: Each takes about three minutes of CPU time.
HISTORIES = int(os.environ.get("HISTORIES", "6"))
COMMITS, INTRINSICS_ADDED, PASSES, FUNCTIONS = 256, 40, 120, 6

CONFIGURE = "cmake -S . -B build -G Ninja -DCMAKE_C_FLAGS=-O2"
THROUGH_CCACHE = "-DCMAKE_C_COMPILER_LAUNCHER=ccache"
BUILD, TEST = "ninja -C build", "build/app | grep -x 1"
FUNCTION = "void {name}(int *p, int n) {{ while (n--) p[n] += p[n / 2] * {n} + (n & 3); }}\n"


def git(root: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=root, text=True).strip()


def append(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


def make_history(root: Path, seed: int) -> tuple[str, str]:
    """Return the first commit, and the one that breaks the selector."""
    shutil.copytree(SOURCES, root)
    for number in range(PASSES):
        functions = (FUNCTION.format(name=f"pass{number}_{n}", n=n) for n in range(FUNCTIONS))
        append(root / f"pass{number}.c", "#include <stdio.h>\n" + "".join(functions))
        append(root / "CMakeLists.txt", f"target_sources(app PRIVATE pass{number}.c)\n")
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")
    chance = random.Random(seed)
    breaking, *adding = chance.sample(range(1, COMMITS + 1), 1 + INTRINSICS_ADDED)
    for number in range(1, COMMITS + 1):
        if number == breaking:
            selector = root / "target/isel.c"
            selector.write_text(selector.read_text().replace("return id", "return 0 && id"))
        elif number in adding:
            append(root / "include/ir/IntrinsicsGPU.td", f"def int_gpu_add{number} : Intrinsic;\n")
        else:
            append(root / f"pass{chance.randrange(PASSES)}.c", f"int change{number};\n")
        git(root, "commit", "-qam", f"Change {number}")
    commits = git(root, "rev-list", "--reverse", "HEAD").split()
    return commits[0], commits[breaking]


def with_gpusleuth(root: Path, good: str, configure: str) -> tuple[str | None, float]:
    commands = ["--configure", configure, "--build", BUILD, "--test", TEST]
    argv = [*harness.GPUSLEUTH, "bisect", "--good", good, *commands, "--yes", "--json"]
    # Each run starts with no earlier build and an empty compiler cache.
    fresh = {"GPUSLEUTH_HOME": f"{root}-home", "CCACHE_DIR": f"{root}-ours"}
    run = harness.measure(argv, cwd=root, env=fresh)
    shutil.rmtree(fresh["GPUSLEUTH_HOME"])
    culprit = json.loads(run.stdout)["culprit"]
    return culprit and culprit["sha"], run.cpu_seconds


def with_git(root: Path, good: str, before_build: str) -> tuple[str | None, float]:
    step = f"{before_build} && {BUILD} && {TEST}"
    script = f"git bisect start HEAD {good} && git bisect run sh -c '{step}'"
    run = harness.measure(["sh", "-c", script], cwd=root, env={"CCACHE_DIR": f"{root}-git"})
    git(root, "bisect", "reset", "HEAD")
    shutil.rmtree(root / "build")
    blamed = re.search(r"(\w{40}) is the first bad commit", run.stdout)
    return blamed and blamed[1], run.cpu_seconds


def section(scratch: Path) -> str:
    clean = f"rm -rf build && {CONFIGURE}"
    baselines = {
        "`git bisect run`, incremental builds": f"(test -d build || {CONFIGURE})",
        "`git bisect run`, a clean build at each step": clean,
        "`git bisect run`, a clean build through ccache": f"{clean} {THROUGH_CCACHE}",
    }
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in range(HISTORIES):
        root = scratch / f"history{seed}"
        good, culprit = make_history(root, seed)
        bad = git(root, "rev-parse", "HEAD")
        outcomes = {
            "gpusleuth": with_gpusleuth(root, good, CONFIGURE),
            "gpusleuth through ccache": with_gpusleuth(root, good, f"{CONFIGURE} {THROUGH_CCACHE}"),
        }
        for name, before_build in baselines.items():
            git(root, "checkout", "-q", bad)
            outcomes[name] = with_git(root, good, before_build)
        for name, (blamed, seconds) in outcomes.items():
            is_wrong = blamed not in (culprit, None)
            totals[name].update(found=blamed == culprit, wrong=is_wrong, seconds=seconds)
    columns = ["Method", f"Culprits found, of {HISTORIES}", "Innocent commits blamed", "CPU time"]
    rows = [
        [name, int(total["found"]), int(total["wrong"]), f"{total['seconds'] / HISTORIES:.1f} s"]
        for name, total in totals.items()
    ]
    return (
        "## stale: bisect over the TableGen hazard\n\n"
        f"Seeded histories in this run (set by `HISTORIES`): {HISTORIES}."
        f" Each has {COMMITS} commits on a target with real"
        f" llvm-tblgen and {PASSES} more C files. One commit breaks it, {INTRINSICS_ADDED} add an"
        " intrinsic that the selector's rule does not see, and each of the rest edits one C file."
        " The time is the mean for one history, starting with no build and an empty ccache."
        " Most of gpusleuth's goes to five clean builds, whatever the length of the history: both"
        " ends, and three for the proof, which bypasses ccache. git tests neither end and proves"
        " nothing.\n\n" + harness.table(columns, rows)
    )


if __name__ == "__main__":
    harness.main(section)
