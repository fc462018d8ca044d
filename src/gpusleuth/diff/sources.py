"""Spell the source files of a result as the user knows them."""

from collections.abc import Collection
from typing import TypeVar

from msgspec.structs import replace

from gpusleuth.diff.result import Diagnosis, DiffResult, SourceLines, WorkChange

_Placed = TypeVar("_Placed", SourceLines, WorkChange, Diagnosis)


def with_relative_sources(result: DiffResult, roots: Collection[str]) -> DiffResult:
    """Line tables spell out the worktree of each build, which means nothing to the reader."""

    def relative(item: _Placed) -> _Placed:
        inside = [item.path.removeprefix(f"{root}/") for root in roots] if item.path else []
        return replace(item, path=min(inside, key=len)) if inside else item

    return replace(
        result,
        regions=[replace(r, source=list(map(relative, r.source))) for r in result.regions],
        kernels=[replace(k, work=list(map(relative, k.work))) for k in result.kernels],
        diagnoses=list(map(relative, result.diagnoses)),
    )
