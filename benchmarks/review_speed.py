"""How long `review` takes, and whether it gets the known cases right."""

import json
import os
import statistics
import sys
from pathlib import Path

import harness

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from review import known_cases
from review.pulls import LICENCE
from support import GitRepo

REVIEW = [*harness.GPUSLEUTH, "review", "--profile", "rocmlir-triton", "--json"]
FUNCTION = """\
/// Sums the tiles of one shape; never a throw, a new or an (int)cast.
static LogicalResult {name}(ArrayRef<int64_t> sizes, int64_t &total) {{
  SmallVector<int64_t> tiles(sizes.begin(), sizes.end());
  if (tiles.empty())
    return failure();
  for (size_t i = 0, e = tiles.size(); i < e; {step})
    total += static_cast<int64_t>(llvm::divideCeil(tiles[i], {number}));
  return success();
}}

"""


def functions(stem, count):
    """Ten lines each. One in ten has a finding."""
    steps = ["++i" if number % 10 else "i++" for number in range(count)]
    return "".join(
        FUNCTION.format(name=f"{stem}{n}", step=s, number=n) for n, s in enumerate(steps)
    )


def pull_request(folder, files, old, added, place="mlir/lib/Target", subject="Add tile sums"):
    repo = GitRepo(folder)
    paths = [f"{place}/part{number // 100}/File{number}.cpp" for number in range(files)]
    before = {path: LICENCE + functions(f"old{n}x", old) for n, path in enumerate(paths)}
    repo.commit("Start", before)
    repo.git("checkout", "-qb", "pr")
    repo.commit(subject, {path: text + functions("added", added) for path, text in before.items()})
    return folder


def timed(folder, runs):
    """The run of median time, and that of `git diff` over the same range."""

    def median_run(argv):
        # As in an installed package, the first run's bytecode serves the others.
        cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder.parent / "pyc")}
        measured = [harness.measure(argv, cwd=folder, env=cache) for _ in range(runs)]
        middle = statistics.median_low(run.wall_seconds for run in measured)
        return next(run for run in measured if run.wall_seconds == middle)

    ours = median_run([*REVIEW, "--base", "main"])
    assert json.loads(ours.stdout)["verdict"] == "COMMENT"
    return ours, median_run(["git", "diff", "main...pr"])


def speed(what, folder, runs, seconds=None, megabytes=None):
    ours, git = timed(folder, runs)
    target = f"under {seconds} s" + (f" and {megabytes} MB" if megabytes else "") if seconds else ""
    fits = not megabytes or ours.peak_megabytes < megabytes
    return harness.Figure(
        what,
        f"{ours.wall_seconds:.2f} s, {ours.peak_megabytes:.0f} MB",
        f"`git diff`: {git.wall_seconds:.2f} s",
        target,
        ours.wall_seconds < seconds and fits if seconds else None,
    )


def known(folder):
    cases = known_cases.build(folder)
    exact = 0
    for case in cases:
        argv = [*REVIEW, "--base", "develop", "--body-file", folder / f"{case['name']}.body.md"]
        answer = harness.measure(argv, cwd=folder / case["name"]).stdout
        exact += known_cases.is_exact(case, json.loads(answer))
    return harness.Figure(
        "Known cases exact", f"{exact} of {len(cases)}", "", "all", exact == len(cases)
    )


def section(scratch: Path) -> str:
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "benchmark", f"GIT_{role}_EMAIL": "b@example.invalid"}
    bump = pull_request(scratch / "bump", 20_000, 2, 1, "external/triton", "[TRITON-BUMP] Import")
    rows = [
        known(scratch / "cases"),
        speed("30 files, 1,500 changed lines", pull_request(scratch / "a", 30, 50, 5), 5, 1),
        speed(
            "500 files, 50,000 changed lines", pull_request(scratch / "b", 500, 50, 10), 1, 10, 500
        ),
        speed("1,000 files, 500,000 changed lines", pull_request(scratch / "c", 1000, 50, 50), 1),
        speed("A vendored bump of 20,000 files", bump, 1, 30),
    ]
    method = (
        "The whole command with `--json` and every rule of `rocmlir-triton`, on generated pull "
        "requests that add functions to C++ files of 500 lines. The smallest is the median of five "
        "runs. `git diff` over the same range is the floor, as it only prints the change. The "
        "known cases are synthetic and model-labelled, and were known when the rules were written."
    )
    return f"## review: speed\n\n{method}\n\n{harness.figures(rows)}"


if __name__ == "__main__":
    harness.main(section)
