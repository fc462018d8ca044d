"""The bisect tools. A run goes on in a detached process, so it outlives the call and the client."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import anyio

from gpusleuth import process
from gpusleuth.agent import arguments
from gpusleuth.agent.answers import Json
from gpusleuth.agent.calls import GPUSLEUTH, POLL_SECONDS, Call, Outcome, failure, tail
from gpusleuth.bisect.store import Store
from gpusleuth.errors import InputError
from gpusleuth.git import Repository

_LOG_NAME = "progress.log"
#: The exit statuses of a run that has concluded or paused.
_ORDERLY = (0, 3)


async def start(call: Call, given: arguments.BisectStart) -> Json:
    if given.dry_run:
        return (await call.run(["bisect"], given.words())).answer()
    name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"
    return await _detach(call, name, ["bisect", "--yes", f"--name={name}", *given.words()])


async def status(call: Call, given: arguments.BisectStatus) -> Json:
    store = Store.open(Repository.around(call.repo), given.run)
    with anyio.move_on_after(given.wait):
        while store.is_running():
            await anyio.sleep(POLL_SECONDS)
    return await _as_it_stands(call, store.name)


async def mark(call: Call, given: arguments.BisectMark) -> Json:
    marked = await call.run(["bisect", "mark"], given.words())
    if given.resume and marked.result["status"] == "paused":
        return await resume(call, arguments.BisectResume(run=marked.result["run"]))
    return _with_progress(marked)


async def resume(call: Call, given: arguments.BisectResume) -> Json:
    store = Store.open(Repository.around(call.repo), given.run)
    if given.interactive and given.script:
        raise InputError("`interactive` and `script` exclude each other.", "Give one of them.")
    if store.is_running():
        raise InputError(
            f"The run {store.name} is going on.", "Poll bisect_status, or call bisect_cancel first."
        )
    words = arguments.BisectResume(
        run=store.name, interactive=given.interactive, script=given.script
    ).words()
    return await _detach(call, store.name, ["bisect", "resume", *words])


async def cancel(call: Call, given: arguments.BisectRun) -> Json:
    return _with_progress(await call.run(["bisect", "stop"], given.words()))


async def _detach(call: Call, name: str, words: Sequence[str]) -> Json:
    """Return once the input has been accepted, and the run holds its lock or is over."""
    repository, log = Repository.around(call.repo), call.folder / "detached.log"
    child = process.start_detached([*GPUSLEUTH, *words], log=log, cwd=call.repo)
    while child.poll() is None and not _is_running(repository, name):
        await anyio.sleep(POLL_SECONDS)
    if child.returncode is not None and child.returncode not in _ORDERLY:
        raise failure(child.returncode, log)
    # With the run, where a later server finds why it stopped.
    log.rename(Store.open(repository, name).folder / _LOG_NAME)
    return await _as_it_stands(call, name)


def _is_running(repository: Repository, name: str) -> bool:
    try:
        return Store.open(repository, name).is_running()
    except InputError:
        return False


async def _as_it_stands(call: Call, name: str) -> Json:
    return _with_progress(await call.run(["bisect", "status"], [name]))


def _with_progress(outcome: Outcome) -> Json:
    """A run that ended with an error is `paused` too, and only its output says so."""
    log = Path(outcome.result["folder"], _LOG_NAME)
    is_unfinished = outcome.result["status"] in ("running", "paused")
    return outcome.answer(tail(log) if is_unfinished and log.exists() else None)
