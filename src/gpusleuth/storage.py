"""Where gpusleuth keeps runs, builds and dumps: never inside the user's checkout."""

import hashlib
import os
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("GPUSLEUTH_HOME"):
        return Path(chosen).absolute()
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state).absolute() / "gpusleuth"


def space_for(folder: Path) -> Path:
    """The folder that holds everything kept about one checkout or build folder.

    Its name is plain ASCII because many build tools mishandle spaces in their own path.
    """
    resolved = folder.resolve()
    label = "".join(c for c in resolved.name if c.isascii() and c.isalnum())[:24] or "repo"
    return home() / f"{label}-{hashlib.sha256(os.fsencode(resolved)).hexdigest()[:10]}"


def bytes_under(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for parent, _, names in os.walk(folder)
        for name in names
    )
