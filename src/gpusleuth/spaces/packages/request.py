"""What the user asked of a search of packages, and the sources that follow from it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.to_commits import Source
from gpusleuth.workspace.installing import conda, pip_settings, uv
from gpusleuth.workspace.installing.logins import without_secrets
from gpusleuth.workspace.installing.packages import Sources


@dataclass(frozen=True)
class Request:
    python: str | None = None
    indexes: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    together: tuple[tuple[str, ...], ...] = ()
    prereleases: bool = False
    build_sdists: bool = False
    source: str | None = None
    source_build: str | None = None

    def clone(self) -> Source | None:
        return Source.of(self.source, self.source_build) if self.source else None


def python_sources(indexes: Sequence[str], python: str | None, build_sdists: bool) -> Sources:
    """A folder of wheels may stand for an index."""
    addresses = list(dict.fromkeys(map(_address, indexes)))
    links = [each for each in addresses if any(Path(each).glob("*.whl"))]
    pages = [
        Path(each).as_uri() if each[0] == "/" else each for each in addresses if each not in links
    ]
    return uv.with_python(Sources(tuple(pages), tuple(links), build_sdists=build_sdists), python)


def with_links(sources: Sources, links: Sequence[str]) -> Sources:
    return replace(
        sources, links=tuple(dict.fromkeys(map(without_secrets, (*sources.links, *links))))
    )


def configured_links() -> list[str]:
    """pip passes over a folder that is not there."""
    given = map(os.path.expanduser, pip_settings.addresses("find-links"))
    return [
        each if "://" in each else os.path.abspath(each)
        for each in given
        if "://" in each or os.path.exists(each)
    ]


def conda_channels(given: Sequence[str]) -> tuple[str, ...]:
    if any(re.search(r"/t/[^/]+/", channel) for channel in given):
        raise InputError(
            "A channel's address holds a token, which would be stored with the run.",
            "Take the /t/TOKEN part out, and give the token to `micromamba auth login`.",
        )
    channels = (str(Path(each).resolve()) if each[0] in "./" else each for each in given if each)
    return tuple(dict.fromkeys(channels)) or (conda.DEFAULT_CHANNEL,)


def requirement(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise InputError(
            f"{text!r} is not a requirement.", "Write NAME or NAME==VERSION."
        ) from None


def _address(index: str) -> str:
    if re.match(r"https?://|file://", index):
        return without_secrets(index)
    if not Path(index).is_dir():
        raise InputError(
            f"The index {index} is no address and no folder.", "Start it with https://"
        )
    return str(Path(index).resolve())
