"""Python packages, through uv."""

import csv
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth import process, tools
from gpusleuth.errors import InputError
from gpusleuth.workspace.installing import logins
from gpusleuth.workspace.installing.installer import Installer, NotInstallable
from gpusleuth.workspace.installing.packages import Packages, Sources, name_in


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
    """The indexes that uv is set to use, the default first. pip's variables count too."""
    env = {}
    for pips, uvs in (("PIP_INDEX_URL", "UV_INDEX_URL"), ("PIP_EXTRA_INDEX_URL", "UV_INDEX")):
        if os.environ.get(pips) and uvs not in os.environ:
            env[uvs] = os.environ[pips]
    command = [str(tools.require("uv")), "pip", "compile", "-", "--emit-index-url", "--no-header"]
    printed = logins.without_logins(process.capture(command, env=env).text)
    return [line.split()[1] for line in printed.splitlines() if "index-url " in line]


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
    options = _options(sources, python or _interpreter(sources))
    installer.run("uv", "pip", "compile", wanted, "-o", resolved, *plain, *options)
    return resolved.read_text(encoding="utf-8").splitlines()


def create(installer: Installer, sources: Sources, prefix: Path) -> None:
    installer.run(
        "uv", "venv", "--quiet", "--no-project", "--python", _interpreter(sources), prefix
    )


def install(installer: Installer, packages: Packages, prefix: Path) -> None:
    python = prefix / "bin" / "python"
    pins = {name_in(pin): pin for pin in packages.pins}
    if packages.requirements:
        pins |= _needed(installer, packages, pins, python)
    # `==1.0`, which is what uv writes, would also take 1.0+cpu.
    exact = [each for each in (*packages.requirements, *packages.overrides) if "===" in each]
    pins |= {name_in(each): each for each in exact}
    if packages.from_source:
        pins.pop(packages.subject, None)
    for metadata in packages.copies:
        pins.pop(name_in(Path(metadata).name.partition("-")[0]), None)
    install_pins(installer, packages.sources, list(pins.values()), python)
    for metadata in packages.copies:
        _copy_installed(Path(metadata), prefix)


def _needed(
    installer: Installer, packages: Packages, pins: dict[str, str], python: Path
) -> dict[str, str]:
    preferred = [*pins.values(), *packages.preferred]
    try:
        resolved = resolve(installer, packages.sources, packages.requirements, preferred, python)
    except NotInstallable:
        # A whole environment may already hold what no index has.
        if not (packages.pins or packages.copies):
            raise
        return {}
    changed = [pin for pin in resolved if pin != pins.get(name_in(pin), "").replace("===", "==")]
    return {name_in(pin): pin for pin in changed}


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
    return {name_in(folder.name.partition("-")[0]): folder for folder in folders}


def version_of(metadata: Path) -> str:
    return metadata.stem.partition("-")[2]


def files_of(metadata: Path) -> list[str]:
    """What a package installed, from site-packages."""
    record = metadata / "RECORD"
    lines = record.read_text(encoding="utf-8").splitlines() if record.exists() else []
    return [row[0] for row in csv.reader(lines) if row]


def _copy_installed(metadata: Path, prefix: Path) -> None:
    site = site_packages(prefix)
    if site is None or not metadata.is_dir():
        raise NotInstallable(f"{metadata} is not on this machine")
    for name in files_of(metadata):
        theirs, ours = metadata.parent / name, (site / name).resolve()
        if not theirs.is_file() or not ours.is_relative_to(prefix.resolve()):
            continue
        ours.parent.mkdir(parents=True, exist_ok=True)
        # It may be a hard link into uv's cache.
        ours.unlink(missing_ok=True)
        shutil.copy(theirs, ours)
        if ours.parent.name == "bin":
            first, _, rest = ours.read_bytes().partition(b"\n")
            if first.startswith(b"#!") and b"python" in first:
                ours.write_bytes(b"#!/usr/bin/env python\n" + rest)


def _interpreter(sources: Sources) -> str:
    return sources.python if os.path.exists(sources.python) else sources.python_version


def _options(sources: Sources, python: str | Path) -> list[str]:
    # As with pip, a version is taken from whichever index has it.
    words = ["--python", str(python), "--index-strategy", "unsafe-best-match"]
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
