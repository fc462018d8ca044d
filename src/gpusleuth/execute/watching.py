"""Run a slot's commands, now and then under strace, and say how far they kept to their commit."""

import contextlib
import functools
import json
import os
import re
import shlex
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from gpusleuth import process, storage, trace
from gpusleuth.execute import own_code
from gpusleuth.execute.shared_files import Author, SharedFiles
from gpusleuth.testlog import read_outcome
from gpusleuth.testlog.outcome import Note
from gpusleuth.workspace import caches
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.slot import Slot, lock_for

#: So many builds are traced, each with its first test run, before there is any cause to.
_FIRST_BUILDS = 2
_MOST_NOTES_OF_A_TOPIC = 5
_USES_PTRACE = re.compile(
    r"(?<![\w.-])(gdb|cuda-gdb|rocgdb|lldb|strace|ltrace|rr|compute-sanitizer|cuda-memcheck|ncu"
    r"|nsys|sudo)(?![\w./-])|-fsanitize=\S*(address|leak)"
)
_COMPLAINT = re.compile(r"ptrace|PTRACE_|no new privileges|effective uid is not 0")


class _Watch(msgspec.Struct):
    """What is known of one run on this machine. It lies beside the slots."""

    shared: SharedFiles = msgspec.field(default_factory=SharedFiles)
    builds: int = 0
    #: Caches in the user's home that were filled before the run. Tests get empty ones.
    hidden: set[str] = set()
    #: The builds that had a test run traced.
    tested: set[int] = set()
    #: For "build" and "test": why that kind of command is no longer traced.
    disturbed: dict[str, str] = {}
    #: The kinds of command that ran code from the user's checkout, which may differ at any commit.
    straying: set[str] = set()
    #: The variables that led a test to the user's checkout, and now point at the worktree.
    variables: set[str] = set()
    #: What a test wrote while it ran other code, and so perhaps made from the user's code.
    tainted: set[str] = set()


