"""The bisect tools. A run goes on in a detached process, so it outlives the call and the client."""

import os
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import anyio
from msgspec.structs import replace

from gpusleuth import process, storage
from gpusleuth.agent import arguments
from gpusleuth.agent.answers import Json
from gpusleuth.agent.calls import GPUSLEUTH, POLL_SECONDS, Call, Finished, complaint, failure, tail
from gpusleuth.bisect.store import Store, owner_of
from gpusleuth.errors import GpusleuthError, InputError

#: The exit statuses of a run that has concluded or paused.
_ORDERLY = (0, 3)


def starter(*subcommand: str) -> Callable[[Call, arguments.Arguments], Awaitable[Json]]:
    """The handler that starts a search of commits, or of the kind that `subcommand` names."""

    async def start(call: Call, given: arguments.Arguments) -> Json:
        if getattr(given, "dry_run", False):
            return (await call.run(["bisect", *subcommand], given.words())).answer()
        run = _Run(call, f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}")
        return await run.detach([*subcommand, "--yes", f"--name={run.name}", *given.words()])

    return start


async def status(call: Call, given: arguments.BisectStatus) -> Json:
    run = _Run(call, given.run)
    with anyio.move_on_after(given.wait):
        while run.is_running():
            await anyio.sleep(POLL_SECONDS)
    return await run.as_it_stands()


async def mark(call: Call, given: arguments.BisectMark) -> Json:
    run = _Run(call, given.run)
    marked = await run.ask("mark", replace(given, run=run.name).words())
    if given.resume and marked.result["status"] == "paused":
        return await run.detach(["resume", "--", run.name])
    return run.answer(marked)


async def resume(call: Call, given: arguments.BisectResume) -> Json:
    run = _Run(call, given.run)
    if given.interactive and given.script:
        raise InputError("`interactive` and `script` exclude each other.", "Give one of them.")
    if run.open().is_running():
        raise InputError(
            f"The run {run.name} is going on.", "Poll bisect_status, or call bisect_cancel first."
        )
    return await run.detach(["resume", *replace(given, run=run.name).words()])


async def cancel(call: Call, given: arguments.BisectRun) -> Json:
    run = _Run(call, given.run)
    return run.answer(await run.ask("stop", ["--", run.name]))


class _Run:
    """A run, and the log of its detached process.

    A run that meets bad input deletes itself, so the log is kept elsewhere, to say why.
    """

    def __init__(self, call: Call, name: str | None) -> None:
        self._call = call
        self._owner = owner_of(call.repo)
        self._log_folder = storage.space_for(self._owner) / "detached"
        self.name = name or self._latest_name()

    def open(self) -> Store:
        return Store.open(self._owner, self.name)

    def is_running(self) -> bool:
        store = self._stored(self.name)
        return store is not None and store.is_running()

    async def detach(self, words: Sequence[str]) -> Json:
        """Return once the run holds its lock, or is over."""
        log = self._log_folder / f"{self.name}.log"
        storage.write_whole(log, b"")
        child = process.start_detached([*GPUSLEUTH, "bisect", *words], log=log, cwd=self._call.repo)
        while child.poll() is None and not self.is_running():
            await anyio.sleep(POLL_SECONDS)
        if child.returncode is not None and child.returncode not in _ORDERLY:
            raise failure(child.returncode, log.rename(self._call.folder / "progress.log"))
        return await self.as_it_stands()

    async def as_it_stands(self) -> Json:
        return self.answer(await self.ask("status", ["--", self.name]))

    async def ask(self, subcommand: str, words: Sequence[str]) -> Finished:
        try:
            return await self._call.run(["bisect", subcommand], words)
        except GpusleuthError:
            if (log := self._logs().get(self.name)) and not self._stored(self.name):
                gone = f"The run {self.name} is no longer stored. It ended with:"
                raise InputError(gone, complaint(log)) from None
            raise

    def answer(self, outcome: Finished) -> Json:
        """A run that stopped on an error is `paused` too, and only its output says so."""
        log = self._logs().get(self.name)
        is_unfinished = outcome.result["status"] in ("running", "paused")
        return outcome.answer(tail(log) if log and is_unfinished else None)

    def _latest_name(self) -> str:
        """It may have deleted itself, and then an earlier run's culprit must not answer for it."""
        store, logs = self._stored(None), self._logs()
        began = (store.folder / "started").stat().st_mtime if store else 0
        later = [name for name, log in logs.items() if log.stat().st_mtime > began]
        gone = [name for name in later if not self._stored(name)]
        return max(gone) if gone else Store.open(self._owner).name

    def _logs(self) -> dict[str, Path]:
        return {log.stem: log for log in self._log_folder.glob("*.log")}

    def _stored(self, name: str | None) -> Store | None:
        try:
            return Store.open(self._owner, name)
        except GpusleuthError:
            return None
