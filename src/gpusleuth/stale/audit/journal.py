"""Undo what reruns wrote: after each batch, or in the next run if this one is killed.

What other programs write meanwhile stays. Where it is unsure who wrote a file, both versions last.
"""

import contextlib
import itertools
import json
import os
import shutil
import stat
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from gpusleuth import storage, trace
from gpusleuth.errors import InputError
from gpusleuth.formats.paths import is_under, read_text
from gpusleuth.safekeeping import Keeper, have_same_content
from gpusleuth.stale.times import note_restored

#: How much is copied of the files that no rerun command is known to write, smallest first.
SPARE_COPY_BYTES = 512 << 20

_HEARTBEAT_SECONDS = 0.1
#: How long a command may have gone on writing after the last sign of life.
_DYING_NS = 10**9


class _State(NamedTuple):
    mode: int
    size: int
    mtime: int
    ctime: int


def _state(path: str) -> _State | None:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return _State(status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _tree(root: str) -> Iterator[str]:
    yield root
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (f"{parent}/{name}" for name in (*folders, *files))


@contextlib.contextmanager
def exclusive(root: str) -> Iterator[None]:
    space = storage.space_for(Path(root))
    space.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(space / "audit.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"An audit of {root} is running.", "Wait for it to end.") from None
    with lock:
        yield


class Journal:
    """Nothing is rerun before the files that it may change are copied and listed here."""

    def __init__(self, root: str, tell: Callable[[str], None]) -> None:
        """`tell` hears of the files that were kept."""
        self._tell = tell
        self._replaced = Keeper(Path(root))
        self._originals = Keeper(Path(root))
        self.folder = storage.space_for(Path(root)) / "audit"
        self._root = root
        self._index = self.folder / "journal.json"
        self._before: dict[str, _State] = {}
        self._copies: dict[str, str] = {}
        self._copy_numbers = itertools.count()
        #: What the commands are known to write.
        self._expected: list[str] = []
        self._is_traced = True
        #: Of each file that was put back, the ctime before and after.
        self._ctimes: dict[str, tuple[int, int]] = {}
        #: Files that were changed, and of which there is no copy.
        self.lost: set[str] = set()

    @contextlib.contextmanager
    def guarding(
        self,
        products: Collection[str],
        sources: Collection[str],
        bystanders: Collection[str] = (),
        *,
        is_traced: bool,
    ) -> Iterator[None]:
        """`products`, the objects and programs, are copied only on `expect`.

        `sources` are files outside the folder, to be put back if a command is seen to write them.
        So are `bystanders`, which are copied last since the build does not know them.
        """
        storage.remove(self.folder)
        (self.folder / "copies").mkdir(parents=True)
        self._is_traced = is_traced
        paths = {*_tree(self._root), *sources}
        self._before = {path: state for path in (*paths, *bystanders) if (state := _state(path))}
        room = SPARE_COPY_BYTES
        spare = self._before.keys() - products
        for path in sorted(spare, key=lambda p: (p not in paths, self._before[p].size)):
            if self._before[path].size < room and os.access(path, os.R_OK):
                room -= self._before[path].size
                # Another program may have removed it just now.
                with contextlib.suppress(FileNotFoundError):
                    self._copy(path)
        self.expect([])
        try:
            with self._heartbeat():
                yield
        finally:
            self.restore()
            self._discard()

    def expect(self, paths: Collection[str]) -> None:
        for path in paths:
            state = _state(path)
            # Another program may have written it, or removed it, since the audit began.
            if state is None:
                self._before.pop(path, None)
                self._copies.pop(path, None)
            elif path not in self._copies or state != self._before[path]:
                self._before[path] = state
                self._copy(path)
        self._expected = list(paths)
        content = [self._root, self._is_traced, self._expected, self._before, self._copies]
        draft = self._index.with_suffix(".new")
        draft.write_text(json.dumps(content))
        draft.replace(self._index)

    def copy_of(self, path: str) -> str | None:
        return self._copies.get(path)

    def _copy(self, path: str) -> None:
        mode = self._before[path].mode
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            copy = f"{self.folder}/copies/{next(self._copy_numbers)}"
            self._copies[path] = shutil.copyfile(path, copy, follow_symlinks=False)

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """Keep the index's mtime current, so that the next run knows when this one died."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_HEARTBEAT_SECONDS):
                os.utime(self._index)

        thread = threading.Thread(target=beat)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    @property
    def is_left_over(self) -> bool:
        return self._index.exists()

    def recover(self) -> None:
        """Undo an audit that was killed. What changed after its death is someone else's work."""
        died = self._index.stat().st_mtime_ns
        content = json.loads(self._index.read_text())
        self._root, self._is_traced, self._expected, before, self._copies = content
        self._before = {path: _State(*state) for path, state in before.items()}
        log = f"{self._root}/.ninja_log"
        was_built_since = _state(log) != self._before.get(log)
        self.restore(until=died if was_built_since else died + _DYING_NS)
        self._discard()

    def restore(
        self, until: int | None = None, is_ours: Callable[[str], bool] = lambda path: False
    ) -> None:
        """`until` is when a killed audit's commands last wrote.

        `is_ours` tells the files that no other program writes, besides the expected ones.
        """
        logs = (read_text(str(log)) for log in self.folder.glob("*.trace"))
        traces = [trace.parse(log, self._root) for log in logs]
        paths = self._touched({path for seen in traces for path in seen.written})
        folders = {os.path.dirname(path) for path in paths} | paths
        if until is not None:
            unchanged = _unchanged_since(paths, until)
            self._keep_originals(paths - unchanged)
            paths, folders = unchanged, _unchanged_since(folders, until)
        # A declared output is the rerun's alone, unless there was time to edit it after a kill.
        surely_ours = {*self._expected, *filter(is_ours, paths)} if until is None else set()
        for seen in traces if until is None else ():
            self._move_back(seen.moved_from)
        for path in sorted(paths - self._before.keys(), reverse=True):
            self._remove_new(path, keep=until is not None)
        for path in sorted(paths & self._before.keys()):
            self._put_back(path, keep=path not in surely_ours)
        for path in folders:
            self._put_back_time(path)
        for log in self.folder.glob("*.trace"):
            log.unlink()
        self._expected = []

    def _move_back(self, moved_from: dict[str, str]) -> None:
        """A file that was moved in from elsewhere looks new, and there is no other copy of it."""
        for path, origin in moved_from.items():
            is_foreign = origin not in self._before and not is_under(origin, self._real_root)
            if is_foreign and _state(path) and not _state(origin):
                os.makedirs(os.path.dirname(origin), exist_ok=True)
                shutil.move(path, origin)

    @property
    def _real_root(self) -> str:
        return os.path.realpath(self._root)

    def _touched(self, written: set[str]) -> set[str]:
        """Only what a rerun wrote: other programs may be writing the rest."""
        real_root = self._real_root
        paths = {self._root + p[len(real_root) :] for p in written if is_under(p, real_root)}
        paths.update(self._expected, written & self._copies.keys())
        paths.update(path for path in written if is_under(path, self._root))
        # The files of a folder that was renamed are not in the trace.
        known = paths & self._before.keys()
        if folders := tuple(f"{p}/" for p in known if stat.S_ISDIR(self._before[p].mode)):
            paths.update(p for p in self._before if p.startswith(folders) and not _state(p))
        return paths

    def _remove_new(self, path: str, *, keep: bool) -> None:
        now = _state(path)
        # A git folder is left out of the listing, so its files only seem to be new.
        if now is None or ".git" in path.removeprefix(self._root).split("/"):
            return
        if stat.S_ISDIR(now.mode):
            if not os.listdir(path):
                os.rmdir(path)
        elif keep:
            self._replaced.move(Path(path))
        else:
            os.unlink(path)

    def _put_back(self, path: str, *, keep: bool) -> None:
        before, now = self._before[path], _state(path)
        if stat.S_ISDIR(before.mode):
            os.makedirs(path, exist_ok=True)
        elif now != before and path in self._copies:
            if now and stat.S_ISDIR(now.mode):
                self._replaced.move(Path(path))
            elif now and keep and self._differs(path):
                self._replaced.copy(Path(path))
            self._before[path] = _replace(path, self._copies[path], before, _state(path))
            first = self._ctimes.get(path, (before.ctime,))[0]
            self._ctimes[path] = first, self._before[path].ctime
        elif now is None or now[:3] != before[:3]:
            self.lost.add(path)

    def _put_back_time(self, folder: str) -> None:
        """Not if the folder has gained a file, which a build may need to notice."""
        before, now = self._before.get(folder), _state(folder)
        if before and now and stat.S_ISDIR(now.mode) and now.mtime != before.mtime:
            names = set(os.listdir(folder)) - {".git"}
            if all(f"{folder}/{name}" in self._before for name in names):
                os.utime(folder, ns=(before.mtime, before.mtime))

    def _differs(self, path: str) -> bool:
        return not have_same_content(Path(self._copies[path]), Path(path))

    def _keep_originals(self, paths: Collection[str]) -> None:
        """Of files that a rerun may have overwritten, and that are not put back."""
        for path in sorted(self._copies.keys() & paths):
            if _state(path) != self._before[path] and self._differs(path):
                self._originals.copy(Path(path), source=Path(self._copies.pop(path)))

    def _discard(self) -> None:
        if not self._is_traced:
            self._keep_originals(list(self._copies))
        undone = "Put back after the audit's commands, though another program may have written too"
        left = "Left as they are now, since it is not known that only the audit changed them"
        for notice in (*self._replaced.notices(undone), *self._originals.notices(left)):
            self._tell(notice)
        note_restored(self._root, self._ctimes)
        self._index.unlink()
        storage.remove(self.folder)


def _unchanged_since(paths: set[str], moment: int) -> set[str]:
    """For a missing file, it is its folder that tells."""
    states = {path: _state(path) or _state(os.path.dirname(path)) for path in paths}
    return {path for path, state in states.items() if state and state.ctime <= moment}


def _replace(path: str, copy: str, before: _State, now: _State | None) -> _State:
    # Written in place where that is safe, which leaves the time of its folder alone.
    is_plain = now and stat.S_ISREG(now.mode) and now.mode == before.mode
    if now and not (is_plain and os.stat(path).st_nlink == 1 and os.access(path, os.W_OK)):
        os.unlink(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    shutil.copyfile(copy, path, follow_symlinks=False)
    if stat.S_ISREG(before.mode):
        os.chmod(path, stat.S_IMODE(before.mode))
    os.utime(path, ns=(before.mtime, before.mtime), follow_symlinks=False)
    return _state(path) or before
