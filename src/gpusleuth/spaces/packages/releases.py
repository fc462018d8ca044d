"""Choose the releases of one package that lie between two, and the latest."""

import re
from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from gpusleuth.errors import InputError
from gpusleuth.records import Record
from gpusleuth.spaces.packages import index
from gpusleuth.spaces.packages.index import Release
from gpusleuth.spaces.packages.ordering import conda_key
from gpusleuth.workspace.installing import conda
from gpusleuth.workspace.installing.installer import scratch_installer
from gpusleuth.workspace.installing.packages import Sources

_CONDA_PRERELEASE = re.compile(r"(?i)\d[._]?(a|b|rc|alpha|beta)\d|rc|dev")


class Span(Record, frozen=True, omit_defaults=True):
    #: From the good release to the bad one, with those that cannot be installed.
    releases: tuple[Release, ...]
    #: The newest that can be installed, if it is newer than both.
    latest: str | None = None
    is_backward: bool = False


def between(
    name: str, good: str, bad: str, sources: Sources, *, is_conda: bool, prereleases: bool
) -> Span:
    known = _of_conda(name, sources) if is_conda else index.releases_of(name, sources)
    if not known:
        places = sources.channels if is_conda else (*sources.indexes, *sources.links)
        raise InputError(
            f"There is no package {name} at {', '.join(places)}.",
            "Check its name, and give its index with --index URL"
            + ("." if is_conda else ", or add --conda for conda-forge."),
        )
    ends = [_end(name, typed, known) for typed in (good, bad)]
    if ends[0] == ends[1]:
        raise InputError(
            f"The good and the bad release are the same, {ends[0].version}.",
            "Give --good a release from before the failure began.",
        )
    kept = [r for r in known if r in ends or _is_like(r, ends, is_conda, prereleases)]
    first, last = sorted(map(kept.index, ends))
    later = [r.version for r in kept[last + 1 :] if not r.obstacle and not r.yanked]
    releases = kept[first : last + 1]
    if releases[0] != ends[0]:
        return Span(tuple(reversed(releases)), is_backward=True)
    return Span(tuple(releases), later[-1] if later else None)


def matching(typed: str, known: Sequence[Release]) -> list[Release]:
    """`2.0` stands for 2.0.0 and, where the index has no such release, for 2.0.0+cpu."""
    if exact := [release for release in known if release.version == typed]:
        return exact
    wanted = _parsed(typed)
    parsed = [(r, version) for r in known if wanted and (version := _parsed(r.version))]
    equal = [release for release, version in parsed if version == wanted]
    return equal or [release for release, version in parsed if Version(version.public) == wanted]


def _neighbours(typed: str, versions: Sequence[str]) -> Sequence[str]:
    """Two on either side, or the newest where `typed` is no version."""
    wanted = _parsed(typed)
    for place, version in enumerate(map(_parsed, versions)):
        if wanted and version and version > wanted:
            return versions[max(place - 2, 0) : place + 2]
    return versions[-4:]


def _end(name: str, typed: str, known: Sequence[Release]) -> Release:
    found = matching(typed.strip(), known)
    if len(found) != 1:
        versions = [release.version for release in found or known]
        near = [version for version in versions if version.startswith(f"{typed}.")][-4:]
        near = near or list(_neighbours(typed, versions))
        problem = f"{name} has several releases" if found else f"{name} has no release"
        raise InputError(f"{problem} {typed}.", f"The nearest are {', '.join(near)}.")
    if obstacle := found[0].obstacle:
        raise InputError(
            f"{name} {found[0].version} cannot be installed: {obstacle}.",
            "Choose another release or another --python, or add --build-sdists.",
        )
    return found[0]


def _is_like(release: Release, ends: Sequence[Release], is_conda: bool, prereleases: bool) -> bool:
    """Nightlies are searched between nightlies, and +cpu builds between +cpu builds."""

    def is_prerelease(each: Release) -> bool:
        if is_conda:
            return _CONDA_PRERELEASE.search(each.version) is not None
        return Version(each.version).is_prerelease

    if is_prerelease(release) and not prereleases and not any(map(is_prerelease, ends)):
        return False
    flavours = {_flavour(end) for end in ends}
    if len(flavours) == 1:
        return _flavour(release) in flavours
    # The ends' numbers differ, as with +build.3 and +build.9.
    return re.sub(r"\d", "", _flavour(release)) in {re.sub(r"\d", "", each) for each in flavours}


def _flavour(release: Release) -> str:
    """The local part, such as `cu121`, less any hash or date that differs from build to build."""
    return re.sub(r"(git|g)?[0-9a-f]{7,}", "", release.version.partition("+")[2]).strip(".")


def _parsed(version: str) -> Version | None:
    try:
        return Version(version)
    except InvalidVersion:
        return None


def _of_conda(name: str, sources: Sources) -> list[Release]:
    with scratch_installer() as installer:
        versions = {package.version for package in conda.search(installer, sources, name)}
    return [Release(version) for version in sorted(versions, key=conda_key)]
