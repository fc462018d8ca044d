"""conda packages, through micromamba."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from gpusleuth import process, storage
from gpusleuth.records import Record
from gpusleuth.workspace.installing.installer import Installer, NotInstallable
from gpusleuth.workspace.installing.packages import Packages, Sources

DEFAULT_CHANNEL = "conda-forge"


class CondaPackage(Record, frozen=True):
    name: str
    version: str
    build: str
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()
    size: int = 0


def search(installer: Installer, sources: Sources, name: str) -> list[CondaPackage]:
    answer = _ask(installer, "search", *_channels(sources), name)
    found = msgspec.convert(answer["result"]["pkgs"], list[CondaPackage])
    return [package for package in found if package.name == name]


def solve(installer: Installer, sources: Sources, specs: Sequence[str]) -> list[CondaPackage]:
    prefix = installer.folder / "solved"
    answer = _ask(installer, "create", "--dry-run", "-y", "-p", prefix, *_channels(sources), *specs)
    return msgspec.convert(answer["actions"]["LINK"], list[CondaPackage])


def create(installer: Installer, packages: Packages, prefix: Path) -> None:
    command = ("create", "--quiet", "-y", "-p", str(prefix), *_channels(packages.sources))
    try:
        installer.run("micromamba", *command, *packages.conda, *packages.conda_preferred)
    except NotInstallable:
        if not packages.conda_preferred:
            raise
        storage.remove(prefix)
        installer.run("micromamba", *command, *packages.conda)
    if packages.from_source and files_of(prefix, packages.subject):
        alone = ("--force", "--no-prune-deps", packages.subject)
        installer.run("micromamba", "remove", "--quiet", "-y", "-p", prefix, *alone)


def installed(prefix: Path) -> dict[str, tuple[str, str]]:
    """The version and the build of each package."""
    parts = (file.stem.rsplit("-", 2) for file in sorted(prefix.glob("conda-meta/*-*-*.json")))
    return {name: (version, build) for name, version, build in parts}


def files_of(prefix: Path, name: str) -> list[str]:
    if name not in (present := installed(prefix)):
        return []
    record = prefix / "conda-meta" / f"{'-'.join((name, *present[name]))}.json"
    return list(json.loads(record.read_bytes()).get("files") or ())


def activation(prefix: Path, env: dict[str, str]) -> dict[str, str]:
    """What the packages' own scripts set, such as a compiler's CC and flags."""
    scripts = sorted(prefix.glob("etc/conda/activate.d/*.sh"))
    if not scripts:
        return {}
    shell = 'env -0; printf "\\0"; for each in "$@"; do . "$each" >&2; done; env -0'
    printed = process.capture(["bash", "-c", shell, "bash", *scripts], env=env, check=False)
    before, _, after = os.fsdecode(printed.stdout).partition("\0\0")
    changed = set(after.split("\0")) - {*before.split("\0"), ""}
    return dict(entry.partition("=")[::2] for entry in sorted(changed))


def _ask(installer: Installer, *arguments: str | Path) -> dict[str, Any]:
    output = installer.folder / "answer.json"
    installer.run("micromamba", *arguments, "--json", output=output)
    answer: dict[str, Any] = json.loads(output.read_bytes())
    if answer.get("success") is False:
        raise NotInstallable(" ".join(answer.get("solver_problems", ())))
    return answer


def _channels(sources: Sources) -> list[str]:
    words = ["--override-channels"]
    for channel in sources.channels or (DEFAULT_CHANNEL,):
        words += ["-c", channel]
    return words
