"""How likely each commit is to be the culprit, going by its files and its message."""

import math
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from gpusleuth.git import Repository
from gpusleuth.search.space import Clues
from gpusleuth.spaces.commits.words import words_in

# Weights, against 1 for a commit that touches what the test is made from.
_NAMED_IN_FAILURE = 3.0
_CONFIGURES = 0.3
_MOST_FOR_UNRELATED = 0.1
#: What all unrelated commits have together, against all others.
_ODDS_OF_UNRELATED = 0.05
#: A long message shares many words by chance, so only its rarest count.
_WORDS_COUNTED = 2
#: Listing the files of more commits takes longer than a user expects to wait for a step.
_MOST_COMMITS = 20_000


def weights_of(
    repository: Repository, chain: Sequence[str], folder: str, clues: Clues, test: str = ""
) -> list[float] | None:
    """One for each commit after the first. A merge has those of the commits that it brings in.

    `folder` is where the repository is checked out, and `test` is the text that runs the test.
    """
    if len(chain) > _MOST_COMMITS or _lacks_trees(repository):
        return None
    parents = _parents(repository, chain)
    sources, configuration = _with_folders(clues.sources), _with_folders(clues.configuration)

    def weight(changed: Collection[str]) -> float:
        paths = {os.path.join(folder, path) for path in changed}
        can_matter = not sources or not sources.isdisjoint(paths)
        if can_matter and not clues.named.isdisjoint(map(os.path.basename, paths)):
            return _NAMED_IN_FAILURE
        return 1.0 if can_matter else 0.0 if configuration.isdisjoint(paths) else _CONFIGURES

    steps = {commit: previous for previous, commit in pairwise(chain)}
    plain = {commit: its[0] for commit, its in parents.items() if len(its) == 1}
    changed = _changed_files(repository, plain | steps)
    own = {commit: weight(files) for commit, files in changed.items()}
    suspects = {commit: own[commit] for commit in plain if own[commit]}
    for commit, more in _by_words(repository, suspects, changed, test).items():
        own[commit] += more
    weights = [
        own[commit] and (sum(own[one] for one in brought if one in plain) or own[commit])
        for commit, brought in _brought_in(parents, chain[1:])
    ]
    if not any(weights):
        return None
    shared = _ODDS_OF_UNRELATED * sum(weights) / max(weights.count(0), 1)
    return [weight or min(shared, _MOST_FOR_UNRELATED) for weight in weights]


def _parents(repository: Repository, chain: Sequence[str]) -> dict[str, list[str]]:
    """Of all commits in the range or, where those are too many, of the chain's alone."""
    arguments = ("rev-list", "--parents", f"-{_MOST_COMMITS + 1}", chain[-1], f"^{chain[0]}", "--")
    rows = repository.text(*arguments).splitlines()
    if len(rows) > _MOST_COMMITS:
        return {commit: [previous] for previous, commit in pairwise(chain)}
    return {commit: parents for commit, *parents in map(str.split, rows)}


def _brought_in(
    parents: Mapping[str, Sequence[str]], chain: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each commit of the chain, with itself and its ancestors that no earlier one has."""
    unseen = set(parents) - set(chain)
    for commit in chain:
        brought = [commit]
        for one in brought:
            found = unseen.intersection(parents.get(one, ()))
            unseen -= found
            brought += found
        yield commit, brought


def _by_words(
    repository: Repository,
    suspects: Mapping[str, float],
    changed: Mapping[str, Sequence[str]],
    test: str,
) -> dict[str, float]:
    """More weight for those whose message or paths share rare words with the test.

    Together they get as much as they have already, so misleading words cost about one step.
    """
    wanted = words_in(test)
    if not (wanted and suspects):
        return {}
    arguments = ("log", "--no-walk", "--stdin", "-z", "--format=%H %B")
    log = repository.run(*arguments, stdin="\n".join(suspects).encode()).text
    shared = {}
    for entry in filter(None, log.split("\0")):
        commit, _, message = entry.partition(" ")
        shared[commit] = wanted & words_in(" ".join([message, *changed[commit]]))
    frequency = Counter(word for words in shared.values() for word in words)

    def rarity(words: set[str]) -> float:
        return math.prod(
            sorted(len(suspects) / frequency[word] for word in words)[-_WORDS_COUNTED:]
        )

    odds = {commit: suspects[commit] * rarity(words) for commit, words in shared.items()}
    scale = sum(suspects.values()) / sum(odds.values())
    return {commit: scale * its for commit, its in odds.items()}


def _with_folders(paths: Collection[str]) -> set[str]:
    """Git lists a moved submodule by its folder."""
    folders = {os.path.dirname(path) for path in paths}
    return {*paths, *folders, *(str(up) for each in folders for up in PurePosixPath(each).parents)}


def _changed_files(repository: Repository, previous: Mapping[str, str]) -> dict[str, list[str]]:
    pairs = "".join(f"{commit} {before}\n" for commit, before in previous.items())
    arguments = ("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-renames")
    listing = os.fsdecode(repository.run(*arguments, stdin=pairs.encode()).stdout)
    changed: dict[str, list[str]] = {commit: [] for commit in previous}
    files: list[str] = []
    for word in filter(None, listing.split("\0")):
        if word in changed:
            files = changed[word]
        else:
            files.append(word)
    return changed


def _lacks_trees(repository: Repository) -> bool:
    """Such a partial clone would fetch them one by one."""
    filters = repository.run("config", "--get-regexp", r"\.partialclonefilter$", check=False)
    return "tree:" in filters.text
