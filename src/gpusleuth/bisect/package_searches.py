"""Start the searches of packages: a package's releases, and two environments."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Unpack

import msgspec
from msgspec.structs import replace

from gpusleuth.bisect import runs
from gpusleuth.bisect.keywords import takes_options
from gpusleuth.bisect.option_table import SearchOptions, declared_in
from gpusleuth.bisect.other_kinds import settings_in
from gpusleuth.bisect.package_options import EnvOptions, PackageOptions, VersionOptions
from gpusleuth.bisect.result import BisectResult
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener, Progress
from gpusleuth.spaces.packages import envs, versions
from gpusleuth.spaces.packages.comparing import Comparison
from gpusleuth.spaces.packages.difference import Difference
from gpusleuth.spaces.packages.request import Request
from gpusleuth.spaces.packages.subjects import subject_for
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.installing.logins import without_logins, without_secrets


def versions_settings(
    package: str,
    good: str,
    bad: str,
    folder: str | Path | None,
    options: VersionOptions,
    listener: Listener,
) -> Settings:
    words = ["versions", package, "--good", good, "--bad", bad, *_words(options, VersionOptions)]
    settings = settings_in(folder, options, kind=versions.KIND, words=words, arguments={})
    listener.progress(Progress(f"Listing the releases of {package}"))
    subject = subject_for(
        package, good, bad, _request(options), is_conda=options.get("conda", False)
    )
    return subject.in_settings(settings)


@takes_options(VersionOptions)
def bisect_versions(
    package: str,
    good: str,
    bad: str,
    *,
    repo: str | Path | None = None,
    dry_run: bool = False,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[VersionOptions],
) -> BisectResult:
    """Find the first bad release of a Python or conda package. Commands run in `repo`."""
    settings = versions_settings(package, good, bad, repo, options, listener)
    return runs.plan(settings) if dry_run else runs.start(settings, name, listener)


class EnvsSearch:
    """Its plan can be shown before any package is downloaded."""

    def __init__(
        self, good: str | Path, bad: str | Path, folder: str | Path | None, options: EnvOptions
    ) -> None:
        self._sides = str(good), str(bad)
        self._options = options
        places = (without_secrets(s) if "://" in s else os.path.abspath(s) for s in self._sides)
        words = ["envs", *places, *_words(options, EnvOptions)]
        self._settings = settings_in(folder, options, kind=envs.KIND, words=words, arguments={})
        self._comparison: Comparison | None = None

    def to_plan(self, listener: Listener) -> Settings:
        return self._with(self._compared(listener).outline)

    def to_run(self, listener: Listener) -> Settings:
        return self._with(self._compared(listener).completed(listener))

    def _compared(self, listener: Listener) -> Comparison:
        if self._comparison is None:
            request, leave_out = _request(self._options), self._options.get("leave_out", ())
            self._comparison = Comparison(self._sides, request, leave_out, listener)
        return self._comparison

    def _with(self, difference: Difference) -> Settings:
        arguments = msgspec.to_builtins(difference)
        return replace(self._settings, old="good", new="bad", arguments=arguments)


@takes_options(EnvOptions)
def bisect_envs(
    good: str | Path,
    bad: str | Path,
    *,
    repo: str | Path | None = None,
    dry_run: bool = False,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[EnvOptions],
) -> BisectResult:
    """Find the packages and variables to blame between two environments, and their releases.

    Each side is a freeze, requirements or lock file, an environment's folder, a conda export, a
    log of installs, or the output of `env`. Commands run in `repo`.
    """
    search = EnvsSearch(good, bad, repo, options)
    if dry_run:
        return runs.plan(search.to_plan(listener))
    return runs.start(search.to_run(listener), name, listener)


def _request(options: PackageOptions) -> Request:
    if options.get("source_build") and not options.get("source"):
        raise InputError("--source-build builds the commits of a clone.", "Add --source DIR.")
    return Request(
        python=options.get("python"),
        indexes=tuple(map(without_logins, options.get("indexes", ()))),
        requirements=tuple(map(without_logins, options.get("requirements", ()))),
        together=tuple(
            tuple(names.replace(",", " ").split()) for names in options.get("together", ())
        ),
        prereleases=options.get("prereleases", False),
        build_sdists=options.get("build_sdists", False),
        source=options.get("source"),
        source_build=options.get("source_build"),
    )


def _words(options: Mapping[str, Any], table: type) -> list[str]:
    """The flags of this kind's own."""
    words = []
    for row in declared_in(table):
        value, flag = options.get(row.keyword), row.option.flag
        if not value or row.keyword in SearchOptions.__annotations__:
            continue
        if row.kind is bool:
            words.append(flag)
            continue
        for each in value if row.kind is tuple else [value]:
            stored: dict[str, Callable[[str], str]] = {
                "--source": os.path.abspath,
                "--index": without_secrets,
            }
            words += [flag, stored.get(flag, without_logins)(each)]
    return words
