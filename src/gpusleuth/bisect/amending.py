"""What `resume` can change about a stored run, and what it must leave as it was."""

import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth.bisect.general_settings import checked_pattern
from gpusleuth.bisect.store import Store
from gpusleuth.errors import InputError
from gpusleuth.git import Repository
from gpusleuth.search.entries import Built, Entry, Ran, SearchedOn, TriageDone
from gpusleuth.spaces.kinds import space_for
from gpusleuth.spaces.settings import COMMITS, Settings
from gpusleuth.testlog.read_outcome import matches
from gpusleuth.workspace import in_place
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.recipe import Recipe


def judge_again(store: Store, expect: str) -> None:
    """Read the stored logs for another `--expect`. Nothing changes unless the bad end matches."""
    settings, pattern = store.settings, checked_pattern(expect, "--expect")
    if settings.goal not in ("test", "build") or not pattern:
        raise InputError(
            "--expect picks out a failure by its output, and this run has none to pick.",
            "Give a pattern, in a run with a failing test or build.",
        )
    entries = [_read_again(entry, store.folder, pattern) for entry in store.entries()]
    bad = settings.for_search(space_for(settings)).bad
    at_bad = [e for e in entries if isinstance(e, Ran) and e.point == bad and e.outcome.failed]
    if at_bad and not any(ran.outcome.expected for ran in at_bad):
        raise InputError(
            f"--expect {expect!r} matches no failure of the bad end, so the run stays as it was.",
            f"Take the pattern from {store.folder / at_bad[-1].log}",
        )
    recipe = replace(settings.recipe, test=replace(settings.recipe.test, expect=pattern))
    # Where the search went on after a culprit followed from the old verdicts.
    kept = [entry for entry in entries if not isinstance(entry, SearchedOn)]
    store.amend(replace(settings, recipe=recipe), kept)


def _read_again(entry: Entry, folder: Path, pattern: str) -> Entry:
    match entry:
        case Ran(outcome=outcome, log=log) if log:
            return replace(entry, outcome=replace(outcome, expected=matches(folder / log, pattern)))
        case Built(failure=failure, log=log) if failure and log:
            return replace(entry, failure=replace(failure, expected=matches(folder / log, pattern)))
        case TriageDone(criterion):
            # Of several failing tests, the pattern may mean any.
            watched = criterion.watched if len(criterion.watched) == 1 else ()
            return TriageDone(replace(criterion, expect=pattern, watched=watched))
    return entry


def ask_for_hunks(store: Store) -> None:
    if store.settings.kind != COMMITS:
        raise InputError("--hunks splits a commit, and this run searches none.", "Leave it out.")
    # The searches of dependencies are kept only while their settings follow the first one's.
    for search in reversed(store.with_further_searches()):
        if not search.settings.hunks:
            search.amend(replace(search.settings, hunks=True))


def digest_of(recipe: Recipe) -> str:
    return hashlib.sha256(msgspec.json.encode(recipe, order="sorted")).hexdigest()[:16]


def describe_edited_recipe(settings: Settings) -> str | None:
    root = Path(settings.repository)
    file = recipes.locate(root, settings.recipe_file)
    if settings.recipe_digest is None or file is None or in_place.lent_from(Repository(root)):
        return None
    try:
        if digest_of(recipes.load(file)) == settings.recipe_digest:
            return None
    except InputError:
        pass
    return (
        f"{file} has changed since this run began. The change is ignored, since the steps so far "
        "used the old recipe: start a new run to use it. `resume --expect` changes the pattern."
    )
