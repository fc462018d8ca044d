"""Each kind of space, by the name that a run stores."""

import pkgutil

from gpusleuth.errors import InputError
from gpusleuth.spaces.base import Space
from gpusleuth.spaces.settings import Settings

#: By name, so that a run imports only the kind that it searches.
KINDS = {
    "commits": "gpusleuth.spaces.commits.space:CommitSpace",
    "dependency": "gpusleuth.spaces.commits.dependency:DependencySpace",
    "hunks": "gpusleuth.spaces.commits.hunks:HunkSpace",
    "list": "gpusleuth.spaces.items:ItemSpace",
    "envs": "gpusleuth.spaces.packages.envs:EnvSpace",
    "versions": "gpusleuth.spaces.packages.versions:VersionSpace",
    "source commits": "gpusleuth.spaces.packages.to_commits:ReleaseCommitSpace",
    "objects": "gpusleuth.spaces.objects.space:ObjectSpace",
    "flags": "gpusleuth.spaces.objects.flags:FlagSpace",
    "passes": "gpusleuth.spaces.passes.space:PassSpace",
    "ptxas": "gpusleuth.spaces.passes.space:PtxasSpace",
}


def space_for(settings: Settings) -> Space:
    if settings.kind not in KINDS:
        raise InputError(f"This release cannot search {settings.kind!r}.", "Upgrade gpusleuth.")
    kind: type[Space] = pkgutil.resolve_name(KINDS[settings.kind])
    return kind(settings)
