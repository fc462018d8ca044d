"""What an environment under test held. Its build log says, so it is known for a worker too."""

import mmap
import re
from pathlib import Path

import msgspec

from gpusleuth.records import Record
from gpusleuth.workspace.installing import conda, uv

_MARK = b"== gpusleuth: installed "
_DEVICE_CODE_SUFFIXES = {".cubin", ".fatbin", ".ptx", ".hsaco", ".co"}
_DEVICE_CODE_SECTION = re.compile(rb"\0\.(nv|hip)_fatbin\0")
_VERSION_FILE = re.compile(r"[^/]+/[^/]*(version|build_?info|git_?info|__config__)[^/]*\.py")
_RECORDED_COMMIT = re.compile(
    r"""(?im)^\W*\w*(?:git|commit|revision)\w*\W[^\n]*?["']g?([0-9a-f]{7,40})["']"""
)


class Inventory(Record, frozen=True, omit_defaults=True):
    versions: dict[str, str] = {}
    #: The words of the commands that name one of its programs.
    programs: tuple[str, ...] = ()
    #: The hashes that the package under study records of its sources.
    commits: tuple[str, ...] = ()


def take(prefix: Path, subject: str, programs: tuple[str, ...]) -> Inventory:
    versions = {name: uv.version_of(at) for name, at in uv.metadata_folders(prefix).items()}
    versions |= {name: version for name, (version, _) in conda.installed(prefix).items()}
    site = f"{uv.site_packages(prefix)}/"
    commits = [
        commit
        for file in files_of(prefix, subject)
        if _VERSION_FILE.fullmatch(str(file).removeprefix(site)) and file.is_file()
        for commit in _RECORDED_COMMIT.findall(file.read_text(errors="replace"))
    ]
    return Inventory(versions, programs, tuple(dict.fromkeys(commits)))


def write(inventory: Inventory, build_log: Path) -> None:
    with build_log.open("ab") as log:
        log.write(_MARK + msgspec.json.encode(inventory, order="sorted") + b"\n")


def read(build_log: Path) -> Inventory | None:
    text = build_log.read_bytes() if build_log.is_file() else b""
    line = text.partition(_MARK)[2].partition(b"\n")[0]
    return msgspec.json.decode(line, type=Inventory) if line else None


def files_of(prefix: Path, name: str) -> list[Path]:
    prefix = prefix.resolve()
    if files := conda.files_of(prefix, name):
        return [prefix / file for file in files]
    metadata = uv.metadata_folders(prefix).get(name)
    return [metadata.parent / file for file in uv.files_of(metadata)] if metadata else []


def device_code_of(prefix: Path, name: str) -> list[tuple[Path, Path]]:
    """The files of one installed package that hold GPU code, each after its top folder."""
    site, found = uv.site_packages(prefix), filter(_holds_device_code, files_of(prefix, name))
    return [
        (site if site and file.is_relative_to(site) else prefix.resolve(), file)
        for file in map(Path.resolve, found)
    ]


def _holds_device_code(file: Path) -> bool:
    if file.is_symlink() or not file.is_file() or not file.stat().st_size:
        return False
    if file.suffix in _DEVICE_CODE_SUFFIXES:
        return True
    with file.open("rb") as opened:
        if opened.read(4) != b"\x7fELF":
            return False
        with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return _DEVICE_CODE_SECTION.search(content) is not None
