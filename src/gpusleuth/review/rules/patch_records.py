"""Pair each downstream commit with the patch record that has exactly its changes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpusleuth.formats import patches
from gpusleuth.review.answering.sanitiser import quote, quote_all
from gpusleuth.review.change.pull_request import ChangedFile, PullCommit
from gpusleuth.review.rules.base import Breach, Context, PullCheck
from gpusleuth.review.rules.history import TreeHistory, histories


@dataclass
class _Lines:
    added: list[bytes] = field(default_factory=list)
    removed: list[bytes] = field(default_factory=list)

    def essence(self) -> tuple[list[bytes], list[bytes]]:
        """Diff algorithms disagree on whether a line stayed, or was removed and added again."""
        both = set(self.added) & set(self.removed)
        return [a for a in self.added if a not in both], [r for r in self.removed if r not in both]


#: By path within the vendored tree. Offsets, context and blob ids play no part.
_Changes = dict[str, _Lines]


@dataclass(frozen=True)
class _Commit:
    commit: PullCommit
    changes: _Changes


@dataclass(frozen=True)
class _Record:
    """A record that the pull request adds, edits or removes."""

    file: ChangedFile
    changes: _Changes
    earlier: _Changes

    @property
    def paths(self) -> set[str]:
        return self.changes.keys() | self.earlier.keys()


def record_missing(context: Context) -> Iterator[Breach]:
    for history in histories(context):
        commits, records = _unpaired(history)
        for each in commits:
            if not any(_is_meant_for(record, each, commits, history) for record in records):
                named = f"{each.commit.sha[:10]} ({quote(each.commit.subject)})"
                folder = quote(history.tree.records)
                yield history.breach(each.commit, f"Nothing in {folder} records {named}.")


def record_mismatch(context: Context) -> Iterator[Breach]:
    for history in histories(context):
        commits, records = _unpaired(history)
        for record in records:
            meant = [each for each in commits if _is_meant_for(record, each, commits, history)]
            if meant:
                yield _difference(record, meant[0])
            elif record.file.is_new and not history.is_imported:
                detail = "No commit of this pull request makes its changes, so it was not compared."
                yield Breach(record.file.path, record.file.anchor, detail, doubtful=True)


def _unpaired(history: TreeHistory) -> tuple[list[_Commit], list[_Record]]:
    prefix = history.tree.prefix
    commits = [_Commit(c, _committed(c.diff(), prefix)) for c in history.downstream]
    records = _changed_records(history)
    known = [record.changes for record in records]
    if commits:
        # After an import, a commit may apply again a record that is already on the base.
        for text in history.pull.head.read_folder(history.tree.records, ".patch").values():
            known.append(_recorded(text, prefix))
    left_commits = [c for c in commits if not any(_same(c.changes, each) for each in known)]
    left_records = [r for r in records if not any(_same(r.changes, c.changes) for c in commits)]
    settled = _settled_together(left_commits, left_records)

    unpaired_commits = []
    for commit in left_commits:
        is_settled = commit.changes.keys() <= settled
        if not is_settled and history.files_of(commit.commit):
            unpaired_commits.append(commit)
    unpaired_records = []
    for record in left_records:
        is_settled = bool(record.paths) and record.paths <= settled
        if not is_settled and not record.file.patch.deleted:
            unpaired_records.append(record)
    return unpaired_commits, unpaired_records


def _changed_records(history: TreeHistory) -> list[_Record]:
    prefix = history.tree.prefix
    records = []
    for path, file in history.pull.files.items():
        if history.tree.is_record(path) and file.edits:
            changes = _recorded(file.text or b"", prefix)
            records.append(_Record(file, changes, _recorded(file.old_text, prefix)))
    return records


def _settled_together(commits: list[_Commit], records: list[_Record]) -> set[str]:
    """Paths where several commits add up to the records: a follow-up, a split or a revert."""
    paths: set[str] = set()
    for commit in commits:
        paths.update(commit.changes)
    settled = {path for path in paths if _adds_up(path, commits, records)}
    # A commit or record is settled whole or not at all, so that its partner stays to be blamed.
    groups = [set(commit.changes) for commit in commits]
    groups += [record.paths - _unchanged(record) for record in records]
    while partly_settled := [group for group in groups if group & settled and group - settled]:
        settled.difference_update(*partly_settled)
    carried_over: set[str] = set()
    for record in records:
        unchanged = _unchanged(record)
        if record.paths - unchanged <= settled:
            carried_over |= unchanged
    return settled | carried_over


def _adds_up(path: str, commits: list[_Commit], records: list[_Record]) -> bool:
    made = [commit.changes[path] for commit in commits if path in commit.changes]
    made += [record.earlier[path] for record in records if path in record.earlier]
    recorded = [record.changes[path] for record in records if path in record.changes]
    if len(made) == len(recorded) == 1 and made[0].essence() != recorded[0].essence():
        return False
    return len(made) + len(recorded) > 1 and _net(made) == _net(recorded)


def _unchanged(record: _Record) -> set[str]:
    return {path for path, lines in record.changes.items() if record.earlier.get(path) == lines}


def _net(changes: Iterable[_Lines]) -> Counter[bytes]:
    net: Counter[bytes] = Counter()
    for lines in changes:
        net.update(lines.added)
        net.subtract(lines.removed)
    return net


def _same(first: _Changes, second: _Changes) -> bool:
    return first.keys() == second.keys() and not _differing(first, second)


def _differing(first: _Changes, second: _Changes) -> list[str]:
    return sorted(
        path
        for path in first.keys() | second.keys()
        if path not in first
        or path not in second
        or first[path].essence() != second[path].essence()
        or _net([first[path]]) != _net([second[path]])
    )


def _is_meant_for(
    record: _Record, commit: _Commit, commits: list[_Commit], history: TreeHistory
) -> bool:
    """By the files in common or, failing that, as a new record of something that is not there."""
    if record.changes.keys() & commit.changes.keys():
        return record.file.is_new or not history.is_imported
    has_partner = any(record.changes.keys() & other.changes.keys() for other in commits)
    return record.file.is_new and not has_partner and not _is_in_tree(record, history)


def _is_in_tree(record: _Record, history: TreeHistory) -> bool:
    texts = {path: history.pull.head.read(history.tree.prefix + path) for path in record.changes}
    return bool(texts) and all(
        set(record.changes[path].added) <= set((text or b"").splitlines())
        for path, text in texts.items()
    )


def _difference(record: _Record, commit: _Commit) -> Breach:
    made = {line for lines in commit.changes.values() for line in lines.added}
    extra = {b"+" + a for lines in record.changes.values() for a in lines.added if a not in made}
    wrong = (number for number, text in record.file.added.items() if text.rstrip(b"\r\n") in extra)
    paths = quote_all(_differing(record.changes, commit.changes))
    detail = f"It differs from {commit.commit.sha[:10]} in {paths}."
    return Breach(record.file.path, next(wrong, record.file.anchor), detail, record.file.path)


def _committed(diff: bytes, prefix: str) -> _Changes:
    return _changes((p for p in patches.parse(diff) if p.path.startswith(prefix)), prefix)


def _recorded(text: bytes, prefix: str) -> _Changes:
    return _changes(patches.parse(text.removeprefix(b"\xef\xbb\xbf")), prefix)


def _changes(files: Iterable[patches.FilePatch], prefix: str) -> _Changes:
    changes: _Changes = {}
    for patch in files:
        lines = changes.setdefault(patch.path.removeprefix(prefix), _Lines())
        for edit in patch.changes.edits:
            lines.added += [line.rstrip(b"\r\n") for line in edit.added]
            lines.removed += [line.rstrip(b"\r\n") for line in edit.removed]
    return changes


CHECKS: dict[str, PullCheck] = {
    "patch-record-missing": record_missing,
    "patch-record-mismatch": record_mismatch,
}
