"""What a bisect of a steady failure costs: builds, planning time, and time with more workers."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import distributed
import harness
import histories
from harness import GPUSLEUTH, Figure, measure
from simulation import Graph, World, simulate
from support import GitRepo

from gpusleuth.search.search import Search

STRETCH = range(100, 210)
BUILD_SECONDS = 3

# In a process of its own, so that its peak memory is the search's alone.
PLAN_ON_LARGE_GRAPH = """
import sys, time
from gpusleuth.bisect.options import settings_for
from gpusleuth.spaces.commits.space import CommitSpace
from gpusleuth.search.entries import TriageDone, Marked
from gpusleuth.search.verdicts.judge import Criterion
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.search import Search
from gpusleuth.events import SILENT
started = time.perf_counter()
settings = settings_for("start", "main", {"repo": sys.argv[1], "test": "true"}, SILENT)
space = CommitSpace(settings)
space.line(whole=True)
state = SearchState(settings.for_search(space), space, [TriageDone(Criterion())])
search, times = Search(state), [time.perf_counter() - started]
for step in range(15):
    started = time.perf_counter()
    probe = search.decide([]).probes[0]
    times.append(time.perf_counter() - started)
    state.apply(Marked(probe.point, "good" if step % 2 else "bad"))
print(times[0], max(times[1:]))
"""


def builds_on_a_line() -> Figure:
    line = Graph.straight(1024)
    builds = [simulate(World(line, str(n), random.Random(0))).builds() for n in range(1, 1025)]
    return Figure(
        "Builds on 1,024 commits, over every culprit (simulated)",
        f"mean {statistics.fmean(builds):.1f}, most {max(builds)}",
        "git bisect: 10, with no end checks and no proof",
        "17",
        max(builds) <= 17,
    )


def write_history(
    repo: GitRepo, commits: int, culprit: int, broken: range = range(0), *, has_clue: bool = False
) -> list[str]:
    """Unless `has_clue`, every commit edits what the test runs, so none stands out."""

    def files_at(number: int) -> dict[str, str]:
        program = histories.REGRESSED if number >= culprit else histories.WORKS
        return {
            "src/program.sh": program if has_clue else f"{program} # {number}",
            "src/build.sh": histories.BROKEN_BUILD if number in broken else "",
        }

    return histories.write(repo, commits, files_at)


def answer_of(builds: int, candidates: int) -> str:
    return f"{builds}, and names {f'{candidates} candidates' if candidates else 'the culprit'}"


def builds_on_a_stretch(scratch: Path) -> list[Figure]:
    line, broken = Graph.straight(300), frozenset(map(str, STRETCH))
    worlds = (World(line, str(n), random.Random(0), unbuildable=broken) for n in range(1, 301))
    most = max(simulate(world).builds() for world in worlds)
    figures = [
        Figure(
            "Builds with 110 of 300 commits unbuildable, over every culprit (simulated)",
            f"most {most}",
            "",
            "24",
            most <= 24,
        )
    ]
    cases = {
        "just after the stretch": (215, False),
        "inside the stretch": (150, False),
        "inside it, and the only commit there to edit the tested program": (150, True),
    }
    for where, (culprit, has_clue) in cases.items():
        repo, count = GitRepo(scratch / f"stretch-{culprit}-{has_clue}"), scratch / "builds"
        shas = write_history(repo, 300, culprit, STRETCH, has_clue=has_clue)
        build = f"echo >> {count}; sleep 0.2; {histories.BUILD}"
        result = histories.bisect(repo, shas[0], build=build).json
        assert shas[culprit] in (result["candidates"] or [result["culprit"]["sha"]])
        ours = len(count.read_text())
        count.unlink()
        repo.git("bisect", "start", shas[-1], shas[0])
        script = f"echo >> {count}; {histories.BUILD} || exit 125; {histories.TEST}"
        said = measure(["git", "bisect", "run", "sh", "-c", script], cwd=repo.root).stdout
        listed = said.partition("could be any of:")[2]
        theirs = answer_of(len(count.read_text()), sum(sha in listed for sha in shas))
        count.unlink()
        figures.append(
            Figure(
                f"The same in real git, the culprit {where}",
                answer_of(ours, len(result["candidates"])),
                f"git bisect run: {theirs}",
                "24",
                ours <= 24,
            )
        )
    return figures


def planning_time() -> Figure:
    times = []

    def timed(search: Search, built: list[object]) -> object:
        started = time.perf_counter()
        action = search.decide(built)
        times.append(time.perf_counter() - started)
        return action

    line = Graph.straight(1024)
    for seed in range(10):
        rng = random.Random(seed)
        simulate(World(line, str(rng.randint(1, 1024)), rng, 0.05, 0.3), decide=timed)
    slow = statistics.quantiles(times, n=1000)[-1] * 1000
    measured = f"median {statistics.median(times) * 1000:.1f} ms, 99.9th percentile {slow:.1f} ms"
    return Figure("Planning a batch, flaky test, 1,024 commits", measured, "", "20 ms", slow < 20)


def large_graph(scratch: Path) -> list[Figure]:
    repo, graph = GitRepo(scratch / "large"), Graph.tangled(random.Random(1), 100_000)
    stream = []
    for sha, parents in graph.parents_of.items():
        links = zip(("from", "merge"), parents, strict=False)
        stream.append(
            f"commit refs/heads/main\nmark :{int(sha) + 1}\n"
            f"committer bench <bench@example.invalid> {10**9 + int(sha)} +0000\ndata 0\n"
            + "".join(f"{kind} :{int(parent) + 1}\n" for kind, parent in links)
        )
    stream.append("reset refs/tags/start\nfrom :1\n")
    importing = ["git", "fast-import", "--quiet"]
    subprocess.run(importing, cwd=repo.root, input="".join(stream), text=True, check=True)
    repo.git("commit-graph", "write", "--reachable")
    ours = measure([sys.executable, "-c", PLAN_ON_LARGE_GRAPH, repo.root])
    loading, slowest = map(float, ours.stdout.split())
    git = measure(["git", "rev-list", "--bisect", "main", "^start"], cwd=repo.root)
    return [
        Figure(
            "Choosing the next commit, 100,000 commits with merges",
            f"at most {slowest:.3f} s, after {loading:.1f} s to read the graph once",
            f"git rev-list --bisect, with a commit-graph file: {git.wall_seconds:.1f} s",
            "0.2 s",
            slowest < 0.2,
        ),
        Figure(
            "Its peak memory",
            f"{ours.peak_megabytes:.0f} MB",
            "",
            "300 MB",
            ours.peak_megabytes < 300,
        ),
    ]


def more_workers(scratch: Path) -> list[Figure]:
    repo = GitRepo(scratch / "workers")
    shas = write_history(repo, 1024, 700)

    def seconds(*flags: str) -> float:
        arguments = histories.arguments(
            shas[0], *flags, build=f"sleep {BUILD_SECONDS}; {histories.BUILD}"
        )
        measured = measure([*GPUSLEUTH, *arguments], cwd=repo.root)
        assert json.loads(measured.stdout)["culprit"]["sha"] == shas[700]
        histories.stored(repo, "reset")
        return measured.wall_seconds

    def on_dask(workers: int) -> float:
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with distributed.LocalCluster(n_workers=workers, **options) as cluster:
            return seconds("--scheduler", cluster.scheduler_address)

    pairs = {
        "--jobs 4": (seconds("--jobs", "4"), seconds()),
        "Four Dask workers": (on_dask(4), on_dask(1)),
    }
    return [
        Figure(
            f"{name}, 1,024 commits, builds that sleep {BUILD_SECONDS} s",
            f"{four:.0f} s: {four / one:.2f}x",
            f"one: {one:.0f} s",
            "0.55x",
            four / one <= 0.55,
        )
        for name, (four, one) in pairs.items()
    ]


def demo(scratch: Path) -> Figure:
    measured = measure(
        [*GPUSLEUTH, "demo", scratch / "demo", "--json"], env={"CCACHE_DIR": f"{scratch}/ccache"}
    )
    assert json.loads(measured.stdout)["status"] == "found"
    seconds = measured.wall_seconds
    return Figure("`gpusleuth demo`", f"{seconds:.0f} s", "", "120 s", seconds < 120)


def section(scratch: Path) -> str:
    os.environ.update(GIT_COMMITTER_NAME="bench", GIT_COMMITTER_EMAIL="bench@example.invalid")
    figures = [
        builds_on_a_line(),
        *builds_on_a_stretch(scratch),
        planning_time(),
        *large_graph(scratch),
        *more_workers(scratch),
        demo(scratch),
    ]
    return f"""## bisect: builds and time

Builds include both ends, retries and the proof. The simulated rows drive the product's
own search with a build that costs 20 runs; the others use real git, and unless a row says
otherwise each of their commits edits the tested program. Times are wall-clock.
Inside a long unbuildable stretch gpusleuth only samples, so it can miss a buildable commit there
that would have shortened its list. git tries every one.

{harness.figures(figures)}"""


if __name__ == "__main__":
    harness.main(section)
