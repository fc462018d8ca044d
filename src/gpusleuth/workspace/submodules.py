"""Which submodule commits a commit needs, and a repository that holds each of them."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from filelock import FileLock

from gpusleuth import storage
from gpusleuth.errors import CommandFailed
from gpusleuth.git import Repository
from gpusleuth.workspace.recipe import is_under


@dataclass(frozen=True)
class Module:
    """`path` is relative to the top checkout's root, and empty for that checkout itself."""

    path: str
    source: Repository
    commit: str


def modules_of(
    origin: Repository,
    commit: str,
    overrides: Mapping[str, str] | None = None,
    sparse: Sequence[str] = (),
) -> list[Module]:
    """The top module, then every submodule, outer ones first. `overrides` maps path to commit."""
    modules = [Module("", origin, commit)]
    for module in modules:
        for name, link, url, recorded in _declared(module):
            path = posixpath.join(module.path, link)
            if sparse and not is_under(path, sparse):
                continue
            wanted = (overrides or {}).get(path, recorded)
            if source := _source_with(wanted, module.source, name, link, url):
                modules.append(Module(path, source, wanted))
    return modules


def _declared(module: Module) -> Iterator[tuple[str, str, str, str]]:
    """The name, path, URL and commit of each direct submodule."""
    blob = f"{module.commit}:.gitmodules"
    listed = module.source.run("config", "-z", "--blob", blob, "--list", check=False).stdout
    settings = dict(os.fsdecode(item).partition("\n")[::2] for item in listed.split(b"\0"))
    for key, link in settings.items():
        name = key.removeprefix("submodule.").removesuffix(".path")
        if key != f"submodule.{name}.path" or ".." in link.split("/") or link.startswith("/"):
            continue
        entry = module.source.text("ls-tree", "--full-tree", module.commit, "--", link).split()
        if entry[1:2] == ["commit"] and settings.get(f"submodule.{name}.update") != "none":
            yield name, link, settings.get(f"submodule.{name}.url", ""), entry[2]


def _source_with(
    commit: str, outer: Repository, name: str, link: str, url: str
) -> Repository | None:
    """None for a submodule that the user does without and that cannot be fetched."""
    checked_out = outer.root / link
    kept_by_git = outer.git_path(f"modules/{name}")
    theirs = [Repository(checked_out)] if (checked_out / ".git").exists() else []
    theirs += [Repository(kept_by_git)] if (kept_by_git / "objects").is_dir() else []
    # A worker keeps the commits of all modules in one repository.
    for source in [*theirs, outer]:
        if source.has_commit(commit):
            return source
    mirror = _fetch(commit, outer, name, url)
    if mirror is None and theirs:
        raise CommandFailed(
            f"The submodule {link} lacks commit {commit[:12]}, and it could not be fetched.",
            f"Run `git -C {link} fetch`.",
        )
    return mirror


def _fetch(commit: str, outer: Repository, name: str, url: str) -> Repository | None:
    mirror = Repository(storage.space_for(outer.root) / "modules" / f"{quote(name, safe='')}.git")
    mirror.root.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{mirror.root}.lock"):
        mirror.run("init", "-q", "--bare")
        address = outer.setting(f"submodule.{name}.url") or _absolute_url(outer, url)
        mirror.run("config", "remote.origin.url", address)
        for refspec in ("+refs/heads/*:refs/heads/*", commit):
            if not mirror.has_commit(commit):
                mirror.run("fetch", "-q", "origin", refspec, check=False)
    return mirror if mirror.has_commit(commit) else None


def _absolute_url(outer: Repository, url: str) -> str:
    if not url.startswith(("./", "../")):
        return url
    base = (outer.setting("remote.origin.url") or str(outer.root)).rstrip("/")
    steps = posixpath.normpath(url).split("/")
    # In `host:path`, no slash sets the host apart.
    path = re.sub(r"^[^/:]+:(?!//)", "", base)
    host = base.removesuffix(path)
    while steps[:1] == [".."]:
        path, steps = posixpath.dirname(path), steps[1:]
    return host + posixpath.join(path, *steps)
