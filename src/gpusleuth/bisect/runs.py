"""Start, resume, inspect, mark and remove bisect runs."""

import contextlib
from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect import amending
from gpusleuth.bisect.chain import chain_as_it_stands, run_chain
from gpusleuth.bisect.git_script import writing
from gpusleuth.bisect.keywords import takes_options
from gpusleuth.bisect.option_table import Options
from gpusleuth.bisect.options import settings_for
from gpusleuth.bisect.result import BisectResult, Removed
from gpusleuth.bisect.running.probes import job_of
from gpusleuth.bisect.running.search_loop import replay
from gpusleuth.bisect.running.session import Session, discard_builds
from gpusleuth.bisect.store import Store, owner_of
from gpusleuth.bisect.summary import summarise
from gpusleuth.bisect.summary.model_opinion import with_reading
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.execute.probe import DiscardRequest
from gpusleuth.execute.scheduling import open_pool
from gpusleuth.search.entries import Built, Marked, TriageDone
from gpusleuth.search.points import Point
from gpusleuth.search.tallies import marked_bounds
from gpusleuth.search.verdicts.judge import Criterion, Verdict
from gpusleuth.spaces.base import Space
from gpusleuth.spaces.kinds import space_for
from gpusleuth.spaces.settings import Settings

_RepoPath = str | Path | None


@takes_options(Options)
def bisect(
    good: str | None = None,
    bad: str | None = None,
    *,
    dry_run: bool = False,
    emit_script: str | Path | None = None,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[Options],
) -> BisectResult:
    """Find the commit between `good` and `bad` (by default HEAD) at which a test began to fail.

    With no `good`, or one that fails, the search steps back until a commit passes.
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
    result = summarise.planned(space_for(settings))
    if emit_script is None:
        return result
    if settings.asked and settings.asked.good is None:
        raise InputError("`git bisect` needs a good commit to start from.", "Give --good REV.")
    return writing.write(Path(emit_script), settings, result, listener)


def start(settings: Settings, name: str | None, listener: Listener) -> BisectResult:
    return carry_out(Store.create(settings, name), listener)


def carry_out(store: Store, listener: Listener) -> BisectResult:
    with store.running():
        listener.note(f"Run {store.name}; its record and logs are in {store.folder}")
        try:
            return run_chain(store, listener)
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
            return Session(store, space_for(store.settings), listener).triage()
        finally:
            storage.remove(store.folder)


def resume(
    run: str | None = None,
    *,
    repo: _RepoPath = None,
    interactive: bool | None = None,
    expect: str | None = None,
    hunks: bool = False,
    listener: Listener = SILENT,
) -> BisectResult:
    """Go on with a stored run, by default the latest.

    `interactive` changes its mode, `expect` judges its stored logs again by that pattern, and
    `hunks` goes on to search the culprit's hunks.
    """
    store = _open(repo, run)
    if interactive is False and store.settings.goal == "manual":
        raise InputError("This run has no test, so only you can judge it.", "Leave out --script.")
    with store.running():
        if expect is not None:
            amending.judge_again(store, expect)
        if hunks:
            amending.ask_for_hunks(store)
        if store.saved_result() and (notice := amending.describe_edited_recipe(store.settings)):
            listener.warn(notice)
        return run_chain(store, listener, interactive)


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
    search, space, point = _point_to_mark(store, revision)
    state, marked = replay(search, space), Marked(point, verdict)
    state.apply(marked)
    marked_bounds(state, space.line(whole=True))
    search.append(marked)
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
        searches = [
            (search, space_for(search.settings)) for search in store.with_further_searches()
        ]
        for _, space in searches:
            space.recover(listener.warn)
        try:
            with open_pool(scheduler=settings.scheduler, resource=settings.resource) as pool:
                for search, space in searches:
                    discard_builds(pool, DiscardRequest(job_of(search, space)))
        except InputError as error:
            listener.warn(f"The builds on the workers were left there. {error.message}")
        for _, space in searches:
            for path in space.files_outside_run():
                storage.remove(path)
        storage.remove(store.folder)
    return Removed(store.name)


def _open(repo: _RepoPath, run: str | None) -> Store:
    return Store.open(owner_of(repo), run)


def _as_it_stands(store: Store) -> BisectResult:
    is_running = store.is_running()
    result = chain_as_it_stands(store)
    if is_running and result.status == "paused":
        return replace(result, status="running", next_steps=())
    return result


def _point_to_mark(store: Store, typed: str | None) -> tuple[Store, Space, Point]:
    """In the latest search of the run that knows it."""
    *later, first = reversed(store.with_further_searches())
    for search in later:
        with contextlib.suppress(InputError):
            return _point_in(search, typed)
    return _point_in(first, typed)


def _point_in(search: Store, typed: str | None) -> tuple[Store, Space, Point]:
    space = space_for(search.settings)
    state = replay(search, space)
    probed = [entry.point for entry in state.entries if isinstance(entry, Built)]
    if typed is not None:
        return search, space, space.parse(typed, probed)
    if not probed:
        raise InputError(f"No {space.noun} has been probed yet.", f"Name the {space.noun} to mark.")
    return search, space, next(iter(state.unreviewed), probed[-1])
