"""A virtual or conda environment's folder. It is only read, and none of its code is run."""

import hashlib
import json
import os
import re
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.sides.lists import WHAT_A_SIDE_IS
from gpusleuth.spaces.packages.sides.side import Held, Side
from gpusleuth.workspace.installing import conda, uv
from gpusleuth.workspace.installing.logins import without_logins

#: These rows of a RECORD differ between two installs of one wheel.
_OF_THE_INSTALL = re.compile(r"\.\./|[^,]*(\.dist-info/|\.pyc,)")


def read(side: Side, prefix: Path) -> None:
    site = uv.site_packages(prefix)
    if site is None and not (prefix / "conda-meta").is_dir():
        raise InputError(f"{side.name} is no virtual or conda environment.", WHAT_A_SIDE_IS)
    side.is_complete = True
    of_conda: set[str] = set()
    for name, (version, build) in conda.installed(prefix).items():
        side.add_conda(name, version, build)
        record = json.loads((prefix / f"conda-meta/{name}-{version}-{build}.json").read_bytes())
        if address := record.get("url"):
            side.channels.append(without_logins(address).rsplit("/", 2)[0])
        of_conda.update(Path(file).parent.name for file in record.get("files") or ())
    for name, metadata in uv.metadata_folders(prefix).items():
        if metadata.name not in of_conda:
            version = uv.version_of(metadata)
            pin, digest = f"{name}==={version}", _digest(metadata)
            side.packages[name] = Held(version, pin, copy=str(metadata), build=digest)
    if site and not side.is_conda:
        side.python_version = site.parent.name.removeprefix("python")
        if (python := prefix / "bin" / "python").exists():
            side.python = os.path.realpath(python)


def _digest(metadata: Path) -> str:
    record = metadata / "RECORD"
    rows = record.read_text(encoding="utf-8").splitlines() if record.exists() else []
    own = sorted(row for row in rows if not _OF_THE_INSTALL.match(row))
    return "files " + hashlib.sha256("\n".join(own).encode()).hexdigest()[:8]
