"""Python packages, through uv."""

import contextlib
import csv
import importlib.metadata
import os
import re
import shutil
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from gpusleuth import process, tools
from gpusleuth.errors import InputError
from gpusleuth.workspace.installing import index_pages, pip_settings
from gpusleuth.workspace.installing.installer import Installer, NotInstallable
from gpusleuth.workspace.installing.logins import LOGIN_REMEDY
from gpusleuth.workspace.installing.packages import Packages, Sources, name_in

#: pip and uv write the second form where the path is long, or has spaces.
_SHEBANG = re.compile(rb"\A#!(.*python.*\n|/bin/sh\n'''exec' .*python.*\n' '''\n)")


def with_python(sources: Sources, wanted: str | None) -> Sources:
    """`wanted` is a path or a version. Without it, the Python is the first on PATH."""
    request = wanted or shutil.which("python3") or "3"
    command = [str(tools.require("uv")), "python", "find", "--no-project", "--no-python-downloads"]
    found = process.capture([*command, request], check=False)
    if found.status:
        raise InputError(
            f"There is no Python {request} here.",
            "Give --python a version or a path. `uv python install VERSION` gets one.",
        )
    path = os.path.abspath(found.text.strip())
    version = process.capture([path, "-ISc", "import sys; print(*sys.version_info[:2], sep='.')"])
    return replace(sources, python=path, python_version=version.text.strip())


def configured_indexes() -> list[str]:
    """Those of uv's settings and of pip's, the default first. uv's default counts if it has one."""
    default, *more = _indexes_of_uv()
    is_built_in = default == _indexes_of_uv("--no-config")[0]
    if is_built_in and not os.environ.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}:
        default = next(iter(pip_settings.addresses("index-url")), default)
    return [default, *more, *pip_settings.addresses("extra-index-url")]


def _indexes_of_uv(*flags: str) -> list[str]:
    command = [str(tools.require("uv")), "pip", "compile", "-", "--emit-index-url", "--no-header"]
    printed = process.capture([*command, *flags]).text
    return [line.split()[1] for line in printed.splitlines() if "index-url " in line]


def check_indexes(installer: Installer, packages: Packages, failure: NotInstallable) -> None:
    """uv takes an index that refuses it for an empty one, so every release would be skipped."""
    names = [name_in(pin) for pin in packages.pins if "===" in pin]
    names += [packages.subject] if packages.subject and not packages.conda else []
    for index in filter(index_pages.is_remote, packages.sources.indexes if names else ()):
        index_pages.fetch(index_pages.address_of(names[-1], index), installer.logins)
    missing = re.search(r"(\S+) was not found in the package registry", failure.message)
    if missing and name_in(missing[1]) in names:
        raise InputError(f"No index offers {missing[1]} any more.", LOGIN_REMEDY)


def resolve(
    installer: Installer,
    sources: Sources,
    requirements: Sequence[str],
    preferred: Sequence[str] = (),
    python: Path | None = None,
) -> list[str]:
    """Pins for these and all that they need. uv keeps to the pins in its output where it can."""
    wanted, resolved = installer.folder / "wanted.txt", installer.folder / "resolved.txt"
    _write_lines(wanted, requirements)
    _write_lines(resolved, [pin.replace("===", "==") for pin in preferred if "==" in pin])
    plain = ("--quiet", "--no-header", "--no-annotate")
    options = _options(sources, python)
    installer.run("uv", "pip", "compile", wanted, "-o", resolved, *plain, *options)
    return resolved.read_text(encoding="utf-8").splitlines()


def create(installer: Installer, sources: Sources, prefix: Path) -> None:
    installer.run(
        "uv", "venv", "--quiet", "--no-project", "--python", _interpreter(sources), prefix
    )


def install(installer: Installer, packages: Packages, prefix: Path) -> None:
    python, sources = prefix / "bin" / "python", packages.sources
    held = {name_in(pin): pin for pin in packages.pins}
    asked = {name_in(each): each for each in packages.requirements if Requirement(each).specifier}
    if held:
        _put(installer, packages, held | asked, asked, prefix)
    if packages.requirements and not (held and _has_all_that_is_needed(packages, prefix)):
        preferred = [*packages.pins, *packages.preferred]
        try:
            resolved = resolve(installer, sources, packages.requirements, preferred, python)
        except NotInstallable:
            # A whole environment may hold what no index has, and may work all the same.
            if not held:
                raise
            resolved = []
        pins = {
            name_in(pin): pin for pin in resolved if pin.replace("==", "===") not in packages.pins
        }
        # `==1.0`, which is what uv writes, would also take 1.0+cpu.
        exact = [each for each in (*packages.requirements, *packages.overrides) if "===" in each]
        pins |= {name_in(each): each for each in exact}
        install_pins(installer, sources, list(pins.values()), python)
    if packages.from_source:
        installer.run("uv", "pip", "uninstall", "--quiet", "--python", python, packages.subject)


def _put(
    installer: Installer,
    packages: Packages,
    pins: dict[str, str],
    asked: Container[str],
    prefix: Path,
) -> None:
    """A worker lacks the user's environments, and takes those packages from the index."""
    folders = {_name_of(folder): folder for folder in map(Path, packages.copies) if folder.is_dir()}
    copies = {name: folder for name, folder in folders.items() if name not in asked}
    others = [pin for name, pin in pins.items() if name not in copies]
    install_pins(installer, packages.sources, others, prefix / "bin" / "python")
    for metadata in copies.values():
        _copy_installed(metadata, prefix)


