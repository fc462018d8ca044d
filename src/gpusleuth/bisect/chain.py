"""One answer leads to the next search: a package, then its release, then the commit.

Each search has a record of its own, inside that of the search that asked for it. So it tests its
own ends, and if it fails, the answers before it still stand.
"""

from collections.abc import Callable

from msgspec.structs import replace

from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.running.search_loop import replay
from gpusleuth.bisect.running.session import Session
from gpusleuth.bisect.store import Store
from gpusleuth.bisect.summary.kept_builds import still_kept
from gpusleuth.bisect.summary.summarise import summarise
from gpusleuth.errors import GpusleuthError
from gpusleuth.events import Listener
from gpusleuth.spaces.kinds import space_for
from gpusleuth.units import short_id

_CANDIDATES_NAMED = 6


def run_chain(store: Store, listener: Listener, interactive: bool | None = None) -> BisectResult:
    """Carry out every search that has not ended. The caller holds the run's lock."""

    def run_one(search: Store) -> BisectResult:
        space, ended = space_for(search.settings), search.saved_result()
        if ended and ended.status != "machine-unhealthy":
            space.recover(listener.warn)
            return still_kept(ended)
        if search is not store:
            listener.note(f"Going on to search {search.settings.kind}.")
            search.save_error(None)
        try:
            return Session(search, space, listener).run(interactive=interactive)
        except GpusleuthError as error:
            if search is not store:
                search.save_error(f"{error.message} {error.remedy}".strip())
            raise

    return _gather(store, run_one)


def chain_as_it_stands(store: Store) -> BisectResult:
    return _gather(store, _as_it_stands)


def _as_it_stands(search: Store) -> BisectResult:
    if ended := search.saved_result():
        return still_kept(ended)
    if error := search.saved_error():
        raise GpusleuthError(error)
    space = space_for(search.settings)
    return summarise(search, replay(search, space), space, None)


def _gather(store: Store, result_of: Callable[[Store], BisectResult]) -> BisectResult:
    result = result_of(store)
    if result.status == "paused":
        return result
    has_gone_deeper = False
    for further in store.further_searches():
        try:
            later = _gather(further, result_of)
        except GpusleuthError as error:
            why = f"{error.message} {error.remedy}".strip()
            warning = f"The search of {further.settings.kind} stopped: {why}"
            result = replace(result, warnings=(*result.warnings, warning))
            continue
        if result.status != "found" and later.status == "found":
            result = _replaced(result, later)
            continue
        if result.status != "found" and later.status != "paused":
            unplaced = (replace(step, position=None) for step in later.steps)
            result = replace(result, steps=(*result.steps, *unplaced))
            continue
        result = _joined(result, later, further.settings.kind)
        if later.status == "paused":
            return replace(
                result, status="paused", awaiting=later.awaiting, next_steps=later.next_steps
            )
        if later.status == "found" and not has_gone_deeper:
            result, has_gone_deeper = _with_finer_answer(result, later), True
    return result


def _joined(result: BisectResult, later: BisectResult, kind: str) -> BisectResult:
    """Positions are on the first search's line, so the later steps have none."""
    warnings = [*result.warnings, *later.warnings]
    if later.status not in ("found", "paused"):
        warnings.append(f"The search of {kind} ended as {later.status}. {_why(later)}")
    proof = [replace(check, why=f"{kind}: {check.why}") for check in later.proof]
    return replace(
        result,
        chain=(*result.chain, *later.chain),
        proof=(*result.proof, *proof),
        steps=(*result.steps, *(replace(step, position=None) for step in later.steps)),
        steps_taken=result.steps_taken + later.steps_taken,
        steps_skipped=result.steps_skipped + later.steps_skipped,
        builds=result.builds + later.builds,
        kept=tuple(dict.fromkeys([*result.kept, *later.kept])),
        warnings=tuple(dict.fromkeys(warnings)),
        next_steps=tuple(dict.fromkeys([*result.next_steps, *later.next_steps])),
    )


def _replaced(result: BisectResult, instead: BisectResult) -> BisectResult:
    """The first search gave no answer, and the one that was tried instead did."""
    earlier_steps = (replace(step, position=None) for step in result.steps)
    return replace(
        instead,
        command=result.command,
        folder=result.folder,
        folder_bytes=result.folder_bytes,
        steps=(*earlier_steps, *instead.steps),
        steps_taken=result.steps_taken + instead.steps_taken,
        steps_skipped=result.steps_skipped + instead.steps_skipped,
        builds=result.builds + instead.builds,
    )


def _with_finer_answer(result: BisectResult, later: BisectResult) -> BisectResult:
    result = replace(
        result,
        likely_cause=later.likely_cause or result.likely_cause,
        kernels=later.kernels or result.kernels,
        shift=result.shift or later.shift,
        reproduce=later.reproduce or result.reproduce,
    )
    if later.culprit is None:
        return result
    return replace(
        result,
        culprit=later.culprit,
        next_steps=tuple(dict.fromkeys([*later.next_steps, *result.next_steps])),
        other_culprits=later.other_culprits or result.other_culprits,
        via=(*result.via, *later.via),
        sides=later.sides,
        confidence=min(result.confidence or 1, later.confidence or 1),
    )


def _why(result: BisectResult) -> str:
    if not result.candidates:
        return result.reason
    named = [short_id(candidate) for candidate in result.candidates]
    which = f"are {', '.join(named)}"
    if len(named) > _CANDIDATES_NAMED:
        which = f"go from {named[0]} to {named[-1]}"
    skips = [s for s in result.steps if s.verdict == "skip" and s.sha in result.candidates]
    example = f" {short_id(skips[-1].sha)} was skipped: {skips[-1].reason}" if skips else ""
    return f"{result.reason} The candidates {which}.{example}"
