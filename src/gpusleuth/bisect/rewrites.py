"""Find the later commits that rewrote a commit's lines. One of them may have fixed its fault."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from gpusleuth.git import PLAIN_DIFF, Repository
from gpusleuth.workspace.reverting import Revert

_MOST_FILES = 200
_PATCH = (*PLAIN_DIFF, "--unified=0", "--no-renames", "--full-index")

#: A file's name in the patch, and the text of one of its lines.
_FileLine = tuple[str, str]


@dataclass
class Rewriter:
    sha: str
    lines: int = 0
    #: Whether it put back a line that the commit removed, or removed one that came back later.
    takes_back: bool = False


def rewriters(repository: Repository, change: Revert, tip: str) -> list[Rewriter]:
    """Oldest first. Each line counts for the first commit that rewrote it."""
    changed = repository.changed_paths(change.parent, change.commit)[:_MOST_FILES]
    paths = [f":(literal){path}" for path in changed]
    own = _net_change(repository.text("diff", *_PATCH, change.parent, change.commit, "--", *paths))
    found = []
    removed_by: dict[_FileLine, Rewriter] = {}
    for sha, later in _later_changes(repository, change.commit, tip, paths):
        rewriter = Rewriter(sha)
        for line, added in later.items():
            if added > 0 and line in removed_by:
                removed_by[line].takes_back = True
            elif added * own[line] < 0:
                rewriter.lines += 1
                if added > 0:
                    rewriter.takes_back = True
                else:
                    removed_by[line] = rewriter
                del own[line]
        if rewriter.lines:
            found.append(rewriter)
    return found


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


def _later_changes(
    repository: Repository, commit: str, tip: str, paths: list[str]
) -> Iterator[tuple[str, Counter[_FileLine]]]:
    order = ("--reverse", "--topo-order", "--ancestry-path", "--full-history", "--no-follow")
    # Of a merge, this shows only what its author changed in resolving it.
    shown = ("--format=%x00%H", "--cc", "--patch", *_PATCH)
    log = repository.text("log", *order, *shown, f"{commit}..{tip}", "--", *paths)
    for entry in re.split(r"(?m)^\0", log)[1:]:
        sha, _, patch = entry.partition("\n")
        yield sha, _net_change(patch)


def _net_change(patch: str) -> Counter[_FileLine]:
    """How many more of each line there are after the patch. A binary file counts as one line."""
    added: Counter[_FileLine] = Counter()
    path, blobs, columns = "", ("", ""), 0
    for line in patch.split("\n"):
        if header := re.fullmatch(r'diff --(?:git .* "?b/|cc "?)(.*)', line):
            path, columns = header[1], 0
        elif hunk := re.match("@@+", line):
            columns = len(hunk[0]) - 1
        elif columns:
            signs, text = line[:columns], line[columns:].strip()
            # A lone brace or a blank line says nothing about whose it is.
            if re.search(r"\w", text):
                added[path, text] += ("+" in signs) - ("-" in signs)
        elif ids := re.match(r"index (\w+)\.\.(\w+)", line):
            blobs = (ids[1], ids[2])
        elif line.startswith("Binary files "):
            added[path, blobs[0]] -= 1
            added[path, blobs[1]] += 1
    return added
