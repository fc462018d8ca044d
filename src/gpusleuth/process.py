"""Every child process starts here, and none outlives gpusleuth."""

import contextlib
import functools
import itertools
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from gpusleuth import watchdog
from gpusleuth.errors import CommandFailed, MissingProgram
from gpusleuth.records import Record

Argv = Sequence[str | Path]

#: A log keeps this much of a command's output, and then only its end.
LOG_HEAD_BYTES = 256 << 20
LOG_TAIL_BYTES = 16 << 20

#: As a value in `env`, it takes that variable out. No real value can hold this character.
UNSET = "\0"

_POLL_SECONDS = 0.1
# Git sets these for hooks and aliases. Inherited, they would aim every git at the user's checkout.
_GIT_LOCATIONS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"}
_child_numbers = itertools.count()
_watchdog_lock = threading.Lock()


class Cancelled(Exception):
    """The caller's `stop` event was set while a command ran."""


@dataclass(frozen=True)
class Output:
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def error_text(self) -> str:
        return self.stderr.decode(errors="replace").strip()


class Exit(Record, frozen=True):
    """How a user's command ended. `status` is the shell's: 128 + N after signal N."""

    status: int
    seconds: float
    timed_out: bool = False
    log_cut: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def signal_name(self) -> str | None:
        if self.timed_out or not 128 < self.status < 160:
            return None
        return signal.Signals(self.status - 128).name


def capture(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    check: bool = True,
    timeout: float | None = None,
) -> Output:
    """Run a program and return what it printed. `env` is added to ours."""
    pipe = subprocess.PIPE
    with _child(argv, cwd, env, sweep=False, stdin=pipe, stdout=pipe, stderr=pipe) as child:
        try:
            stdout, stderr = child.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise CommandFailed(f"{_spell(argv)} did not end within {timeout:g} s.") from None
    output = Output(child.returncode, stdout, stderr)
    if check and output.status:
        detail = "\n".join((output.error_text or output.text.strip()).splitlines()[-3:])
        raise CommandFailed(f"{_spell(argv)} failed with status {output.status}: {detail}")
    return output


@contextlib.contextmanager
def converse(argv: Argv, *, cwd: Path | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program with pipes on its input and output, for output too large to capture."""
    pipe = subprocess.PIPE
    with _child(
        argv, cwd, None, sweep=False, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as child:
        yield child


def run_shell(
    command: str,
    *,
    log: Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    stop: threading.Event | None = None,
    under: Argv = (),
) -> Exit:
    """Run a user's command line with no input, appending both of its streams to `log`.

    Whatever it started is killed when it ends. Raises `Cancelled` once `stop` is set.
    `under` is a program that starts the shell, such as a tracer.
    """
    started = time.monotonic()
    deadline = None if timeout is None else started + timeout
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with log.open("ab") as file:
        sink = _BoundedLog(file)
        with _child([*under, _shell(), "-c", command], cwd, env, sweep=True, **streams) as child:
            timed_out = not _copy_until_exit(child, sink, deadline, stop)
            seconds = time.monotonic() - started
        sink.finish()
    status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    return Exit(status, seconds, timed_out, sink.dropped > 0)


def start_detached(argv: Argv, *, log: Path, cwd: Path | None = None) -> subprocess.Popen[bytes]:
    """Start a program that goes on whatever happens to this process."""
    with log.open("ab") as file:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env=_inherited(),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _GIT_LOCATIONS}


@functools.cache
def _shell() -> str:
    # People type bash syntax; on Debian /bin/sh would reject it.
    return shutil.which("bash") or "/bin/sh"


def _spell(argv: Argv) -> str:
    return f"`{shlex.join([Path(argv[0]).name, *map(str, argv[1:])])[:200]}`"


@functools.cache
def _mark() -> str:
    """The name of the variable by which this process knows its descendants."""
    return f"GPUSLEUTH_CHILD_{os.urandom(16).hex()}"


@functools.cache
def _watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog.__file__, f"{_mark()}="],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        bufsize=0,
        start_new_session=True,
    )


# With its parent's mark, a fork would end its siblings' children as its own.
os.register_at_fork(after_in_child=_mark.cache_clear)
os.register_at_fork(after_in_child=_watchdog.cache_clear)


def _tell_watchdog(line: str) -> None:
    with _watchdog_lock, contextlib.suppress(BrokenPipeError):
        pipe = _watchdog().stdin
        assert pipe is not None
        pipe.write(line.encode())


@contextlib.contextmanager
def _child(
    argv: Argv, cwd: Path | None, env: Mapping[str, str] | None, *, sweep: bool, **streams: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """`sweep` looks for stragglers even after an orderly exit, which costs a scan of /proc."""
    number = str(next(_child_numbers))
    variables = {**_inherited(), **(env or {}), _mark(): number}
    _tell_watchdog("?\n")
    try:
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env={name: value for name, value in variables.items() if value != UNSET},
            start_new_session=True,
            **streams,
        )
    except FileNotFoundError as error:
        raise MissingProgram(f"Cannot run {argv[0]}: {error.filename} does not exist.") from None
    with child:
        try:
            _tell_watchdog(f"+{child.pid}\n")
            yield child
        finally:
            if sweep or child.poll() is None:
                watchdog.end_children({child.pid}, f"{_mark()}={number}\0".encode())
            _tell_watchdog(f"-{child.pid}\n")


class _BoundedLog:
    """Keeps the start and the end of a stream, so that a chatty test cannot fill the disk."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._room = LOG_HEAD_BYTES
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self.dropped = 0

    def write(self, chunk: bytes) -> None:
        if self._room > 0:
            self._room -= len(chunk)
            self._file.write(chunk)
            self._file.flush()
            return
        self._tail.append(chunk)
        self._tail_bytes += len(chunk)
        while self._tail_bytes > LOG_TAIL_BYTES:
            size = len(self._tail.popleft())
            self._tail_bytes -= size
            self.dropped += size

    def finish(self) -> None:
        if self.dropped:
            self._file.write(b"\n<...> gpusleuth left out %d bytes here\n" % self.dropped)
        self._file.writelines(self._tail)


def _copy_until_exit(
    child: subprocess.Popen[bytes],
    sink: _BoundedLog,
    deadline: float | None,
    stop: threading.Event | None,
) -> bool:
    """Return False on a time-out. The pipe may stay open in a daemon, so its end is no signal."""
    assert child.stdout is not None
    pipe = child.stdout.fileno()
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    is_open = True
    while child.poll() is None:
        wait = _POLL_SECONDS if deadline is None else deadline - time.monotonic()
        if wait <= 0:
            return False
        if stop is not None and stop.is_set():
            raise Cancelled
        wait = min(wait, _POLL_SECONDS)
        if not is_open:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(wait)
        elif poller.poll(wait * 1000):
            chunk = os.read(pipe, 1 << 20)
            sink.write(chunk)
            is_open = bool(chunk)
    # One read empties a pipe, and takes no more from a daemon that is still writing.
    if is_open and poller.poll(0):
        sink.write(os.read(pipe, 1 << 20))
    return True
