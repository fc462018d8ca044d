"""Rerun steps side by side, and compare what they write with what was there."""

import os
import re
import shlex
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gpusleuth import process, tools, trace
from gpusleuth.events import Listener, Progress
from gpusleuth.formats.paths import is_under, read_bytes, read_text
from gpusleuth.stale.audit.comparing import difference
from gpusleuth.stale.audit.journal import Journal
from gpusleuth.stale.commands import shell
from gpusleuth.stale.folder import BuildFolder
from gpusleuth.stale.graph import Step
from gpusleuth.trace import Trace

_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")
_GIT_FILE = re.compile(r"/\.git(/.*)?$")
_RULE_FILE = re.compile(r"/CMakeFiles/.*\.(make|cmake|txt|ts)$|/CMakeCache.txt$|/meson-private/")
_STEPS_PER_WAVE = 256
#: As many as Ninja runs at once.
_JOBS = len(os.sched_getaffinity(0)) + 2
_ENVIRONMENT = {"SCCACHE_RECACHE": "1", "BUILDCACHE_DISABLE": "1", "PYTHONDONTWRITEBYTECODE": "1"}


@dataclass(frozen=True)
class Replay:
    #: The last line that it printed, if it failed.
    failure: str | None
    trace: Trace | None
    #: A digest of each file that came out otherwise than it was.
    differences: dict[str, bytes]
    #: It updates a file of its own, such as a counter, so no run is like the one before.
    keeps_state: bool = False


