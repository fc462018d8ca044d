"""Start, resume, inspect, mark and remove bisect runs."""

from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect.git_script import writing
from gpusleuth.bisect.keywords import takes_options
from gpusleuth.bisect.option_table import Options
from gpusleuth.bisect.options import settings_for
from gpusleuth.bisect.result import BisectResult, Removed
from gpusleuth.bisect.running.probes import job_of
from gpusleuth.bisect.running.session import Session, discard_builds
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary import summarise
from gpusleuth.bisect.summary.model_opinion import with_reading
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.execute.pool import open_pool
from gpusleuth.execute.probe import DiscardRequest
from gpusleuth.git import Repository
from gpusleuth.search.entries import Built, Marked, TriageDone
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.tallies import marked_bounds
from gpusleuth.search.verdicts.judge import Criterion, Verdict
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace import in_place
from gpusleuth.workspace.worktree import Revision

_RepoPath = str | Path | None


@takes_options(Options)
def bisect(
    good: str,
    bad: str | None = None,
    *,
    dry_run: bool = False,
    emit_script: str | Path | None = None,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[Options],
) -> BisectResult:
    """Find the commit between `good` and `bad` (by default HEAD) at which a test began to fail.

    With `dry_run` or `emit_script` none of the user's commands is run, and the status is
    `planned`. Any other run is stored, under `name` if one is given, and can be resumed.
    """
    settings = settings_for(good, bad, options, listener)
    if dry_run or emit_script:
        return plan(settings, emit_script, listener)
    return start(settings, name, listener)


def plan(
    settings: Settings, emit_script: str | Path | None = None, listener: Listener = SILENT
) -> BisectResult:
    result = summarise.planned(settings)
    if emit_script is None:
        return result
    return writing.write(Path(emit_script), settings, result, listener)


def start(settings: Settings, name: str | None, listener: Listener) -> BisectResult:
    store = Store.create(settings, name)
    with store.running():
        listener.note(f"Run {store.name}; its record and logs are in {store.folder}")
        try:
            return Session(store, listener).run()
        except InputError:
            # Left in place, a run that never got going would stand as the latest.
            if not any(isinstance(entry, TriageDone) for entry in store.entries()):
                storage.remove(store.folder)
            raise


def learn_failure(settings: Settings, listener: Listener) -> Criterion | None:
    """Test both ends in private worktrees, and keep nothing. None if they show no regression."""
    store = Store.create(replace(settings, in_place=False, interactive=False, scheduler=None))
    with store.running():
        try:
            return Session(store, listener).triage()
        finally:
            storage.remove(store.folder)


def resume(
    run: str | None = None,
    *,
    repo: _RepoPath = None,
    interactive: bool | None = None,
    listener: Listener = SILENT,
) -> BisectResult:
    """Go on with a stored run, by default the latest. `interactive` changes its mode."""
    store = _open(repo, run)
    if interactive is False and store.settings.goal == "manual":
        raise InputError("This run has no test, so only you can judge it.", "Leave out --script.")
    with store.running():
        ended = store.saved_result()
        if ended and ended.status != "machine-unhealthy":
            in_place.recover(Repository(Path(store.settings.repository)), listener.warn)
            return summarise.still_kept(ended)
        return Session(store, listener).run(interactive=interactive)


def report(
    run: str | None = None, *, repo: _RepoPath = None, model: str | None = None
) -> BisectResult:
    """A run as it stands. With `model`, that model's reading is added to the likely cause."""
    result = _as_it_stands(_open(repo, run))
    return with_reading(result, model) if model else result


def mark(
    verdict: Verdict, revision: str | None = None, *, run: str | None = None, repo: _RepoPath = None
) -> BisectResult:
    """Overrule the verdict on a commit, by default the one probed last. This runs nothing."""
    store = _open(repo, run)
    state, source = SearchState(store.settings, store.entries()), GitSource(store.settings)
    marked = Marked(_revision_to_mark(state, source, revision), verdict)
    state.apply(marked)
    marked_bounds(state, source.history().whole)
    store.append(marked)
    return _as_it_stands(store)


def stop(run: str | None = None, *, repo: _RepoPath = None) -> BisectResult:
    """Interrupt a run that another process is carrying out. It can be resumed."""
    store = _open(repo, run)
    store.stop()
    return _as_it_stands(store)


def reset(
    run: str | None = None, *, repo: _RepoPath = None, listener: Listener = SILENT
) -> Removed:
    """Delete a run's record, logs and builds."""
    store = _open(repo, run)
    settings = store.settings
    with store.running():
        in_place.recover(Repository(Path(settings.repository)), listener.warn)
        try:
            with open_pool(scheduler=settings.scheduler, resource=settings.resource) as pool:
                discard_builds(pool, DiscardRequest(job_of(store)))
        except InputError as error:
            listener.warn(f"The builds on the workers were left there. {error.message}")
        storage.remove(store.folder)
    return Removed(store.name)


def _open(repo: _RepoPath, run: str | None) -> Store:
    return Store.open(Repository.around(repo), run)


def _as_it_stands(store: Store) -> BisectResult:
    is_running = store.is_running()
    if ended := store.saved_result():
        return summarise.still_kept(ended)
    state = SearchState(store.settings, store.entries())
    result = summarise.summarise(store, state, GitSource(store.settings).history(), None)
    return replace(result, status="running", next_steps=()) if is_running else result


def _revision_to_mark(state: SearchState, source: GitSource, typed: str | None) -> Revision:
    settings = state.settings
    probed = [entry.revision for entry in state.entries if isinstance(entry, Built)]
    if typed is None:
        if not probed:
            raise InputError("No commit has been probed yet.", "Name the commit to mark.")
        return next(iter(state.unreviewed), probed[-1])
    if sha := source.origin.find_commit(typed):
        is_before = sha != settings.old and source.origin.is_ancestor(sha, settings.old)
        if is_before or not source.origin.is_ancestor(sha, settings.new):
            raise InputError(f"{typed} is outside the range of this run.", "Check the revision.")
        return Revision(sha)
    for inside in (revision for revision in reversed(probed) if revision.submodules):
        if sha := source.repository_of(inside).find_commit(typed):
            return inside.at(sha)
    raise source.origin.unknown_revision(typed)
