"""`pylock.toml` and `uv.lock`. Both may cover several platforms, so markers choose."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from packaging.markers import Marker

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.sides.side import Applies, Held, Side
from gpusleuth.workspace.installing.logins import without_logins
from gpusleuth.workspace.installing.packages import name_in

_Table = dict[str, Any]


def is_lock(text: str) -> bool:
    return re.search(r"(?m)^(\[\[packages?\]\]|lock-version *=)", text) is not None


def read(side: Side, text: str, folder: Path, applies: Applies) -> None:
    side.is_complete = True
    try:
        lock = tomllib.loads(without_logins(text))
        for package in lock.get("packages", ()):
            if _holds(package, applies):
                _add_of_pylock(side, package, folder)
        for package in _needed_in_uv_lock(lock, applies):
            _add_of_uv_lock(side, package, folder)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{side.name} is not a whole lock file: {error}", "Save it again, or give a pip freeze."
        ) from None


def _holds(entry: _Table, applies: Applies) -> bool:
    return "marker" not in entry or applies(Marker(entry["marker"]))


def _place(address: str, folder: Path) -> str:
    return address if "://" in address else str((folder / address).resolve())


def _add_at(side: Side, name: str, address: str, folder: Path, source: _Table) -> None:
    place = _place(address, folder)
    place = place if "://" in place else Path(place).as_uri()
    inside = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    side.packages[name] = Held(address + inside, f"{name} @ {place}{inside}")


def _add_index(side: Side, index: str) -> None:
    if side.index is None:
        side.index = index
    elif index not in (side.index, *side.more_indexes):
        side.more_indexes.append(index)


def _add_of_pylock(side: Side, package: _Table, folder: Path) -> None:
    name = name_in(package["name"])
    if vcs := package.get("vcs"):
        _add_at(side, name, f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}", folder, vcs)
    elif place := package.get("archive") or package.get("directory"):
        _add_at(side, name, place.get("url") or place["path"], folder, place)
    else:
        side.add_release(name, package["version"])
        if "index" in package:
            _add_index(side, package["index"])
        on_disk = [wheel["path"] for wheel in package.get("wheels", ()) if "path" in wheel]
        side.links += [str((folder / path).resolve().parent) for path in on_disk[:1]]


def _add_of_uv_lock(side: Side, package: _Table, folder: Path) -> None:
    name, source = name_in(package["name"]), package.get("source", {})
    if "git" in source:
        address, _, commit = source["git"].partition("#")
        repository, _, query = address.partition("?")
        _add_at(side, name, f"git+{repository}@{commit}", folder, dict(parse_qsl(query)))
    elif places := [source[key] for key in ("editable", "directory", "path") if key in source]:
        _add_at(side, name, places[0], folder, source)
    elif source.keys() - {"subdirectory"} == {"url"}:
        _add_at(side, name, source["url"], folder, source)
    elif "virtual" not in source:
        side.add_release(name, package["version"])
        if "registry" in source:
            _add_index(side, _place(source["registry"], folder))


def _needed_in_uv_lock(lock: _Table, applies: Applies) -> Iterator[_Table]:
    """What `uv sync` installs: the projects' dependencies and their `dev` group."""
    packages: list[_Table] = lock.get("package", [])
    projects = [p for p in packages if {"editable", "virtual"} & p.get("source", {}).keys()]
    if not projects:
        yield from packages
        return
    wanted = [{"name": project["name"]} for project in projects]
    wanted += [each for p in projects for each in p.get("dev-dependencies", {}).get("dev", ())]
    seen = set()
    while wanted:
        edge = wanted.pop()
        if repr(edge) in seen or not _holds(edge, applies):
            continue
        seen.add(repr(edge))
        keys = [key for key in ("name", "version", "source") if key in edge]
        for package in (p for p in packages if all(p.get(key) == edge[key] for key in keys)):
            yield package
            wanted += package.get("dependencies", ())
            for extra in edge.get("extra", ()):
                wanted += package.get("optional-dependencies", {}).get(extra, ())
