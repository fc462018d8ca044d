"""Bisect over histories that hold LLVM's TableGen hazard, beside `git bisect run`."""

import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import harness
from harness import Figure

SOURCES = Path(__file__).parent.parent / "tests/stale/cases/tblgen-flat-glob/src"
HISTORIES, COMMITS, INTRINSICS_ADDED, PASSES = 20, 16, 5, 6

# The compiler is known to work; trying it out would be most of this small project's build.
CONFIGURE = "cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER_WORKS=1 -DCMAKE_C_ABI_COMPILED=1"
BUILD, TEST = "ninja -C build", "build/app | grep -x 1"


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
        append(root / f"pass{number}.c", f"#include <stdio.h>\nint pass{number};\n")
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


def with_gpusleuth(root: Path, good: str, *options: str) -> tuple[str | None, float]:
    commands = ["--configure", CONFIGURE, "--build", BUILD, "--test", TEST]
    argv = [*harness.GPUSLEUTH, "bisect", "--good", good, *commands, "--yes", "--json", *options]
    # Each run starts with no earlier build and an empty compiler cache.
    home = root.with_name(root.name + "".join(options))
    fresh = {"GPUSLEUTH_HOME": f"{home}-home", "CCACHE_DIR": f"{home}-ccache"}
    run = harness.measure(argv, cwd=root, env=fresh)
    culprit = json.loads(run.stdout)["culprit"]
    return culprit and culprit["sha"], run.wall_seconds


def with_git(root: Path, good: str) -> tuple[str | None, float]:
    script = (
        f"{CONFIGURE} && git bisect start HEAD {good} && git bisect run sh -c '{BUILD} && {TEST}'"
    )
    run = harness.measure(["sh", "-c", script], cwd=root)
    blamed = re.search(r"(\w{40}) is the first bad commit", run.stdout)
    return blamed and blamed[1], run.wall_seconds


def section(scratch: Path) -> str:
    outcomes: dict[str, list[tuple[bool, bool, float]]] = {"ours": [], "clean": [], "git": []}
    for seed in range(HISTORIES):
        root = scratch / f"history{seed}"
        good, culprit = make_history(root, seed)
        for name, (blamed, seconds) in {
            "ours": with_gpusleuth(root, good),
            "clean": with_gpusleuth(root, good, "--builds", "clean"),
            "git": with_git(root, good),
        }.items():
            outcomes[name].append((blamed == culprit, blamed not in (culprit, None), seconds))
    found, wrong, seconds = (
        {name: sum(row[column] for row in rows) for name, rows in outcomes.items()}
        for column in range(3)
    )

    def beside(values: dict[str, float], form: str) -> tuple[str, str]:
        ours, clean, plain = (form.format(values[name]) for name in outcomes)
        return ours, f"plain incremental {plain}; always clean {clean}"

    mean = {name: total / HISTORIES for name, total in seconds.items()}
    rows = [
        Figure("Innocent commits blamed", *beside(wrong, "{}"), "none", wrong["ours"] == 0),
        Figure(f"Culprits found, of {HISTORIES}", *beside(found, "{}")),
        Figure("Time for one history", *beside(mean, "{:.1f} s")),
    ]
    return (
        "## stale: bisect over the TableGen hazard\n\n"
        f"Each of {HISTORIES} seeded histories has {COMMITS} commits on a small target with real"
        f" llvm-tblgen. One commit breaks it, and {INTRINSICS_ADDED} add an intrinsic that the"
        " selector's rule does not see. Plain incremental is `git bisect run`, which neither tests"
        " the ends nor confirms its answer; always clean is `--builds clean`. A clean build"
        " of this project is so short that incremental builds have nothing to save.\n\n"
        + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
