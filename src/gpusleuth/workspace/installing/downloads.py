"""The cache of downloaded packages. It is gpusleuth's own, and is emptied when it grows too large.

Installed files are hard links into it, so with the user's cache, a test that changed one would
change the user's environments too.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from gpusleuth import storage
from gpusleuth.errors import InputError

LIMIT_VARIABLE = "GPUSLEUTH_PACKAGE_CACHE_GB"
_DEFAULT_GIGABYTES = 20
_SECONDS_BETWEEN_MEASURING = 120


def folder() -> Path:
    return storage.home() / "downloads" / "packages"


def limit_bytes() -> int:
    given = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_GIGABYTES
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"{LIMIT_VARIABLE} is {given!r}.", "Give a number of gigabytes.") from None


@contextlib.contextmanager
def in_use() -> Iterator[None]:
    """Installs go side by side. The lock file's time says when the cache was last measured."""
    lock_file = folder().with_suffix(".lock")
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("a") as lock:
        if time.time() - lock_file.stat().st_mtime > _SECONDS_BETWEEN_MEASURING:
            lock_file.touch()
            if storage.bytes_under(folder()) > limit_bytes():
                fcntl.flock(lock, fcntl.LOCK_EX)
                storage.remove(folder())
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield
