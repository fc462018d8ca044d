"""Bisect over random histories with users' ordinary hazards, beside `git bisect run`.

$GPUSLEUTH replaces the command that is measured.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
from harness import Figure
from hazards.catalog import HAZARDS, generate
from hazards.grading import GRADES, NO_ANSWER, PARTIAL, RIGHT, WRONG, grade
from hazards.model import GOOD, OTHER_FUNCTION, SLOW_MILLISECONDS, History
from hazards.world import BUILD_COMMAND, TEST_COMMAND, World, misjudged_commits

from gpusleuth.workspace import caches

GPUSLEUTH = shlex.split(os.environ.get("GPUSLEUTH", "")) or harness.GPUSLEUTH
HISTORIES = 500
LIMIT = ["timeout", "--kill-after=10", "300"]
TIMED_OUT = 124
#: The rarest flaky failure here shows in half of all runs.
REPEATS = 10

#: What a user who knows every hazard would put in a script for `git bisect run`.
CAREFUL_STEP = """\
trap 'git reset -q --hard' EXIT
git clean -qxdff
HOME=$(mktemp -d) TMPDIR=$(mktemp -d) XDG_CACHE_HOME=$(mktemp -d) CCACHE_DISABLE=1
export HOME TMPDIR XDG_CACHE_HOME CCACHE_DISABLE
unset {cache_variables}
{build} || exit 125
{test}
"""
CAREFUL_TEST = """\
for run in $(seq {repeats}); do
    if ! said=$({test} 2>&1); then
        case $said in *{other_function}*) exit 125 ;; *{message}*) exit 1 ;; *) exit 125 ;; esac
    fi
    case $said in *SKIP* | *skipped*) exit 125 ;; esac
done
"""


@dataclass(frozen=True)
class Outcome:
    grade: str
    builds: int
    damage: list[str]


@dataclass(frozen=True)
class Trial:
    history: History
    ours: Outcome
    #: By the name in `BASELINES`. It is empty with --no-git.
    git: dict[str, Outcome]


def with_gpusleuth(world: World) -> dict:
    ran = world.shell(shlex.join([*LIMIT, *GPUSLEUTH, *world.bisect_arguments()]), check=False)
    (world.root / "result.json").write_text(ran.stdout)
    (world.root / "progress.log").write_text(ran.stderr)
    if ran.returncode in (0, 3):
        return json.loads(ran.stdout)
    status = "timed out" if ran.returncode == TIMED_OUT else f"exit {ran.returncode}"
    return {"status": status, "reason": ran.stderr[-300:]}


def against_threshold() -> str:
    """Git cannot compare numbers, so it is given the ideal threshold."""
    compare = f"[ ${{2%.*}} -lt {SLOW_MILLISECONDS} ]"
    return f"said=$({TEST_COMMAND}) || exit 125; set -- $said; {compare}"


def with_plain_git(world: World) -> dict:
    test = against_threshold() if world.history.is_metric else TEST_COMMAND
    return git_bisect_run(world, f"{BUILD_COMMAND} || exit 125; {test}")


def with_careful_git(world: World) -> dict:
    history = world.history
    test = CAREFUL_TEST.format(
        repeats=REPEATS,
        test=TEST_COMMAND,
        other_function=OTHER_FUNCTION,
        message=shlex.quote(history.message),
    )
    step = CAREFUL_STEP.format(
        cache_variables=" ".join(caches.VARIABLES.keys() - {"XDG_CACHE_HOME"}),
        build=BUILD_COMMAND,
        test=against_threshold() if history.is_metric else test,
    )
    world.shell("rm -f .git/hooks/post-checkout; git reset -q --hard")
    return git_bisect_run(world, step)


BASELINES = {"careful git": with_careful_git, "plain git": with_plain_git}


def git_bisect_run(world: World, step: str) -> dict:
    start = f"git bisect start HEAD {world.shas[GOOD]}"
    run = shlex.join([*LIMIT, "git", "bisect", "run", "sh", "-c", step])
    said = world.shell(f"{start} && {run}", check=False)
    world.shell("git bisect reset", check=False)
    if blamed := re.search(r"(\w{40}) is the first bad commit", said.stdout):
        return {"status": "found", "culprit": blamed[1]}
    _, _, listed = said.stdout.partition("could be any of:")
    return {"status": "ambiguous", "candidates": re.findall(r"[0-9a-f]{40}", listed)}


def attempt(world: World, bisect) -> tuple[Outcome, dict]:
    world.prepare()
    before = world.users_files()
    result = bisect(world)
    return Outcome(grade(world, result), world.builds(), world.damage_since(before)), result


def describe(seed: int, history: History, outcome: Outcome, result: dict) -> str:
    line = f"seed {seed} [{' '.join(history.hazards + history.background)}] {outcome.grade}: "
    line += f"{result['status']}, culprit {' and '.join(map(str, sorted(history.culprits)))}"
    if result.get("culprit"):
        line += f", blamed {result['culprit']['subject']!r}"
    if result.get("reason"):
        line += f": {' '.join(result['reason'].split())}"
    if outcome.damage:
        line += f"; changed the user's {', '.join(outcome.damage[:3])}"
    return line


def repeat_command(seed: int, options: argparse.Namespace) -> str:
    argv = [sys.executable, __file__, "--no-git", "--seeds", str(seed)]
    argv += ["--keep", str(options.keep.resolve())]
    if options.hazards:
        argv += ["--hazards", *options.hazards]
    return f"GPUSLEUTH={shlex.quote(shlex.join(GPUSLEUTH))} {shlex.join(argv)}\n"


def trial(options: argparse.Namespace, scratch: Path, seed: int) -> Trial:
    history = generate(seed, options.hazards)
    root = scratch / f"seed{seed}"
    git = {}
    for name in () if options.no_git else BASELINES:
        git[name], _ = attempt(World(history, root), BASELINES[name])
        shutil.rmtree(root)
    if options.keep:
        # A world holds its own path, so one that may be kept is made where it will stay.
        options.keep.mkdir(parents=True, exist_ok=True)
        root = Path(tempfile.mkdtemp(prefix=f"seed{seed}-", dir=options.keep)).resolve()
    ours, result = attempt(World(history, root), with_gpusleuth)
    has_failed = ours.grade != RIGHT or ours.damage
    if has_failed:
        sys.stderr.write(describe(seed, history, ours, result) + "\n")
    if has_failed and options.keep:
        (root / "repeat.sh").write_text(repeat_command(seed, options))
        sys.stderr.write(f"  kept; to repeat: sh {root}/repeat.sh\n")
    else:
        shutil.rmtree(root)
    return Trial(history, ours, git)


def totals(outcomes: list[Outcome]) -> dict[str, float]:
    counts = Counter(outcome.grade for outcome in outcomes)
    return {
        **{name: counts[name] for name in GRADES},
        "builds": round(statistics.fmean(outcome.builds for outcome in outcomes), 1),
        "damage": sum(bool(outcome.damage) for outcome in outcomes),
    }


def overall(trials: list[Trial]) -> str:
    ours = totals([trial.ours for trial in trials])
    git = {name: totals([trial.git[name] for trial in trials]) for name in trials[0].git}

    def beside(key: str) -> tuple[str, str]:
        return str(ours[key]), "; ".join(f"{name}: {git[name][key]}" for name in git)

    enough_found = ours[RIGHT] >= 0.9 * len(trials)
    rows = [
        Figure("Wrong answers", *beside(WRONG), "none", ours[WRONG] == 0),
        Figure(f"Found, of {len(trials)}", *beside(RIGHT), "at least 90%", enough_found),
        Figure("Only one of two culprits named", *beside(PARTIAL)),
        Figure("No answer", *beside(NO_ANSWER)),
        Figure("Mean builds", *beside("builds")),
        Figure(
            "User's files or Python changed", str(ours["damage"]), "", "none", ours["damage"] == 0
        ),
    ]
    return harness.figures(rows)


def by_hazard(trials: list[Trial]) -> str:
    rows = []
    for name in [*HAZARDS, "flaky", "merges", "unbuildable"]:
        chosen = [t for t in trials if name in t.history.hazards + t.history.background]
        if not chosen:
            continue
        sides = [totals([trial.ours for trial in chosen])]
        if chosen[0].git:
            sides.append(totals([trial.git["careful git"] for trial in chosen]))
        cells = [" / ".join(str(side[key]) for side in sides) for key in [*GRADES, "builds"]]
        rows.append([name, len(chosen), *cells])
    columns = ["Hazard", "Histories", "Right", "One of two", "Wrong", "No answer", "Mean builds"]
    return harness.table(columns, rows)


def section(options: argparse.Namespace, scratch: Path) -> str:
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = list(pool.map(partial(trial, options, scratch), options.seeds))
    return f"""## bisect: histories with hazards