class Replayer:
    def __init__(
        self, folder: BuildFolder, journal: Journal, listener: Listener, *, tracing: bool
    ) -> None:
        self._folder, self._journal, self._listener = folder, journal, listener
        self.is_tracing = tracing
        self._stop = threading.Event()

    def run(self, steps: Sequence[Step], hidden: Collection[str] = ()) -> dict[Step, Replay]:
        """Each step sees the folder as it was, less the `hidden` files."""
        replays: dict[Step, Replay] = {}
        for wave in self._waves(steps):
            self._listener.progress(Progress("Rerunning commands", len(replays), len(steps)))
            done = self._run_wave(wave, hidden)
            for step in _disturbed(done):
                done.update(self._run_wave([step], hidden))
            replays.update(done)
        return replays

    def configure(self, step: Step, hidden: Collection[str]) -> Replay:
        """Configure again in place, as if the `hidden` files had not been made yet."""
        self._listener.progress(Progress("Configuring again"))
        root = self._folder.root
        # Generators have Ninja tidy its logs.
        self._journal.expect([*hidden, *step.outputs, f"{root}/.ninja_log", f"{root}/.ninja_deps"])
        for path in filter(self._journal.copy_of, hidden):
            os.unlink(path)
        replay = self._run(step, 0)
        # The build files of a second run are never those of the first, so commands are compared.
        differences = {
            path: digest
            for path, digest in replay.differences.items()
            if path not in step.outputs and not _RULE_FILE.search(path)
        }
        if not replay.failure:
            old, new = _commands(self._folder), _commands(BuildFolder(root))
            differences |= {output: b"" for output, _ in old.items() ^ new.items()}
        self._journal.restore(is_ours=self._folder.is_build_file)
        return replace(replay, differences=differences)

    def _waves(self, steps: Sequence[Step]) -> Iterator[list[Step]]:
        """Groups in which no step is known to read what another writes."""
        # Only a trace shows that two steps got in each other's way.
        size = _STEPS_PER_WAVE if self.is_tracing else 1
        waves: list[tuple[list[Step], set[str], set[str]]] = []
        for step in steps:
            reads = {*self._folder.known_inputs(step), *self._folder.reads(step).files}
            for wave in waves if size > 1 else ():
                members, read, written = wave
                if (
                    len(members) < size
                    and written.isdisjoint(reads)
                    and read.isdisjoint(step.outputs)
                ):
                    break
            else:
                waves.append(wave := ([], set(), set()))
            wave[0].append(step)
            wave[1].update(reads)
            wave[2].update(step.outputs)
        return (members for members, _, _ in waves)

    def _run_wave(self, wave: list[Step], hidden: Collection[str]) -> dict[Step, Replay]:
        self._journal.expect([*hidden, *(path for step in wave for path in self._writes(step))])
        # As in a clean build: some commands skip their work when the output is there.
        for path in {*hidden, *(output for step in wave for output in step.outputs)}:
            if self._journal.copy_of(path) and is_under(path, self._folder.root):
                os.unlink(path)
        with ThreadPoolExecutor(_JOBS) as pool:
            try:
                replays = dict(zip(wave, pool.map(self._run, wave, range(len(wave))), strict=True))
            except BaseException:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
                raise
        self._journal.restore()
        return replays

    def _writes(self, step: Step) -> set[str]:
        reads = self._folder.reads(step)
        if reads.role == "compile":
            return {*step.outputs, f"{step.output}.d", f"{os.path.splitext(step.output)[0]}.d"}
        # Untraced, any file on an unknown program's command line may be one that it writes.
        named = [r.path for r in reads.files.values() if r.via == "argument" and not r.certain]
        written = [] if self.is_tracing else [*reads.written, *named]
        return {*step.outputs, *filter(self._folder.is_in_project, written)}

    def _run(self, step: Step, number: int) -> Replay:
        assert step.recipe
        base = self._journal.folder / str(number)
        script, log, traced = (base.with_suffix(end) for end in (".sh", ".log", ".trace"))
        script.write_bytes(os.fsencode(shell.without_launchers(step.recipe.command)))
        log.unlink(missing_ok=True)
        argv = [*(trace.command_prefix(traced) if self.is_tracing else ()), "/bin/sh", str(script)]
        # LeakSanitizer refuses to run under a tracer.
        sanitizer = {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:detect_leaks=0"}
        ended = process.run_shell(
            f"cd {shlex.quote(self._folder.root)} && exec {shlex.join(argv)}",
            log=log,
            env=_ENVIRONMENT | sanitizer | self._without_ccache(base),
            stop=self._stop,
        )
        seen = self._read_trace(traced) if traced.exists() else None
        if not ended.ok:
            said = read_text(str(log)).strip().rpartition("\n")[2][-200:]
            return Replay(said or f"exit status {ended.status}", seen, {})
        return Replay(None, seen, self._differences(step, seen), self._keeps_state(step, seen))

    def _without_ccache(self, scratch: Path) -> dict[str, str]:
        """Where ccache rewrites paths it has to do so again, and gets an empty cache."""
        if not self._ccache_base:
            return {"CCACHE_DISABLE": "1"}
        cache = {"CCACHE_DIR": f"{scratch}-ccache", "CCACHE_TEMPDIR": f"{scratch}-ccache/tmp"}
        return cache | {"CCACHE_BASEDIR": self._ccache_base, "CCACHE_RECACHE": "1"}

    @cached_property
    def _ccache_base(self) -> str:
        ccache = tools.find("ccache")
        asked = process.capture([ccache, "-k", "base_dir"], check=False) if ccache else None
        return asked.text.strip() if asked else ""

    def _read_trace(self, log: Path) -> Trace:
        seen = trace.parse(read_text(str(log)), self._folder.root)
        seen.read.discard(str(log.with_suffix(".sh")))
        groups = (seen.read, seen.executed, seen.written, seen.absent, seen.continued)
        return Trace(*(set(map(self._folder.spelled, paths)) for paths in groups))

    def _keeps_state(self, step: Step, seen: Trace | None) -> bool:
        private = (seen.read & seen.written if seen else set()) - set(step.outputs)
        is_read = self._folder.graph.is_read
        return any(
            self._journal.copy_of(path) and not path.endswith(".d") and not is_read(path)
            for path in private
        )

    def _differences(self, step: Step, seen: Trace | None) -> dict[str, bytes]:
        written = seen.written if seen else self._writes(step)
        side_outputs = [
            path
            for path in written
            if self._folder.graph.is_read(path) or any(is_under(path, o) for o in step.outputs)
        ]
        if seen and all(map(self._is_stamp, step.outputs)):
            side_outputs += [p for p in written if os.path.exists(p) and not self._is_log(p, seen)]
        copies = {path: self._journal.copy_of(path) for path in {*step.outputs, *side_outputs}}
        digests = {path: difference(copy, path) for path, copy in copies.items() if copy}
        return {path: digest for path, digest in digests.items() if digest}

    def _is_stamp(self, output: str) -> bool:
        """An empty output stands for whatever else its command writes."""
        copy = self._journal.copy_of(output)
        return bool(copy and os.path.isfile(copy) and not os.path.getsize(copy))

    def _is_log(self, path: str, seen: Trace) -> bool:
        if path.endswith((".log", ".d")):
            return True
        copy = self._journal.copy_of(path)
        if copy and path in seen.continued and os.path.isfile(copy) and os.path.isfile(path):
            return read_bytes(path).startswith(read_bytes(copy))
        return False


def _commands(folder: BuildFolder) -> dict[str, str]:
    return {s.output: s.recipe.command for s in folder.graph.commands if s.recipe and not s.always}


def _disturbed(replays: dict[Step, Replay]) -> list[Step]:
    """The steps of a wave that failed, or that touched a file which another one wrote."""
    if len(replays) == 1:
        return []
    writers: dict[str, set[Step]] = {}
    for step, replay in replays.items():
        for path in {*step.outputs, *(replay.trace.written if replay.trace else ())}:
            if not path.startswith("/dev/") and not os.path.isdir(path):
                writers.setdefault(path, set()).add(step)

    def was_disturbed(step: Step, seen: Trace) -> bool:
        touched = seen.read | seen.executed | seen.absent | seen.written
        return any(writers[path] != {step} for path in touched & writers.keys())

    return [
        step
        for step, replay in replays.items()
        if replay.failure or not replay.trace or was_disturbed(step, replay.trace)
    ]


def source_of(path: str) -> str:
    """Python reads its cache in place of a module, and git reads many files to learn one thing."""
    return _GIT_FILE.sub("/.git/HEAD", _BYTECODE.sub(r"/\1.py", path))
