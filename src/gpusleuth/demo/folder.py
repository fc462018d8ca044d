"""Where a demo writes its project."""

import tempfile
from pathlib import Path

from gpusleuth.errors import InputError


def empty_folder(folder: str | Path | None) -> Path:
    root = Path(folder or tempfile.mkdtemp(prefix="gpusleuth-demo-")).absolute()
    root.mkdir(parents=True, exist_ok=True)
    if any(root.iterdir()):
        raise InputError(f"{root} is not empty.", "Choose a new or empty folder for the demo.")
    return root
