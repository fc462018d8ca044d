"""What the description of a pull request must say."""

import re
from collections.abc import Iterator

from gpusleuth.formats.patches import Edit, split_lines
from gpusleuth.review import globs
from gpusleuth.review.answering.sanitiser import quote_all
from gpusleuth.review.change.pull_request import ChangedFile, PullRequest
from gpusleuth.review.profile import Backport
from gpusleuth.review.rules.base import Breach, Context, PullCheck

_MOST_PATHS_LISTED = 30
#: A template's hints and unticked boxes are not the author's words.
_TEMPLATE = re.compile(r"<!--.*?(?:-->|\Z)|^[ \t]*[-*] \[ \][^\n]*", re.DOTALL | re.MULTILINE)
_HEADING_END = re.compile(r"(?m)^(#.*|.*:[* \t]*)\n\s*(?:[-*] )?(?![\s#])")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n[ \t]*(?:\n|[-*] |(?=#))")
_LONGEST_SENTENCE = 600


def written(pull: PullRequest) -> str:
    return _TEMPLATE.sub("", (pull.description or "").replace("\r\n", "\n"))


def backport_note(context: Context) -> Iterator[Breach]:
    backport = context.profile.backport
    shared = {
        path: file
        for path, file in context.pull.touched.items()
        if not context.profile.is_vendored(path) and _is_shared(path, file, backport)
    }
    if shared and not _has_note(written(context.pull), backport):
        best = min(
            shared.values(), key=lambda f: (f.patch.deleted, f.path not in shared, not f.added)
        )
        detail = f"Shared paths: {quote_all(sorted(shared), _MOST_PATHS_LISTED)}."
        yield Breach(best.path, best.anchor, detail, subject="description")


def _is_shared(path: str, file: ChangedFile, backport: Backport) -> bool:
    if not globs.matches(path, backport.shared) or globs.matches(path, backport.own):
        return False
    for part in backport.partly:
        if globs.matches(path, part.paths) and file.edits:
            lines = split_lines(file.text or b"")
            return not all(
                re.search(part.exempt.encode(), _in_context(e, lines)) for e in file.edits
            )
    return True


def _in_context(edit: Edit, lines: list[bytes]) -> bytes:
    """The changed lines, after the first line of the function or command that they are in."""
    above = (lines[index] for index in range(min(edit.line, len(lines)) - 1, -1, -1))
    heading = next((line for line in above if line[:1].isalpha() or line[:1] in b"})"), b"")
    return b"".join([heading, *edit.added, *edit.removed])


def _has_note(description: str, backport: Backport) -> bool:
    """Whether the note is a good one is for a model or a person to say."""
    if backport.link and re.search(backport.link, description):
        return True
    # A heading or a label is read together with the answer below it.
    sentences = _SENTENCE_END.split(_HEADING_END.sub(r"\1 ", description))
    return any(
        re.search(note, " ".join(sentence.split())[:_LONGEST_SENTENCE])
        for sentence in sentences
        for note in backport.notes
    )


CHECKS: dict[str, PullCheck] = {"backport-note": backport_note}
