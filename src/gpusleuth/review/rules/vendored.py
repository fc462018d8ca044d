"""Rules about the commits that change a vendored tree, and about imports."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from gpusleuth.review.answering.sanitiser import quote, quote_all
from gpusleuth.review.rules.base import Breach, Context, PullCheck
from gpusleuth.review.rules.description import written
from gpusleuth.review.rules.history import TreeHistory, best_anchor, histories


def external_prefix(context: Context) -> Iterator[Breach]:
    for history in histories(context):
        prefix = history.tree.subject_prefix
        for commit in history.downstream:
            if not commit.subject.startswith(prefix) and history.files_of(commit):
                detail = f"The subject of {commit.sha[:10]} is {quote(commit.subject)}."
                yield history.breach(commit, detail)
        if history.merged_in:
            detail = "A merge changed this file, so no commit or record could be checked for it."
            yield Breach(*best_anchor(history.merged_in), detail, doubtful=True)


def upstream_link(context: Context) -> Iterator[Breach]:
    """The rule's `unless_description` says what counts as a link or a reason."""
    for history in histories(context):
        for commit in filter(history.files_of, history.downstream):
            yield history.breach(commit, "")
            break


def patch_index(context: Context) -> Iterator[Breach]:
    for tree in context.profile.vendored:
        arrivals = [
            file
            for path, file in context.pull.files.items()
            if tree.is_record(path) and file.patch.old_path != path
        ]
        index = (context.pull.head.read(tree.index) or b"") if arrivals else b""
        for record in arrivals:
            if not _names(index, record.path):
                yield Breach.on(record, f"{quote(tree.index)} does not name it.")


def _names(index: bytes, record: str) -> bool:
    name = re.escape(PurePosixPath(record).name.encode())
    return bool(re.search(rb"(?<![\w.])(?<!\w-)%s(?!\w|[.-]\w)" % name, index))


def bump_artifacts(context: Context) -> Iterator[Breach]:
    for history in histories(context):
        if history.is_imported:
            anchor = best_anchor(history.files)
            for detail, is_certain in _missing_artifacts(history):
                yield Breach(*anchor, detail, subject=detail, doubtful=not is_certain)


def _missing_artifacts(history: TreeHistory) -> Iterator[tuple[str, bool]]:
    """Each with whether it is certain: what the description mentions, it may explain away."""
    pull, tree = history.pull, history.tree
    said = written(pull).lower()
    other_name = tree.regenerates_mentioned_as
    uses_other_name = bool(other_name and re.search(other_name, said, re.IGNORECASE))
    for path in tree.regenerates:
        if path not in pull.files:
            is_mentioned = uses_other_name or PurePosixPath(path).stem.lower() in said
            yield (
                f"The import into {quote(tree.path)} leaves {quote(path)} as it was.",
                not is_mentioned,
            )
    imported = {PurePosixPath(file.path).name for file in history.files}
    changed = {PurePosixPath(path).name for path in pull.files if not path.startswith(tree.prefix)}
    for upstream, mirrors in tree.mirrors.items():
        if upstream in imported and changed.isdisjoint(mirrors) and upstream.lower() not in said:
            yield f"{quote(upstream)} changed with no audit of {quote_all(mirrors)}.", False
    untouched = sorted(pull.head.read_folder(tree.records, ".patch").keys() - pull.files.keys())
    if untouched and not re.search("patch|record", said):
        yield f"Nothing shows that {quote_all(untouched)} still applies.", False
    removed = [p for p, file in pull.files.items() if tree.is_record(p) and file.patch.deleted]
    index = (pull.head.read(tree.index) or b"") if removed else b""
    if listed := [path for path in removed if _names(index, path)]:
        yield f"{quote(tree.index)} still names the removed {quote_all(listed)}.", False


CHECKS: dict[str, PullCheck] = {
    "external-prefix": external_prefix,
    "patch-upstream-link": upstream_link,
    "patch-index-missing": patch_index,
    "bump-artifacts": bump_artifacts,
}
