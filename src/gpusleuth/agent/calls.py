"""Carry out a tool call in a gpusleuth process of its own.

So the answer is the command line's, a call can be interrupted, and the server stays free.
"""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio
import msgspec

from gpusleuth import process, storage
from gpusleuth.agent import answers
from gpusleuth.agent.answers import Json
from gpusleuth.agent.arguments import Arguments
from gpusleuth.errors import GpusleuthError, InputError

#: Without -P, a `click.py` in the checkout under review would be imported in place of ours.
GPUSLEUTH = (sys.executable, "-P", "-m", "gpusleuth")
POLL_SECONDS = 0.05

_KEPT_SECONDS = 7 * 86400
_TIDYING_SECONDS = 30
_TAIL_BYTES = 2000
_REDIRECTED = 'exec >"$1" 2>"$2" </dev/null; shift 2; exec "$@"'
_COMPLAINT = re.compile(r"^(?:gpusleuth|Error): ", re.MULTILINE)
#: The statuses with which a command has printed a result: fine, a finding, could not tell.
_ANSWERED = (0, 1, 3)

ProgressReporter = Callable[[int, str], Awaitable[None]]


@dataclass(frozen=True)
class Finished:
    result: Json
    exit_status: int
    file: Path

    def answer(self, progress: str | None = None) -> Json:
        return answers.answer(self.result, self.exit_status, self.file, progress)


class Call:
    """One call of a tool, with a folder for what its answer leaves out."""

    def __init__(self, tool: str, arguments: Arguments, report: ProgressReporter) -> None:
        self.repo = Path(arguments.repo or ".").absolute()
        if not self.repo.is_dir():
            raise InputError(f"{self.repo} is not a folder.", "Give `repo` a checkout.")
        _calls_folder().mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix=f"{tool}-", dir=_calls_folder()))
        self._report = report
        self._ticks = itertools.count(1)

    async def run(self, command: Sequence[str], words: Sequence[str]) -> Finished:
        """Raises the command's own complaint, if it gives no result."""
        file, log = self.folder / "result.json", self.folder / "progress.log"
        log.touch()
        argv = [*GPUSLEUTH, *command, "--json", *words]
        redirected: process.Argv = ["/bin/sh", "-c", _REDIRECTED, "sh", file, log, *argv]
        with process.converse(redirected, cwd=self.repo) as child:
            try:
                await self._follow(child, log)
            finally:
                await _interrupt(child)
        if child.returncode not in _ANSWERED or not file.stat().st_size:
            raise failure(child.returncode, log)
        return Finished(msgspec.json.decode(file.read_bytes()), child.returncode, file)

    async def _follow(self, child: subprocess.Popen[bytes], log: Path) -> None:
        told = ""
        while child.poll() is None:
            if (line := tail(log).rpartition("\n")[2]) != told:
                told = line
                await self._report(next(self._ticks), line)
            await anyio.sleep(POLL_SECONDS)


def failure(exit_status: int, log: Path) -> GpusleuthError:
    return GpusleuthError(complaint(log), f"Exit status {exit_status}; its output is in {log}")


def complaint(log: Path) -> str:
    return _COMPLAINT.split(tail(log))[-1]


def tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read(_TAIL_BYTES).decode(errors="replace").strip()


def forget_old_calls() -> None:
    for folder in _calls_folder().glob("*"):
        # Another server may be doing the same.
        with contextlib.suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                storage.remove(folder)


def _calls_folder() -> Path:
    return storage.home() / "mcp"


async def _interrupt(child: subprocess.Popen[bytes]) -> None:
    """As Ctrl+C would, so that a cancelled audit puts the build folder back."""
    child.send_signal(signal.SIGINT)
    with anyio.move_on_after(_TIDYING_SECONDS, shield=True):
        while child.poll() is None:
            await anyio.sleep(POLL_SECONDS)
