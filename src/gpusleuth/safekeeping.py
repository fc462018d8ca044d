"""The one place that deletes or overwrites files in the user's folders. It keeps a copy first."""

import shutil
import time
from pathlib import Path

from gpusleuth import storage


def move_aside(path: Path) -> Path:
    """Take a file or folder out of the way, and return where it is kept."""
    kept = storage.home() / "kept" / str(time.time_ns()) / path.relative_to(path.anchor)
    kept.parent.mkdir(parents=True)
    shutil.move(path, kept)
    return kept
