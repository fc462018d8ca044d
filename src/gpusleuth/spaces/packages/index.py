"""Ask Python package indexes which releases they have, and which of those install here."""

import functools
import html.parser
import json
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging import tags, utils
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from gpusleuth.errors import InputError
from gpusleuth.records import Record
from gpusleuth.workspace.installing import index_pages, logins
from gpusleuth.workspace.installing.packages import Sources

_QUESTIONS_AT_ONCE = 16


class Release(Record, frozen=True, omit_defaults=True):
    version: str
    #: Why it cannot be installed here. Empty if it can.
    obstacle: str = ""
    yanked: bool = False
    #: Of the download; 0 where the index does not say.
    size: int = 0


@dataclass(frozen=True)
class _File:
    name: str
    requires_python: str | None = None
    yanked: bool = False
    size: int = 0


def releases_of(name: str, sources: Sources) -> list[Release]:
    """Oldest first, with the yanked ones. Empty if no index knows the name."""
    pages = [*(index_pages.address_of(name, index) for index in sources.indexes), *sources.links]
    files = [file for page in pages for file in _listed(page)]
    best: dict[Version, Release] = {}
    for version, release in _releases_in(files, name, sources):
        best[version] = min(best.get(version, release), release, key=_drawbacks)
    return [best[version] for version in sorted(best)]


def releases_of_each(names: Collection[str], sources: Sources) -> dict[str, list[Release]]:
    with ThreadPoolExecutor(_QUESTIONS_AT_ONCE) as pool:
        return dict(zip(names, pool.map(lambda n: releases_of(n, sources), names), strict=True))


def _drawbacks(release: Release) -> tuple[bool, bool, str]:
    return bool(release.obstacle), release.yanked, release.obstacle


def _releases_in(
    files: list[_File], name: str, sources: Sources
) -> Iterator[tuple[Version, Release]]:
    python = sources.python_version
    for file in files:
        try:
            if file.name.endswith(".whl"):
                project, version, _, its_tags = utils.parse_wheel_filename(file.name)
                is_usable = not its_tags.isdisjoint(_supported_tags(python))
            else:
                project, version = utils.parse_sdist_filename(file.name)
                is_usable = sources.build_sdists
        except (utils.InvalidWheelFilename, utils.InvalidSdistFilename, InvalidVersion):
            continue
        obstacle = "" if is_usable else f"no wheel for Python {python} on this platform"
        if not _admits(file.requires_python, python):
            obstacle = f"not for Python {python}"
        if project == name:
            yield version, Release(str(version), obstacle, file.yanked, file.size)


def _admits(requires_python: str | None, python: str) -> bool:
    try:
        allowed = SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
    return python in allowed or f"{python}.99" in allowed


@functools.cache
def _supported_tags(python: str) -> frozenset[tags.Tag]:
    version = tuple(map(int, python.split(".")))
    interpreter = "cp" + python.replace(".", "")
    return frozenset([*tags.cpython_tags(version), *tags.compatible_tags(version, interpreter)])


def path_in(address: str) -> Path:
    return Path(unquote(urlsplit(address).path))


def _listed(address: str) -> list[_File]:
    if not index_pages.is_remote(address):
        return _listed_on_disk(path_in(address))
    page = index_pages.fetch(address, logins.known())
    try:
        return _in_json(page) if page.lstrip().startswith("{") else _in_html(page)
    except (ValueError, KeyError):
        raise InputError(f"{address} is no page of an index.", "Check the address.") from None


def _listed_on_disk(path: Path) -> list[_File]:
    page = path if path.is_file() else path / "index.html"
    if page.is_file():
        return _in_html(page.read_text(errors="replace"))
    return [_File(file.name, size=file.stat().st_size) for file in path.glob("*")]


def _in_json(page: str) -> list[_File]:
    return [
        _File(f["filename"], f.get("requires-python"), bool(f.get("yanked")), f.get("size") or 0)
        for f in json.loads(page)["files"]
    ]


def _in_html(page: str) -> list[_File]:
    links = _Links()
    links.feed(page)
    return links.files


class _Links(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.files: list[_File] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "a" and (target := given.get("href")):
            name = unquote(urlsplit(target).path.rpartition("/")[2])
            self.files.append(
                _File(name, given.get("data-requires-python"), "data-yanked" in given)
            )
