"""Each command at its benchmark's usual size and at ten times that, under caps."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import bisect_objects
import diff_speed
import flake_accuracy
import harness
import histories
import logs_speed
import review_speed
import stale_speed
from compiler_cases import CALLER, MISCOMPILED
from harness import GPUSLEUTH, Figure, Measured
from package_index import Index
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


def naming(culprit: str, folder: Path, *words: object) -> Measured:
    measured = capped("bisect", *words, "--json", status=0, cwd=folder)
    chain = json.loads(measured.stdout)["chain"]
    assert any(culprit in (link["name"], link["after"]) for link in chain), chain
    return measured


def hunks(folder: Path, scale: int) -> Measured:
    repo = GitRepo(folder)
    names = [f"part{number}.txt" for number in range(50 * scale)]
    good = repo.commit("Start", dict.fromkeys(names, "old\n"))
    repo.commit("Change every part", dict.fromkeys(names, "new\n"))
    words = ["--good", good, "--test", "grep old part37.txt", "--hunks"]
    return naming("part37.txt:1", folder, *words)


def nightlies(folder: Path, scale: int) -> Measured:
    (folder / "list").write_text("".join(f"{number}\n" for number in range(1000 * scale)))
    first_bad = 700 * scale
    return naming(str(first_bad), folder, "list", "list", "--test", f"[ {{item}} -lt {first_bad} ]")


def versions(folder: Path, scale: int) -> Measured:
    with Index(folder / "index").served() as index:
        for number in range(1, 100 * scale + 1):
            index.add("kernels", f"{number}.0", f"assert {number} < {70 * scale}, 'broken'")
        ends = ["--good", "1.0", "--bad", f"{100 * scale}.0"]
        options = ["--index", index.address, "--test", "python -c 'import kernels'"]
        return naming(f"{70 * scale}.0", folder, "versions", "kernels", *ends, *options)


def envs(folder: Path, scale: int) -> Measured:
    names = [f"p{number}" for number in range(200 * scale)]
    with Index(folder / "index").served() as index:
        for version in "12":
            (folder / f"{version}.txt").write_text("".join(f"{n}=={version}\n" for n in names))
            for name in names:
                index.add(name, version)
        test = "python -c 'import p137; assert int(p137.V) == 1'"
        options = ["--index", index.address, "--test", test]
        return naming("p137", folder, "envs", "1.txt", "2.txt", *options)


def objects(folder: Path, scale: int) -> Measured:
    bisect_objects.write_builds(folder, 1000 * scale)
    return naming("v617.s", folder, "objects", "good", "bad", "--test", "{build}/app")


def passes(folder: Path, scale: int) -> Measured:
    others = "".join(f"int f{n}(int x) {{ return x * {n}; }}\n" for n in range(50 * scale))
    (folder / "edge.c").write_text(others + MISCOMPILED + CALLER)
    build = "clang-19 -O2 {flags} edge.c -o {build}/app"
    commands = ["--build", build, "--test", "{build}/app"]
    return naming("ConstraintEliminationPass", folder, "passes", *commands)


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
        "bisect --hunks, 500 hunks": hunks,
        "bisect list, 10,000 items": nightlies,
        "bisect versions, 1,000 releases": versions,
        "bisect envs, 2,000 packages that all differ": envs,
        "bisect objects, 10,000 objects that all differ": objects,
        "bisect passes, 500 functions": passes,
        "diff, 10 files of 500 kernels, no two alike": diff,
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
