"""Work out what `bisect versions` installs beside each release."""

import contextlib
import re
from collections.abc import Iterator

from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages import index, releases
from gpusleuth.spaces.packages.request import (
    Request,
    conda_channels,
    configured_links,
    python_sources,
    requirement,
    with_links,
)
from gpusleuth.spaces.packages.versions import Subject
from gpusleuth.workspace.installing import conda, uv
from gpusleuth.workspace.installing.installer import Installer, NotInstallable, scratch_installer
from gpusleuth.workspace.installing.packages import Packages, Sources, name_in

#: These wheels ask for any version of their parts, but work only with those of their own release.
TOGETHER = (("nvidia-cuda-nvcc", "nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime"),)


def subject_for(package: str, good: str, bad: str, request: Request, *, is_conda: bool) -> Subject:
    parts = re.fullmatch(r"(\w[\w.-]*)(\[[\w.,\s-]+\])?", package.strip())
    if parts is None:
        raise InputError(
            f"{package!r} is no package's name.", "Give versions with --good and --bad."
        )
    normal = str.lower if is_conda else name_in
    name, source = normal(parts[1]), request.clone()
    if any(normal(re.split(r"[^\w.-]", each)[0]) == name for each in request.requirements):
        raise InputError(f"--with names {name}, which is the package to search.", "Leave it out.")
    if is_conda:
        python = [f"python={request.python}"] if request.python else []
        sources = Sources(channels=conda_channels(request.indexes))
        beside = Packages(sources, conda=(*request.requirements, *python), subject=name)
    else:
        indexes = request.indexes or uv.configured_indexes()
        sources = python_sources(indexes, request.python, request.build_sdists)
        sources = with_links(sources, [] if request.indexes else configured_links())
        wanted = tuple(str(requirement(each)) for each in request.requirements)
        beside = Packages(sources, requirements=wanted, subject=name)
    span = releases.between(
        name, good, bad, sources, is_conda=is_conda, prereleases=request.prereleases
    )
    groups = [*request.together, *(group for group in TOGETHER if group[0] == name)]
    together = {normal(other) for group in groups for other in group} - {name}
    subject = Subject(
        span, beside, is_conda, parts[2] or "", tuple(sorted(together)), source=source
    )
    return _sized_by_conda(subject) if is_conda else _holding_others(subject)


def _holding_others(subject: Subject) -> Subject:
    """At the bad end's versions, which are those that the user saw fail."""
    good, bad = (subject.span.releases[end].version for end in (0, -1))
    at_bad = _dependencies(subject, bad, {})
    at_good = _dependencies(subject, good, at_bad)
    beside = replace(subject.beside, preferred=tuple((at_good | at_bad).values()))
    size = subject.span.releases[-1].size
    for name, known in index.releases_of_each(at_bad, beside.sources).items():
        size += sum(r.size for r in known if at_bad[name] == f"{name}=={r.version}")
    return replace(subject, beside=beside, moves_others=at_good != at_bad, size=size)


def _sized_by_conda(subject: Subject) -> Subject:
    bad = subject.span.releases[-1].version
    with _installer_for(subject, bad) as installer:
        solved = conda.solve(installer, subject.beside.sources, subject.packages_at(bad).conda)
    return replace(subject, size=sum(package.size for package in solved))


def _dependencies(subject: Subject, version: str, preferred: dict[str, str]) -> dict[str, str]:
    wanted = subject.packages_at(version)
    with _installer_for(subject, version) as installer:
        pins = uv.resolve(installer, wanted.sources, wanted.requirements, [*preferred.values()])
    moving = (subject.name, *subject.together)
    return {name_in(pin): pin for pin in pins if name_in(pin) not in moving}


@contextlib.contextmanager
def _installer_for(subject: Subject, version: str) -> Iterator[Installer]:
    try:
        with scratch_installer() as installer:
            yield installer
    except NotInstallable as error:
        raise InputError(
            f"{subject.name} {version} cannot be installed: {error.message}",
            "Check --with and --python. If a dependency is elsewhere, add its --index.",
        ) from None
