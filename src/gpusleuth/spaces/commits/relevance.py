"""How likely each commit is to be the culprit, going by the files that it touches."""

import os
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from gpusleuth.git import Repository
from gpusleuth.search.space import Clues

# Weights, against 1 for a commit that touches what the test is made from.
_NAMED_IN_FAILURE = 3.0
_CONFIGURES = 0.3
_MOST_FOR_UNRELATED = 0.1
#: What all unrelated commits have together, against all others.
_ODDS_OF_UNRELATED = 0.05
#: Listing the files of more commits takes longer than a user expects to wait for a step.
_LONGEST_CHAIN = 20_000


def weights_of(
    repository: Repository, chain: Sequence[str], folder: str, clues: Clues
) -> list[float] | None:
    """One for each commit after the first. `folder` is where the repository is checked out."""
    if not (clues.sources or clues.named) or len(chain) > _LONGEST_CHAIN:
        return None
    if _lacks_trees(repository):
        return None
    sources, configuration = _with_folders(clues.sources), _with_folders(clues.configuration)

    def weight(changed: Collection[str]) -> float:
        paths = {os.path.join(folder, path) for path in changed}
        can_matter = not sources or not sources.isdisjoint(paths)
        if can_matter and not clues.named.isdisjoint(map(os.path.basename, paths)):
            return _NAMED_IN_FAILURE
        return 1.0 if can_matter else 0.0 if configuration.isdisjoint(paths) else _CONFIGURES

    weights = [weight(changed) for changed in _changed_files(repository, chain)]
    if not any(weights):
        return None
    shared = _ODDS_OF_UNRELATED * sum(weights) / max(weights.count(0), 1)
    return [weight or min(shared, _MOST_FOR_UNRELATED) for weight in weights]


def _with_folders(paths: Collection[str]) -> set[str]:
    """Git lists a moved submodule by its folder."""
    folders = {os.path.dirname(path) for path in paths}
    return {*paths, *folders, *(str(up) for each in folders for up in PurePosixPath(each).parents)}


def _changed_files(repository: Repository, chain: Sequence[str]) -> Iterable[list[str]]:
    pairs = "".join(f"{commit} {previous}\n" for previous, commit in pairwise(chain))
    arguments = ("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames")
    listing = os.fsdecode(repository.run(*arguments, stdin=pairs.encode()).stdout)
    changed: dict[str, list[str]] = {commit: [] for commit in chain[1:]}
    files: list[str] = []
    for word in filter(None, listing.split("\0")):
        if word in changed:
            files = changed[word]
        else:
            files.append(word)
    return changed.values()


def _lacks_trees(repository: Repository) -> bool:
    """Such a partial clone would fetch them one by one."""
    filters = repository.run("config", "--get-regexp", r"\.partialclonefilter$", check=False)
    return "tree:" in filters.text