class Watcher:
    """For one build, or one test run. `notes` and `not_run` are complete after `conclude`."""

    def __init__(
        self,
        run: str,
        slot: Slot,
        setup: Setup,
        *,
        is_test: bool,
        fresh: bool,
        may_trace: bool = True,
        wants_inputs: bool = False,
    ) -> None:
        #: One for each command that was traced, and counts.
        self.traces: list[trace.Trace] = []
        self._wants_inputs = wants_inputs
        self._may_trace = may_trace
        self._file = _file_of(slot.folder.parent, run)
        self._slot = slot
        self._kind = "test" if is_test else "build"
        self._fresh = fresh
        self._commands: list[str] = []
        self._notes: list[Note] = []
        self._objection: str | None = None
        if not is_test:
            with self._watch() as watch:
                watch.builds += 1
                slot.note_build_number(watch.builds)
        self._author = Author(repr(setup), slot.state.build_number, is_test)

    def run(
        self,
        command: str,
        *,
        log: Path,
        cwd: Path,
        env: Mapping[str, str],
        timeout: float | None = None,
        stop: threading.Event | None = None,
    ) -> process.Exit:
        """As `process.run_shell`. It runs twice only where the traced run cannot count."""
        self._commands.append(command)
        redirection = self._slot.redirection
        if self._author.is_test:
            with self._watch() as watch:
                env = {**env, **redirection.variables(watch.variables, {**os.environ, **env})}
                if hidden := sorted(map(Path, watch.hidden)):
                    home = caches.home_without(hidden, caches.beside(self._slot.prefix))
                    env = {**env, "HOME": str(home)}
        elif objection := own_code.objection_to_build_command(command, redirection):
            self._objection = objection
            return process.Exit(1, 0.0)
        plainly = functools.partial(
            process.run_shell, command, log=log, cwd=cwd, env=env, timeout=timeout, stop=stop
        )
        log_size = log.stat().st_size
        record = self._slot.folder / "trace"
        with self._turn():
            self._move_caches_aside()
            if not self._may_trace or not self._wants_trace(command):
                return plainly()
            started = time.time()
            is_test = self._author.is_test
            prefix = trace.detached_prefix(record, failures=is_test, examines=self._wants_inputs)
            ended = plainly(under=prefix)
            seen = trace.read(record, str(cwd))
            storage.remove(record)
            disturbance = _disturbance(ended, seen, log)
            is_redirected = self._redirect_variables(seen, command, env)
            is_redirected |= self._hide_older_cache(seen)
            shared = self._take_in(seen, command, started, disturbance, counts=not is_redirected)
            is_cache_moved = shared and self._author.is_test and self._move_caches_aside()
            if not disturbance and not is_cache_moved and not is_redirected:
                self.traces.append(seen)
                self._notes += [Note("traced"), *(Note("shared-file", path) for path in shared)]
                if not (self._author.is_test and self._slot.recipe.test.metric):
                    return ended
                # Tracing slows a benchmark down, so that run was only its warm-up.
                os.truncate(log, log_size)
                return plainly()
        if disturbance:
            self._notes.append(Note("untraced", disturbance))
        os.truncate(log, log_size)
        return self.run(command, log=log, cwd=cwd, env=env, timeout=timeout, stop=stop)

    def conclude(self) -> tuple[tuple[Note, ...], str | None]:
        """The notes, and why the commands say nothing about this commit, if that is so."""
        slot, events = self._slot, self._slot.python.take_events()
        if not self._author.is_test:
            # A build may well use an installed release of the project, as compilers do.
            events = [event for event in events if event[0] != "installed"]
        commands = " ".join(self._commands)
        imported = own_code.objection_to_imports(events, commands, slot.redirection)
        redirected = slot.redirection.redirected() + [p for k, p in events if k == "redirected"]
        notes = self._notes + [Note("redirected", what) for what in redirected]
        topics = {note.topic for note in notes}
        kept: list[Note] = []
        for topic in sorted(topics - {"traced"} if "untraced" in topics else topics):
            of_topic = dict.fromkeys(note for note in notes if note.topic == topic)
            kept += list(of_topic)[:_MOST_NOTES_OF_A_TOPIC]
        objection = self._objection or imported
        return tuple(kept), objection and f"the {self._kind} ran other code: {objection}"

    def _wants_trace(self, command: str) -> bool:
        author = self._author
        with self._watch() as watch:
            is_first = not author.is_test or author.build not in watch.tested
            has_cause = watch.shared.needs_watching(tests=author.is_test)
            is_due = is_first and (self._fresh or author.build <= _FIRST_BUILDS or has_cause)
            is_due |= self._kind in watch.straying
            is_due |= author.is_test and watch.shared.has_test_cache()
            if not is_due:
                return False
            obstacle = watch.disturbed.get(self._kind) or self._obstacle(command)
        if obstacle:
            self._notes.append(Note("untraced", obstacle))
        return obstacle is None

    def _obstacle(self, command: str) -> str | None:
        if found := _USES_PTRACE.search(command):
            return f"{shlex.quote(found[0])} does not work under strace"
        return _machine_obstacle(os.environ.get("PATH"))

    def _redirect_variables(self, seen: trace.Trace, command: str, env: Mapping[str, str]) -> bool:
        """Not for a build: run again, it would keep what it made from the user's sources."""
        if not self._author.is_test:
            return False
        slot = self._slot
        elsewhere = own_code.code_from_elsewhere(seen, command, slot.redirection)
        names = own_code.variables_leading_to(elsewhere, {**os.environ, **env}, slot.redirection)
        if not names:
            return False
        with self._watch() as watch:
            watch.variables |= names
            watch.tainted |= _lasting_files(seen)
        caches.empty(caches.beside(slot.prefix), fresh=slot.state.fresh)
        return True

    def _hide_older_cache(self, seen: trace.Trace) -> bool:
        """The user's own run of the failing test has usually left an entry for the bad end."""
        with self._watch() as watch:
            cache = watch.shared.older_cache(seen, self._author, self._slot.root)
            if cache is None or not self._author.is_test:
                return False
            if cache.is_relative_to(Path.home()) and str(cache) not in watch.hidden:
                watch.hidden.add(str(cache))
                self._notes.append(Note("moved-aside", f"Tests got an empty {cache} of their own."))
                return True
            watch.straying.add("test")
        self._objection = f"it used what {cache} held before this run. Empty that cache"
        return False

    def _take_in(
        self,
        seen: trace.Trace,
        command: str,
        started: float,
        disturbance: str | None,
        *,
        counts: bool,
    ) -> list[str]:
        slot = self._slot
        elsewhere = own_code.code_from_elsewhere(seen, command, slot.redirection)
        with self._watch() as watch:
            if counts:
                watch.tainted.difference_update(seen.written)
                objection = own_code.objection_to_files(elsewhere, slot.redirection)
                if objection and self._author.is_test:
                    # A retry would find that code in a cache, and seem to be clean.
                    watch.tainted |= _lasting_files(seen)
                elif left := watch.tainted & {*seen.read, *seen.executed}:
                    objection = own_code.objection_to_leftover(min(left), watch.variables)
                self._objection = self._objection or objection
            if self._author.is_test:
                watch.tested.add(self._author.build)
            if disturbance:
                watch.disturbed[self._kind] = disturbance
            if elsewhere:
                watch.straying.add(self._kind)
            return watch.shared.record(seen, self._author, started, [slot.root.resolve()])

    def _move_caches_aside(self) -> bool:
        with self._watch() as watch:
            sentences = watch.shared.move_caches_aside(self._author, fresh=self._fresh)
        self._notes += [Note("moved-aside", sentence) for sentence in sentences]
        return bool(sentences)

    def _turn(self) -> contextlib.AbstractContextManager[object]:
        """Tests that share a cache run one at a time, or each would fill it for the other."""
        with self._watch() as watch:
            if watch.shared.has_test_cache() and (self._author.is_test or self._fresh):
                return lock_for(self._file.with_suffix(".turn"))
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def _watch(self) -> Iterator[_Watch]:
        with lock_for(self._file):
            stored = self._file.read_bytes() if self._file.exists() else b""
            watch = _decoded(stored) if stored else _Watch()
            yield watch
            if (encoded := _encoded(watch)) != stored:
                storage.write_whole(self._file, encoded)


def forget(slots_folder: Path, run: str) -> None:
    file = _file_of(slots_folder, run)
    for path in (file, f"{file}.lock", f"{file.with_suffix('.turn')}.lock"):
        storage.remove(Path(path))


def _file_of(slots_folder: Path, run: str) -> Path:
    return slots_folder / f"run-{run}.watch"


def _encoded(watch: _Watch) -> bytes:
    """Through the standard library, which keeps file names that are not UTF-8."""
    return json.dumps(msgspec.to_builtins(watch, order="deterministic")).encode()


def _decoded(stored: bytes) -> _Watch:
    return msgspec.convert(json.loads(stored), _Watch)


@functools.cache
def _machine_obstacle(search_path: str | None) -> str | None:
    return trace.obstacle()


def _lasting_files(seen: trace.Trace) -> set[str]:
    return {path for path in seen.written if os.path.isfile(path) and not path.endswith(".pyc")}


def _disturbance(ended: process.Exit, seen: trace.Trace, log: Path) -> str | None:
    if seen.traces_itself or (not ended.ok and _COMPLAINT.search(read_outcome.edges_of(log))):
        return "it uses a debugger or a sanitizer that does not work under strace"
    if ended.timed_out:
        return "it ran out of time under strace"
    return None
