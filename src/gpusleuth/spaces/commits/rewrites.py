"""Find the later commits that rewrote a commit's lines. One of them may have fixed its fault."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from gpusleuth.formats import patches
from gpusleuth.git import PLAIN_DIFF, Repository
from gpusleuth.workspace.reverting import Revert

_MOST_FILES = 200
_PATCH = (*PLAIN_DIFF, "--unified=0", "--find-renames", "--full-index")
_LATER = ("--reverse", "--topo-order", "--ancestry-path", "--full-history", "--no-follow")
#: A line that is rewritten more often than this is a version number or a date.
_MOST_REWRITES_OF_A_LINE = 8
#: So is one that each of this many later commits rewrites.
_FEWEST_STEPS_OF_A_COUNTER = 5


@dataclass
class Rewriter:
    sha: str
    #: The file of the steadiest line that it changed, by its name at the commit.
    path: str = ""
    #: Whether it put back a line that the commit removed, or removed one that came back later.
    takes_back: bool = False
    #: How often that line was rewritten in all.
    rewrites_of_line: int = _MOST_REWRITES_OF_A_LINE + 1


@dataclass
class _Hunk:
    path: str
    removed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)


def rewriters(repository: Repository, change: Revert, tip: str) -> list[Rewriter]:
    """Oldest first. Each line is followed through its rewrites, and its file through renames."""
    first_names = _first_names(repository, change, tip)
    paths = [f":(literal){path}" for path in first_names]
    lines = _Lines(repository.text("diff", *_PATCH, change.parent, change.commit, "--", *paths))
    # Of a merge, this shows only what its author changed in resolving it.
    shown = ("--format=%x00%H", "--cc", "--patch", *_PATCH)
    log = repository.text("log", *_LATER, *shown, f"{change.commit}..{tip}", "--", *paths)
    later = []
    for entry in re.split(r"(?m)^\0", log)[1:]:
        sha, _, patch = entry.partition("\n")
        later.append(Rewriter(sha))
        for hunk in _hunks(patch):
            hunk.path = first_names.get(hunk.path, hunk.path)
            lines.follow(hunk, later[-1])
    later_commits = int(repository.text("rev-list", "--count", f"{change.commit}..{tip}", "--"))
    for (path, _), history in lines.histories.items():
        is_counter = len(history) == later_commits >= _FEWEST_STEPS_OF_A_COUNTER
        for rewriter in history:
            if len(history) < rewriter.rewrites_of_line and not is_counter:
                rewriter.path, rewriter.rewrites_of_line = path, len(history)
    return [r for r in later if r.takes_back or r.rewrites_of_line <= _MOST_REWRITES_OF_A_LINE]


class _Lines:
    """The lines of one patch, as later commits change them. A line is known by file and text."""

    def __init__(self, patch: str) -> None:
        hunks = list(_hunks(patch))
        added = {(hunk.path, text) for hunk in hunks for text in hunk.added}
        removed = {(hunk.path, text) for hunk in hunks for text in hunk.removed}
        self._removed = removed - added
        #: By the present text of each added line, the commits that have rewritten it.
        self._followed: dict[tuple[str, str], list[Rewriter]] = {
            line: [] for line in added - removed
        }
        #: The same, by its first text.
        self.histories = dict(self._followed)

    def follow(self, hunk: _Hunk, rewriter: Rewriter) -> None:
        for text in hunk.added:
            line = (hunk.path, text)
            if line in self._removed:
                rewriter.takes_back = True
                self._removed.remove(line)
            elif history := self.histories.get(line):
                history[-1].takes_back = True
        for index, text in enumerate(hunk.removed):
            history = self._followed.pop((hunk.path, text), None)
            if history is None:
                continue
            history.append(rewriter)
            for successor in hunk.added[index : index + 1] or hunk.added[-1:]:
                self._followed.setdefault((hunk.path, successor), history)


def _first_names(repository: Repository, change: Revert, tip: str) -> dict[str, str]:
    """For each name that the commit's files have had since, the name at the commit."""
    changed = repository.changed_paths(change.parent, change.commit)[:_MOST_FILES]
    names = {path: path for path in changed}
    later = f"{change.commit}..{tip}"
    paths = [f":(literal){path}" for path in changed]
    if not repository.text("log", "-1", "--format=%H", "--diff-filter=D", later, "--", *paths):
        return names
    renames = ("--format=", "--name-status", "--find-renames", "--diff-filter=R", "-z")
    words = repository.paths("log", *_LATER, *renames, later, "--")
    for old, new in zip(words[1::3], words[2::3], strict=True):
        if old in names:
            names[new] = names[old]
    return names


def only_adds(repository: Repository, change: Revert, ignored: Collection[str]) -> bool:
    counts = ("diff-tree", "-r", "-z", "--numstat", change.parent, change.commit)
    rows = (row.split("\t", 2) for row in repository.paths(*counts))
    return all(removed == "0" or path in ignored for _, removed, path in rows)


def taking_back_older(repository: Repository, start: str, commit: str, tip: str) -> list[str]:
    """The commits after `commit` that undo a file's change from before it. Newest first."""
    older = {change for _, change in _file_changes(repository, f"{start}..{commit}")}
    found: list[str] = []
    for sha, (path, before, after) in _file_changes(repository, f"{commit}..{tip}"):
        if (path, after, before) in older and sha not in (tip, *found):
            found.append(sha)
    return [sha for sha in found if repository.is_ancestor(commit, sha)]


def _file_changes(repository: Repository, commits: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each commit, with the path and the two blobs of each file that it changes."""
    shown = ("--raw", "--no-abbrev", "--no-renames", "--format=%H")
    sha = ""
    for line in repository.text("log", *shown, commits, "--").splitlines():
        if line.startswith(":"):
            fields, _, path = line.partition("\t")
            yield sha, (path, *fields.split()[2:4])
        elif line:
            sha = line


def _hunks(patch: str) -> Iterator[_Hunk]:
    """A binary file counts as one line."""
    for file in patches.parse(patch.encode(), with_merges=True):
        if file.binary and file.old_blob:
            yield _Hunk(file.path, [file.old_blob], [file.new_blob])
        for written in file.hunks():
            hunk, columns = _Hunk(file.path), written.sign_columns
            for line in map(bytes.decode, written.lines):
                signs, text = line[:columns], line[columns:].strip()
                # A lone brace or a blank line says nothing about whose it is.
                if not re.search(r"\w", text):
                    continue
                if "+" in signs:
                    hunk.added.append(text)
                elif "-" in signs:
                    hunk.removed.append(text)
            yield hunk
