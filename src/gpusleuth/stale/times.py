"""When files were last written, and when they last changed whatever their mtime says."""

import functools
import json
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from gpusleuth import storage

#: The mtime of a missing file. It is later than any other, as it too calls for a rebuild.
MISSING = 2**63 - 1

_TICK_NS = 15 * 10**6


def _restored_file(build_dir: str) -> Path:
    return storage.space_for(Path(build_dir)) / "restored-ctimes.json"


def _restored(build_dir: str) -> dict[str, dict[str, int]]:
    """For each file that an audit put back: the ctime that this gave it, and the one it had."""
    file = _restored_file(build_dir)
    return json.loads(file.read_bytes()) if os.path.isfile(file) else {}


def note_restored(build_dir: str, ctimes: Mapping[str, tuple[int, int]]) -> None:
    """A ctime cannot be set, so each file's old one is kept along with its new one."""
    known = _restored(build_dir)
    for path, (old, new) in ctimes.items():
        known[path] = {str(new): known.get(path, {}).get(str(old), old)}
    storage.write_whole(_restored_file(build_dir), json.dumps(known).encode())


class FileTimes:
    """Each file is looked at once. Times are in nanoseconds."""

    def __init__(self, build_dir: str, trusts_ctime: Callable[[str], bool]) -> None:
        self._trusts_ctime = trusts_ctime
        self._restored = _restored(build_dir)
        self.replaced = functools.cache(self._replaced)
        self._files: dict[str, tuple[int, int]] = {}
        self._folders: dict[str, int] = {"": 0, build_dir: 0}

    def exists(self, path: str) -> bool:
        return self.mtime(path) != MISSING

    def mtime(self, path: str) -> int:
        return (self._files.get(path) or self._look_at(path))[0]

    def changed(self, path: str) -> int:
        """The last moment at which `path` may have come to hold other bytes; 0 if it is missing."""
        return (self._files.get(path) or self._look_at(path))[1]

    def _replaced(self, path: str) -> int:
        """As `changed`, but a ctime counts only if the file's folder has changed as well."""
        latest = self.mtime(path)
        for name in {path, os.path.realpath(path)} if self.exists(path) else ():
            folder = os.path.dirname(name)
            entered = min(os.lstat(name).st_ctime_ns, os.stat(folder).st_ctime_ns)
            latest = max(latest, entered, self._swapped(folder.rstrip("/")))
        return latest

    def _look_at(self, path: str) -> tuple[int, int]:
        try:
            own = os.lstat(path)
            status = os.stat(path) if stat.S_ISLNK(own.st_mode) else own
        except (OSError, ValueError):
            times = MISSING, 0
        else:
            changed = mtime = min(status.st_mtime_ns, MISSING - 1)
            if self._trusts_ctime(path):
                moved = self._swapped(path.rpartition("/")[0])
                ctime = max(own.st_ctime_ns, status.st_ctime_ns)
                if path in self._restored:
                    ctime = self._restored[path].get(str(ctime), ctime)
                changed = max(ctime, moved)
            times = mtime, changed
        self._files[path] = times
        return times

    def _swapped(self, folder: str) -> int:
        """When `folder`, or one above it, was last linked or moved into its place."""
        if folder not in self._folders:
            parent, status = folder.rpartition("/")[0], os.lstat(folder)
            # A move stamps the folder's ctime and its parent's mtime at once, but not its mtime.
            with_parent = abs(status.st_ctime_ns - os.stat(parent or "/").st_mtime_ns) < _TICK_NS
            was_moved = with_parent and status.st_ctime_ns - status.st_mtime_ns > _TICK_NS
            own = status.st_ctime_ns if was_moved or stat.S_ISLNK(status.st_mode) else 0
            self._folders[folder] = max(own, self._swapped(parent))
        return self._folders[folder]