def _has_all_that_is_needed(packages: Packages, prefix: Path) -> bool:
    present = metadata_folders(prefix)

    def is_met(wanted: Requirement) -> bool:
        if folder := present.get(name_in(wanted.name)):
            return wanted.specifier.contains(version_of(folder), prereleases=True)
        return False

    python = packages.sources.python_version
    names = {name_in(each) for each in packages.requirements}
    return names <= present.keys() and all(
        is_met(wanted) or not applies(wanted.marker, python)
        for name in names
        for wanted in requirements_of(present[name])
    )


def unpack(installer: Installer, sources: Sources, pins: Sequence[str]) -> dict[str, Path]:
    """Fetch packages only to read them. Returns each one's `.dist-info`."""
    if not pins:
        return {}
    file, target = installer.folder / "pins.txt", installer.folder / "unpacked"
    _write_lines(file, pins)
    options = ["--target", str(target), *_options(sources, None)]
    installer.run("uv", "pip", "install", "--quiet", "--no-deps", "-r", file, *options)
    return {_name_of(folder): folder for folder in target.glob("*.dist-info")}


def requirements_of(metadata: Path) -> list[Requirement]:
    found = []
    for line in importlib.metadata.PathDistribution(metadata).requires or ():
        with contextlib.suppress(InvalidRequirement):
            found.append(Requirement(line))
    return found


def applies(marker: Marker | None, python_version: str) -> bool:
    """With no extra asked for."""
    python = {"python_version": python_version, "python_full_version": f"{python_version}.99"}
    chosen: dict[str, Any] = {"extra": "", "extras": set(), "dependency_groups": {"default", "dev"}}
    return marker is None or marker.evaluate(python | chosen)


def size_of(metadata: Path) -> int:
    return sum(int(row[2]) for row in _record(metadata) if row[2:] and row[2].isdigit())


def install_pins(installer: Installer, sources: Sources, pins: Sequence[str], python: Path) -> None:
    if pins:
        file = installer.folder / "pins.txt"
        _write_lines(file, pins)
        options = _options(sources, python)
        installer.run("uv", "pip", "install", "--quiet", "--no-deps", "-r", file, *options)


def site_packages(prefix: Path) -> Path | None:
    """conda links `python3.1` to `python3.11`."""
    return next((site.resolve() for site in prefix.glob("lib/python*/site-packages")), None)


def metadata_folders(prefix: Path) -> dict[str, Path]:
    """Each installed package's `.dist-info`, by its name."""
    site = site_packages(prefix)
    folders = sorted(site.glob("*.dist-info")) if site else []
    return {_name_of(folder): folder for folder in folders}


def version_of(metadata: Path) -> str:
    return metadata.stem.partition("-")[2]


def files_of(metadata: Path) -> list[str]:
    """What a package installed, from site-packages."""
    return [row[0] for row in _record(metadata)]


def _name_of(metadata: Path) -> str:
    return name_in(metadata.name.partition("-")[0])


def _record(metadata: Path) -> list[list[str]]:
    record = metadata / "RECORD"
    lines = record.read_text(encoding="utf-8").splitlines() if record.exists() else []
    return [row for row in csv.reader(lines) if row]


def _copy_installed(metadata: Path, prefix: Path) -> None:
    site, inside = site_packages(prefix), f"{prefix.resolve()}/"
    if site is None:
        raise NotInstallable(f"there is no Python to install {metadata.stem} for")
    for name in files_of(metadata):
        theirs, ours = metadata.parent / name, Path(os.path.normpath(site / name))
        if not theirs.is_file() or not str(ours).startswith(inside):
            continue
        ours.parent.mkdir(parents=True, exist_ok=True)
        # It may be a hard link into uv's cache.
        ours.unlink(missing_ok=True)
        # With its time kept, its bytecode still counts.
        shutil.copy2(theirs, ours)
        if name.startswith("../") and ours.parent.name == "bin":
            # A script names its Python, which is the user's.
            script = ours.read_bytes()
            if script.startswith(b"#!"):
                ours.write_bytes(_SHEBANG.sub(b"#!/usr/bin/env python\n", script, count=1))


def _interpreter(sources: Sources) -> str:
    return sources.python if os.path.exists(sources.python) else sources.python_version


def _options(sources: Sources, python: Path | None) -> list[str]:
    # As with pip, a version is taken from whichever index has it.
    words = [
        "--index-strategy",
        "unsafe-best-match",
        "--python",
        str(python or _interpreter(sources)),
    ]
    if python is None and sources.channels:
        words += ["--python-version", sources.python_version]
    if sources.indexes:
        words += ["--default-index", sources.indexes[0]]
    else:
        words.append("--no-index")
    for index in sources.indexes[1:]:
        words += ["--index", index]
    for page in sources.links:
        words += ["--find-links", page]
    return words if sources.build_sdists else [*words, "--only-binary", ":all:"]


def _write_lines(file: Path, lines: Sequence[str]) -> None:
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
