"""What `review` returns. `Answer` is the four-key object that a posting job reads."""

from typing import Literal

from gpusleuth.records import Record, Result

Tier = Literal["Critical", "Major", "Minor"]
Kind = Literal["mechanical", "heuristic", "judgement"]
Verdict = Literal["APPROVE", "COMMENT", "REQUEST_CHANGES"]
#: `inline` is a new comment; `thread` has one from an earlier review; the rest are summary only.
Placement = Literal["inline", "thread", "folded", "left-out"]

TIERS: tuple[Tier, ...] = ("Critical", "Major", "Minor")


class InlineComment(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    path: str
    line: int
    side: Literal["RIGHT"]
    severity: Tier
    body: str
    suggestion: str | None = None


class ThreadUpdate(Record, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    type: Literal["resolve", "resolve_with_reaction", "clarify"]
    claude_comment_id: int
    human_reply_id: int | None = None
    body: str | None = None


class Answer(Record, frozen=True, forbid_unknown_fields=True):
    verdict: Verdict
    summary: str
    inline_comments: tuple[InlineComment, ...]
    thread_updates: tuple[ThreadUpdate, ...]


class Finding(Record, frozen=True):
    """Code in `problem` and `fix` is in backticks. `line` is None in a file that is gone."""

    rule: str
    tier: Tier
    path: str
    line: int | None
    problem: str
    fix: str
    checklist_item: str
    fingerprint: str
    suggestion: str | None = None
    by_model: bool = False
    placement: Placement = "inline"


class OpenThread(Record, frozen=True):
    """An earlier comment whose rule did not run this time."""

    comment_id: int
    rule: str | None
    tier: Tier
    path: str


class RuleInfo(Record, frozen=True):
    """`reported` is `model` for a rule that only a model or a person can judge."""

    id: str
    tier: Tier
    kind: Kind
    reported: Literal["inline", "note", "model"]
    checklist_item: str
    fix: str


class Review(Result, frozen=True):
    """`answer` keeps to the posting caps; the other fields are complete."""

    answer: Answer
    profile: str
    head: str
    scope: str
    findings: tuple[Finding, ...]
    open_threads: tuple[OpenThread, ...]
    candidates: tuple[Finding, ...]
    pre_existing: tuple[Finding, ...]
    notes: tuple[str, ...]
    failing_checks: tuple[str, ...]
    unjudged: tuple[RuleInfo, ...]
    #: What the review was asked to do and did not. With any, the verdict is not `APPROVE`.
    incomplete: tuple[str, ...] = ()


class Problem(Record, frozen=True):
    """`where` is a place in the answer, such as `inline_comments[2].body`."""

    where: str
    what: str


class AnswerCheck(Result, frozen=True):
    status: Literal["valid", "invalid", "undetermined"]
    problems: tuple[Problem, ...]
    unchecked: tuple[str, ...]


class RuleList(Result, frozen=True):
    profile: str
    rules: tuple[RuleInfo, ...]
