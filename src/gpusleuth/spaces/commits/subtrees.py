"""Recognise a merge that imports another repository into a folder, as `git subtree` does."""

import re
from collections import Counter
from typing import NamedTuple

from gpusleuth.git import Commit, Repository

_TRAILER = re.compile(r"^git-subtree-(dir|split): (.+)$", re.MULTILINE)
_FILES_SAMPLED = 200


class Subtree(NamedTuple):
    folder: str
    #: The commits of the other repository. `old` is None for the first import.
    old: str | None
    new: str


def imported_by(repository: Repository, previous: str, merge: Commit) -> Subtree | None:
    tips = [parent for parent in merge.parents if parent != previous]
    if len(merge.parents) != 2 or len(tips) != 1:
        return None
    tip = repository.commit(tips[0])
    if len(tip.parents) <= 1 and len(said := _trailers(tip)) == 2:
        earlier = _trailers(repository.commit(tip.parents[0])) if tip.parents else {}
        subtree = Subtree(said["dir"].rstrip("/"), earlier.get("split"), said["split"])
        return subtree if _lies_at(repository, tip.sha, merge.sha, subtree.folder) else None
    base = repository.merge_base(previous, tip.sha)
    if base:
        theirs = repository.changed_paths(base, tip.sha)
    else:
        theirs = repository.paths("ls-tree", "-r", "-z", "--name-only", tip.sha)
    ours = repository.changed_paths(previous, merge.sha)
    # In an ordinary merge, the branch's files keep their paths.
    moved = sorted(set(theirs).difference(ours))
    folders = Counter(
        path.removesuffix(f"/{own}")
        for own in moved[:_FILES_SAMPLED]
        for path in ours
        if path.endswith(f"/{own}")
    )
    for folder, _ in folders.most_common(3):
        is_all_inside = all(path.startswith(f"{folder}/") for path in set(ours) & set(theirs))
        if is_all_inside and _lies_at(repository, tip.sha, merge.sha, folder):
            return Subtree(folder, base, tip.sha)
    return None


def _trailers(commit: Commit) -> dict[str, str]:
    return dict(_TRAILER.findall(commit.message))


def _lies_at(repository: Repository, tip: str, merge: str, folder: str) -> bool:
    """Whether the top of `tip` is more like that folder of the merge than like the merge's top."""

    def likeness(tree: str) -> float:
        listed = repository.run("ls-tree", "-z", "--name-only", tree, check=False).stdout
        names = set(listed.split(b"\0")[:-1])
        return len(names & top) / max(len(names | top), 1)

    top = set(repository.run("ls-tree", "-z", "--name-only", tip).stdout.split(b"\0")[:-1])
    return likeness(f"{merge}:{folder}") > max(0.5, likeness(merge))