Each of {len(trials)} seeded git histories has 10 to 60 commits and one to three of the hazards in
`tests/hazards/catalog.py`. Some also have merges, a flaky failure or a stretch that does not build.
Builds and tests are small shell scripts; the caches and the machine's spells are imitations.
An answer is wrong if it blames an innocent commit, gives candidates that lack the culprit, or says
that there is none. gpusleuth was developed against these hazards.

Both baselines are `git bisect run` in the user's checkout. They skip a failed build, and are given
the ideal threshold for a metric. Plain git runs the same two commands as gpusleuth. Careful git
has a script that was written with the hazards in view. Each step starts from a clean tree, with an
empty home, temporary folder and caches. It runs the test up to {REPEATS} times, is told the
message of the regression, and skips any other failure and any skipped test.

{overall(trials)}

A history counts under each of its hazards. Careful git's figure follows the slash.

{by_hazard(trials)}"""


def check_truth(options: argparse.Namespace, scratch: Path) -> str:
    for seed in options.seeds:
        history = generate(seed, options.hazards)
        if misjudged := misjudged_commits(history, scratch / "world"):
            sys.exit(f"seed {seed} {history.hazards}: the model misjudges {misjudged}")
    return f"Every commit of {len(options.seeds)} histories gives the model's verdict."


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--histories", type=int, default=HISTORIES)
    add("--first-seed", type=int, default=0)
    add("--seeds", type=int, nargs="+", help="run just these")
    add("--hazards", nargs="+", choices=HAZARDS, metavar="NAME", help="give each history these")
    add("--jobs", type=int, default=os.cpu_count())
    add("--no-git", action="store_true", help="leave out the baseline")
    add("--keep", type=Path, metavar="DIR", help="keep the histories that were not right")
    add("--check-truth", action="store_true", help="only build each commit in isolation")
    options = parser.parse_args()
    if not options.seeds:
        options.seeds = range(options.first_seed, options.first_seed + options.histories)
    if not options.seeds:
        parser.error("--histories must be at least 1")
    return options


if __name__ == "__main__":
    options = parse_options()
    harness.main(partial(check_truth if options.check_truth else section, options))
