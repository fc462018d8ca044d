"""What a space says about the answer. These records are part of a bisect's result."""

from dataclasses import dataclass

from gpusleuth.records import Record
from gpusleuth.search.answers import Check


class Culprit(Record, frozen=True):
    """Inside a submodule, `sha` is the submodule's own commit and `submodule` its path."""

    sha: str
    author: str
    email: str
    date: str
    subject: str
    submodule: str | None = None
    message: str = ""
    stat: str = ""
    #: The whole diff, where it has under 100 lines.
    diff: str | None = None


class Mention(Record, frozen=True):
    sha: str
    subject: str
    submodule: str | None = None


class Attachment(Record, frozen=True):
    """A text that belongs in a bug report, such as a command or some IR."""

    title: str
    text: str


class Link(Record, frozen=True):
    """One level of the answer. For a commit, `name` is its submodule, and `before` its parent."""

    kind: str
    name: str | None
    before: str | None
    after: str | None
    confidence: float | None
    #: For a compiler pass: the function, and whether it `causes` or only `exposes` the failure.
    unit: str | None = None
    relation: str | None = None
    attachments: tuple[Attachment, ...] = ()
    #: Releases between the two that could not be installed, and may have the failure too.
    untried: tuple[str, ...] = ()
    #: What else a reader of the chain should know, such as that it is already fixed.
    note: str = ""


class Cause(Record, frozen=True):
    """`by` names the model whose reading this is, where it is one."""

    path: str
    line: int
    why: str
    hunk: str = ""
    by: str | None = None


@dataclass(frozen=True)
class Explanation:
    chain: tuple[Link, ...] = ()
    #: These are set only where the answer is a commit.
    culprit: Culprit | None = None
    other_culprits: tuple[Culprit, ...] = ()
    via: tuple[Mention, ...] = ()
    sides: tuple[Mention, ...] = ()
    likely_cause: tuple[Cause, ...] = ()
    #: Why the answer is ambiguous, where the space knows better than the search.
    reason: str = ""
    warnings: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()
    #: Checks of this kind's own, which join the proof.
    checks: tuple[Check, ...] = ()
