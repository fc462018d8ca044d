"""One run of a command, as a request that any worker can carry out."""

import shlex
import tempfile
import threading
from pathlib import Path

from gpusleuth import process
from gpusleuth.errors import InputError
from gpusleuth.execute.scheduling import GpuRequest
from gpusleuth.flake import listings
from gpusleuth.records import Record
from gpusleuth.testlog.model import TestLog
from gpusleuth.testlog.read_outcome import edges_of, why_nothing_ran
from gpusleuth.testlog.reader import read_log

#: Linux takes no argument above 128 KiB, and a shell's command line is one.
_LONGEST_ARGUMENT = 100_000
_TAIL_BYTES = 600


class RunRequest(GpuRequest, frozen=True):
    command: str
    folder: str
    timeout: float | None
    seed_pattern: str | None = None
    line_format: str | None = None
    #: The runner whose listing of tests the command prints, if it does.
    listing: str | None = None


class RunReply(Record, frozen=True):
    exit: process.Exit
    log: TestLog
    listed: list[str]
    #: The last lines of the output.
    tail: str
    #: Whether a runner that is not known says that it ran no test.
    says_nothing_ran: bool = False

    @property
    def last_line(self) -> str:
        return self.tail.rpartition("\n")[2]


def carry_out(request: RunRequest, stop: threading.Event) -> RunReply:
    folder = Path(request.folder)
    if not folder.is_dir():
        raise InputError(
            f"The folder {folder} does not exist where the tests are to run.",
            "Every worker needs the tests at the same path, as on a shared file system.",
        )
    with tempfile.TemporaryDirectory(prefix="gpusleuth-flake-") as scratch:
        output, command = Path(scratch, "output"), request.command
        if len(command.encode(errors="replace")) > _LONGEST_ARGUMENT:
            script = Path(scratch, "command")
            script.write_text(command, errors="surrogateescape")
            command = f". {shlex.quote(str(script))}"
        ended = process.run_shell(
            command, log=output, cwd=folder, env=request.env, timeout=request.timeout, stop=stop
        )
        log = read_log(
            output, seed_pattern=request.seed_pattern, line_format=request.line_format, ended=ended
        )
        is_listing = request.listing is not None and not (log.passed_count or log.failing)
        text = output.read_text(errors="replace") if is_listing else ""
        listed, tail = listings.names_in(text, request.listing), _tail(output)
        is_empty = not log.runners and why_nothing_ran(log, edges_of(output), ended) is not None
        return RunReply(ended, log, listed, tail, is_empty)


def _tail(output: Path) -> str:
    with output.open("rb") as file:
        file.seek(max(0, output.stat().st_size - _TAIL_BYTES))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-4:])
