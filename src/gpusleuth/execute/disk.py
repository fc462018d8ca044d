"""A full disk would pass for a broken commit, and a broken commit may print that a disk is full."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

from gpusleuth.errors import GpusleuthError
from gpusleuth.testlog import read_outcome

_ALMOST_FULL_BYTES = 4 << 20


def stop_if_full(log: Path, worktree: Path, *, on_its_word: bool) -> None:
    """After a failure. `on_its_word` believes the log: a linker deletes what filled the disk."""
    is_full = worktree.exists() and shutil.disk_usage(worktree).free < _ALMOST_FULL_BYTES
    if not is_full and read_outcome.mentions_full_disk(log):
        folders = (log.parent, Path(tempfile.gettempdir()))
        is_full = on_its_word or any(map(_refuses_a_file, folders))
    if is_full:
        raise GpusleuthError(
            f"A disk is full (see {log}); that step was not counted.",
            "Free some space, then run `gpusleuth bisect resume`.",
        )


def _refuses_a_file(folder: Path) -> bool:
    """Free space alone tells nothing of a quota, or of inodes."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, _ALMOST_FULL_BYTES)
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False
