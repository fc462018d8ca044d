"""Where gpusleuth keeps runs, builds and dumps: never inside the user's checkout."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("GPUSLEUTH_HOME"):
        return Path(chosen).resolve()
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state).resolve() / "gpusleuth"


def kept_folder() -> Path:
    """Where copies of the user's files go. Only the user deletes from it."""
    return home() / "kept"


def is_ours(path: Path) -> bool:
    """Whether it lies in gpusleuth's home, and is no kept copy."""
    place = Path(os.path.abspath(path))
    return home() in place.parents and not place.is_relative_to(kept_folder())


def space_for(folder: Path) -> Path:
    """The folder that holds everything kept about one checkout or build folder.

    Its name is plain ASCII because many build tools mishandle spaces in their own path.
    """
    resolved = folder.resolve()
    label = "".join(c for c in resolved.name if c.isascii() and c.isalnum())[:24] or "repo"
    return home() / f"{label}-{hashlib.sha256(os.fsencode(resolved)).hexdigest()[:10]}"


def bytes_under(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            # A running build deletes files as they are counted.
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def write_whole(file: Path, content: bytes) -> None:
    """A reader finds the old content or the new, even after a kill or on a full disk."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f"{file.name}.partial")
    partial.write_bytes(content)
    partial.replace(file)


def remove(path: Path) -> None:
    """Delete something that gpusleuth made, if it is there. A link's target is left alone."""
    if os.path.lexists(path) and not is_ours(path):
        raise ValueError(f"{path} is not gpusleuth's to delete; `safekeeping` moves such files.")
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    # Builds leave read-only folders behind.
    path.chmod(0o700)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)
