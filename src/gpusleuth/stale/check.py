"""The entry point of `gpusleuth stale`."""

import os
from collections.abc import Callable
from pathlib import Path

from gpusleuth import units
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener, Progress
from gpusleuth.formats.paths import displayable
from gpusleuth.stale.advice import CLEAN_BUILDS, Adviser
from gpusleuth.stale.audit import verdict
from gpusleuth.stale.audit.journal import Journal, exclusive
from gpusleuth.stale.bot_log import changed_files, compare
from gpusleuth.stale.checks.survey import Survey, survey
from gpusleuth.stale.fix import repair
from gpusleuth.stale.folder import BuildFolder, locate
from gpusleuth.stale.result import Finding, Repair, StaleResult, Status, Unchecked
from gpusleuth.stale.why import explain, find_step

_URGENCY = {True: 0, None: 1, False: 2}


def stale(
    build_dir: str | Path,
    *,
    audit: bool = False,
    fix: bool = False,
    why: str | None = None,
    log: str | Path | None = None,
    changed: str | None = None,
    repo: str | Path | None = None,
    listener: Listener = SILENT,
) -> StaleResult:
    """Find the outputs of a Ninja or Make folder that are stale, or can go stale.

    By default nothing is built or written. `audit` reruns unchecked and suspect commands, and
    puts the folder back. `fix` rebuilds what is stale or suspect. `why` explains one output.
    With `log` and `changed`, a bot's build log is judged in place of the folder's own state.
    """
    _check_options(log, changed, alters_folder=audit or fix)
    warnings: list[str] = []

    def tell(notice: str) -> None:
        listener.warn(notice)
        warnings.append(notice)

    _undo_killed_audit(build_dir, tell)
    listener.progress(Progress("Reading the build graph"))
    folder = BuildFolder(build_dir)
    asked = find_step(folder, why) if why is not None else None

    def look(folder: BuildFolder, trusts_caches: bool = True) -> Survey:
        """After the first look, every cached object is either checked or compiled anew."""
        found = survey(folder, trusts_caches=trusts_caches)
        # No fix can match a clean build while some steps are unchecked.
        if audit or fix:
            return verdict.audit(folder, found, listener, tell, everything=audit)
        return found

    if log is not None and changed is not None:
        found = compare(folder, os.fspath(log), changed_files(folder, changed, repo), changed)
    else:
        found = look(folder, trusts_caches=False)
        warnings += _state_of_the_build(folder)
    adviser = Adviser(folder)
    findings = sorted(map(adviser.finding, found.faults), key=lambda f: _URGENCY[f.stale])
    explanation = explain(folder, asked, found.faults) if asked else None
    repaired = repair(folder, found, look, listener, tell) if fix else None
    is_known = not found.unchecked and (log is not None or bool(folder.built))
    status: Status = "faults" if findings else "clean" if is_known else "unverified"
    can_rerun = any(folder.reads(step).role != "sub-build" for step in found.unchecked)
    is_unsure = can_rerun or any(finding.certainty == "suspect" for finding in findings)
    return StaleResult(
        status=status,
        build_dir=displayable(folder.root),
        tool=folder.tool.name,
        steps=sum(not step.always for step in folder.graph.commands),
        audited=audit,
        findings=tuple(findings),
        unchecked=tuple(
            Unchecked(displayable(step.output), displayable(reason))
            for step, reason in found.unchecked.items()
        ),
        explanation=explanation,
        repair=repaired,
        warnings=tuple(map(displayable, [*warnings, *found.warnings])),
        next_steps=() if log else _next_steps(findings, repaired, is_unsure and not audit),
    )


def _check_options(log: object, changed: object, *, alters_folder: bool) -> None:
    if (log is None) != (changed is None):
        raise InputError("--log and --changed go together.", "Pass --log FILE --changed REV.")
    if log is not None and alters_folder:
        raise InputError("--log judges a bot's build, so it cannot go with --audit or --fix.")


def _undo_killed_audit(build_dir: str | Path, tell: Callable[[str], None]) -> None:
    root = os.path.abspath(build_dir)
    journal = Journal(root, tell)
    if not journal.is_left_over:
        return
    with exclusive(locate(root)):
        # The audit may have been alive, and have ended just now.
        if journal.is_left_over:
            tell("An earlier audit was killed. The files that it had changed were put back.")
            journal.recover()


def _state_of_the_build(folder: BuildFolder) -> list[str]:
    if not folder.built:
        return ["Nothing has been built here yet, so there is little to check."]
    if not folder.pending:
        return []
    first = folder.show(min(step.output for step in folder.pending))
    return [
        f"{folder.tool.name} itself has work to do: {units.count(len(folder.pending), 'output')}"
        f" (such as {first}) will be made again by the next build."
    ]


def _next_steps(
    findings: list[Finding], repaired: Repair | None, wants_audit: bool
) -> tuple[str, ...]:
    steps = []
    if wants_audit and not repaired:
        steps.append("Add --audit to rerun the suspect and unchecked commands, and know for sure.")
    if not repaired and any(finding.stale is not False for finding in findings):
        steps.append("Add --fix to rebuild what is stale or suspect.")
    if repaired and repaired.unchecked:
        steps.append("Run --fix on the folder of each inner build too, or build in a new folder.")
    elif repaired and not repaired.mended:
        steps.append(f"Not everything was fixed. See {repaired.log}, or build in a new folder.")
    if findings:
        steps.append(f"Make each finding's change, or it will come back. {CLEAN_BUILDS}")
    return tuple(steps)
