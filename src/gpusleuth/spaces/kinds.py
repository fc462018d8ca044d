"""Each kind of space, by the name that a run stores."""

from collections.abc import Callable

from gpusleuth.errors import InputError
from gpusleuth.spaces import items
from gpusleuth.spaces.base import Space
from gpusleuth.spaces.commits import dependency, descent, hunks
from gpusleuth.spaces.commits.space import CommitSpace
from gpusleuth.spaces.objects import flags, subject
from gpusleuth.spaces.objects import space as objects
from gpusleuth.spaces.packages import envs, to_commits, versions
from gpusleuth.spaces.passes import survey
from gpusleuth.spaces.passes.space import PassSpace, PtxasSpace
from gpusleuth.spaces.settings import COMMITS, Settings

KINDS: dict[str, Callable[[Settings], Space]] = {
    COMMITS: CommitSpace,
    descent.DEPENDENCY: dependency.DependencySpace,
    hunks.KIND: hunks.HunkSpace,
    items.KIND: items.ItemSpace,
    envs.KIND: envs.EnvSpace,
    versions.KIND: versions.VersionSpace,
    to_commits.KIND: to_commits.ReleaseCommitSpace,
    objects.KIND: objects.ObjectSpace,
    subject.FLAGS_KIND: flags.FlagSpace,
    survey.KIND: PassSpace,
    survey.PTXAS_KIND: PtxasSpace,
}


def space_for(settings: Settings) -> Space:
    if settings.kind not in KINDS:
        raise InputError(f"This release cannot search {settings.kind!r}.", "Upgrade gpusleuth.")
    return KINDS[settings.kind](settings)
