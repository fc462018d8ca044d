"""`gpusleuth logs`: summarise one log, or say what changed between two."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.testlog.commands import rerun
from gpusleuth.testlog.explaining.changes import TestChanges
from gpusleuth.testlog.explaining.grouping import group_failures
from gpusleuth.testlog.explaining.suspects import SeedPair, changed, pair_seeds, suspect_of
from gpusleuth.testlog.masking import mask
from gpusleuth.testlog.model import TestLog
from gpusleuth.testlog.reader import read_log
from gpusleuth.testlog.results import LogComparison, LogSummary, Status, Suspect
from gpusleuth.units import count

_MOST_ALARMS = 3
_JOB_ENDS = {"failed": "failed", "timed-out": "timed out", "cancelled": "was cancelled"}


def summarise_log(
    log: str | Path,
    *,
    test: str | None = None,
    seed_pattern: str | None = None,
    line_format: str | None = None,
    listener: Listener = SILENT,
) -> LogSummary:
    """Say what failed in one log: a file, an http(s) address, or `-` for standard input.

    `test` is the command that ran the tests, with `{seed}` where it takes the seed; it is used
    to write `reproduce`, and is not run. `seed_pattern` is a regular expression for the
    program's own seed line. `line_format` is one for a project's own result lines, with groups
    called `name`, `passed` and `failed`. A log without test results raises `InputError`.
    """
    read = read_results(log, seed_pattern, listener, line_format)
    failing = read.failing
    doubts = [] if read.has_failed else _doubts(read, read.alarms)
    plan = rerun.rerun(read, failing, test)
    return LogSummary(
        status=_status(read.has_failed, doubts),
        runners=list(read.runners),
        failing=[result.label for result in failing],
        passed=read.passed_count,
        skipped=_skip_count(read),
        unfinished=_unfinished(read),
        other_failures=list(read.stray_failures),
        seed=read.seed,
        machine=read.machine,
        groups=group_failures(read, failing),
        reproduce=plan.command,
        doubts=doubts,
        caveats=_gaps(read, "The log") + plan.caveats,
        next_steps=rerun.next_steps(failing, None, bool(read.seeds)),
    )


def compare_logs(
    before: str | Path,
    after: str | Path,
    *,
    test: str | None = None,
    seed_pattern: str | None = None,
    line_format: str | None = None,
    listener: Listener = SILENT,
) -> LogComparison:
    """Say which tests fare differently in `after`, what else changed, and what that points to.

    The arguments are those of `summarise_log`.
    """
    if before == after == "-":
        raise InputError("Standard input can hold only one of the logs.", "Save one to a file.")
    old, new = (read_results(log, seed_pattern, listener, line_format) for log in (before, after))
    tests = TestChanges(old, new)
    failing, seeds = tests.newly_failing, _seeds(tests)
    packages, machine = changed(old.packages, new.packages), changed(old.machine, new.machine)
    suspect, why = suspect_of(failing, seeds, packages, machine)
    strays = _new(old.stray_failures, new.stray_failures)
    doubts = [] if failing or strays else _doubts_between(tests)
    plan = rerun.rerun(new, failing, test)
    gaps = _gaps(old, "The earlier log") + _gaps(new, "The later log")
    next_steps = rerun.next_steps(failing, seeds.before if seeds.differs else None, False)
    if failing and packages and suspect != "environment":
        sides = ["LOG" if log == "-" else str(log) for log in (before, after)]
        command = shlex.join(
            ["gpusleuth", "bisect", "envs", *sides, "--test", plan.command or "CMD"]
        )
        step = f"If the packages are Python's, find the one to blame and its release: {command}"
        next_steps.insert(0 if suspect == "dependency" else len(next_steps), step)
    return LogComparison(
        status=_status(bool(failing or strays), doubts),
        runners=list(new.runners),
        newly_failing=[result.label for result in failing],
        newly_passing=tests.newly_passing,
        newly_skipped=tests.newly_skipped,
        absent=tests.absent,
        still_failing=tests.still_failing,
        unfinished=_unfinished(new),
        other_failures=list(new.stray_failures),
        seed_before=seeds.before.value if seeds.before else None,
        seed_after=seeds.after.value if seeds.after else None,
        changed_packages=packages,
        changed_machine=machine,
        suspect=suspect,
        why=why,
        groups=group_failures(new, failing),
        reproduce=plan.command,
        doubts=doubts,
        caveats=_cannot_show(tests, suspect, seeds) + gaps + plan.caveats,
        next_steps=next_steps,
    )


def read_results(
    source: str | Path, seed_pattern: str | None, listener: Listener, line_format: str | None = None
) -> TestLog:
    """Read a log that has to hold test results."""
    name = "standard input" if source == "-" else str(source)
    log = read_log(source, seed_pattern=seed_pattern, line_format=line_format)
    has_begun = log.stops_early and bool(log.runners)
    if not (log.tests or log.ran_any or log.unnamed_skips or log.stray_failures or has_begun):
        why = f": {log.runners[0]} ran no test" if log.runners else ""
        job = f" The job {_JOB_ENDS[log.job_end]}: {log.job_line}" if log.job_end else ""
        alarm = f" It does say: {log.alarms[0]}" if log.alarms else ""
        raise InputError(
            f"There are no test results in {name}{why}.{job or alarm}",
            "Give the output of GoogleTest, Catch2, doctest, CTest, lit, pytest, unittest or "
            "Bazel, JUnit XML or GoogleTest JSON. For a program that prints a line for each case, "
            "describe that line with --line-format.",
        )
    if line_format and "line-format" not in log.runners:
        listener.warn(f"The line format matches no line of {name}.")
    if seed_pattern and not any(seed.option is None for seed in log.seeds):
        listener.warn(f"The seed pattern matches no line of {name}.")
    return log


def _seeds(tests: TestChanges) -> SeedPair:
    """A log can hold several runs: what counts is the seed under which the failing test ran."""
    old, new = tests.before.seeds, tests.after.seeds
    if tests.newly_failing:
        first = tests.newly_failing[0]
        earlier = tests.earlier(first)
        old, new = (earlier.seeds if earlier else ()) or old, first.seeds or new
    return pair_seeds(old, new)


def _status(is_failing: bool, doubts: list[str]) -> Status:
    return "failing" if is_failing else "doubtful" if doubts else "passing"


def _skip_count(log: TestLog) -> int:
    return log.unnamed_skips + sum(test.outcome == "skipped" for test in log.tests)


def _unfinished(log: TestLog) -> list[str]:
    return [t.label for t in log.tests if t.outcome == "unfinished" and not t.is_wrapper]


def _new(before: Sequence[str], after: Sequence[str]) -> list[str]:
    known = set(map(mask, before))
    return [text for text in after if mask(text) not in known]


def _doubts(log: TestLog, alarms: Sequence[str]) -> list[str]:
    doubts = []
    # A failing test fails its job; a time limit is news all the same.
    if log.job_end and (log.job_end != "failed" or not log.failing):
        doubts.append(f"The job {_JOB_ENDS[log.job_end]}: {log.job_line}")
    doubts += [f"No test accounts for this: {alarm}" for alarm in alarms[:_MOST_ALARMS]]
    has_died = any(test.outcome in ("crashed", "timed-out") for test in log.failing)
    if not log.ran_any and not log.stops_early:
        doubts.append("Every test was skipped.")
    elif not log.passed_count and not log.failing and not log.unnamed_failures:
        doubts.append("No test has a result.")
    elif unfinished := _unfinished(log):
        doubts.append(f"{unfinished[0]} has no result: the log is cut, or the run died unseen.")
    elif log.stops_early and not has_died:
        doubts.append("A run lacks its closing summary: the log is cut, or the run died unseen.")
    return doubts


def _doubts_between(tests: TestChanges) -> list[str]:
    before, after = tests.before, tests.after
    doubts = _doubts(after, _new(before.alarms, after.alarms))
    if more := len(tests.newly_skipped) or max(0, after.unnamed_skips - _skip_count(before)):
        doubts.append(f"{count(more, 'test')} became skipped, which can hide a failure.")
    if after.unnamed_failures:
        doubts.append("The later log counts failures that it does not name, so they may be new.")
    if after.stray_failures:
        doubts.append("Both logs have a failure outside the tests, which can hide a new one.")
    if after.stops_early and tests.absent and not doubts:
        doubts.append(f"The later log stops before {count(len(tests.absent), 'test')} had run.")
    elif tests.absent and not any(map(tests.earlier, after.tests)):
        doubts.append("The logs have no test in common.")
    return doubts


def _gaps(log: TestLog, which: str) -> list[str]:
    gaps = []
    if log.is_cut:
        gaps.append(f"{which} is an excerpt, and says nothing of the tests that were cut from it.")
    elif log.stops_early:
        gaps.append(f"{which} has a run without its summary: later tests may never have run.")
    if log.unnamed_failures:
        gaps.append(f"{which} counts {count(log.unnamed_failures, 'failure')} without a name.")
    if log.may_hide_skips:
        gaps.append(f"{which} does not tell passed tests from skipped ones. Run lit without -q.")
    if "line-format" in log.runners:
        gaps.append(f"{which} has no totals that would show whether every case ran.")
    if retries := len(log.retried) + log.unnamed_retries:
        named = f", such as {log.retried[0]}" if log.retried else ""
        gaps.append(f"{which} has {count(retries, 'failure')} that the runner tried again{named}.")
    return gaps


def _cannot_show(tests: TestChanges, suspect: Suspect, seeds: SeedPair) -> list[str]:
    caveats = []
    if suspect != "none":
        caveats.append(
            "Two runs cannot tell a cause from chance, nor show a change in the source code."
        )
        caveats.append(
            "A log lists only what its own run installed; the base image's packages may differ."
            if tests.before.packages and tests.after.packages
            else "The logs do not both list installed packages, so those may differ."
        )
        shown = tests.before.machine.keys() & tests.after.machine.keys()
        if hidden := [fact for fact in ("kernel", "GPU") if fact not in shown]:
            caveats.append(f"The logs do not both show the {' or the '.join(hidden)}.")
        if not (seeds.before or seeds.after):
            caveats.append("Neither log shows a seed. If the tests print one, pass --seed-pattern.")
    unseen = [test for test in tests.newly_failing if tests.earlier(test) is None]
    if unseen and not tests.before.unnamed_passes:
        caveats.append(
            f"The earlier log does not name {count(len(unseen), 'failing test')}: they may not "
            "have run then. A seed can decide which tests exist."
        )
    if tests.after.unnamed_passes:
        caveats.append(
            "The later log does not name its passes, so a removed test looks like one that passes."
        )
    return caveats
