"""The bot's earlier comments: which findings they stand for, and what to reply."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from gpusleuth.review.change.pull_request import Comment, PullRequest
from gpusleuth.review.checking import fingerprints
from gpusleuth.review.profile import RULE_ID, UNLISTED_RULE, Profile
from gpusleuth.review.result import TIERS, Finding, OpenThread, ThreadUpdate, Tier

MARKER = "<!-- claude-pr-review-marker:v1 -->"
_BY_MODEL = "judged by a model, "
_ACTION = re.compile(r"<!-- claude-pr-review-action:(resolve|clarify) -->")
_RULE = re.compile(rf"\[({RULE_ID})\]")
_SIGNATURE = re.compile(rf"\(({_BY_MODEL})?id ({fingerprints.PATTERN})\)")
_TIER = re.compile(rf"\b({'|'.join(TIERS)})\b")


def comment_body(finding: Finding) -> str:
    """It carries all that a later review needs to know the finding again."""
    item = f"Checklist, {finding.tier}: {finding.checklist_item}." if finding.checklist_item else ""
    signature = f"({_BY_MODEL if finding.by_model else ''}id {finding.fingerprint})"
    parts = (f"[{finding.rule}]", finding.problem, finding.fix, item, signature)
    return " ".join(filter(None, parts))


def rule_named_in(body: str, profile: Profile) -> str | None:
    named = _RULE.findall(body)
    known = next((rule for rule in named if rule in profile.rules), None)
    return named[0] if named and _RULE.match(body) else known


@dataclass
class Thread:
    root: Comment
    #: The root's path at the head, following a rename.
    path: str
    rule: str | None
    tier: Tier
    fingerprint: str
    by_model: bool
    human_replies: list[int] = field(default_factory=list)
    last_bot_action: str | None = None
    #: None when a person spoke last.
    newest_action: str | None = None

    @property
    def is_resolved(self) -> bool:
        return self.last_bot_action == "resolve"


@dataclass
class Reconciled:
    #: Positions in the list of findings.
    with_thread: set[int] = field(default_factory=set)
    updates: list[ThreadUpdate] = field(default_factory=list)
    left_open: list[OpenThread] = field(default_factory=list)


def read_threads(pull: PullRequest, profile: Profile) -> list[Thread]:
    threads: list[Thread] = []
    by_comment: dict[int, Thread] = {}
    for comment in sorted({c.id: c for c in pull.comments}.values(), key=lambda c: c.id):
        login = comment.user.login if comment.user else ""
        is_bots = login == profile.bot.login and MARKER in (comment.body or "")
        if comment.in_reply_to_id is None and is_bots:
            threads.append(_thread(comment, pull, profile))
            by_comment[comment.id] = threads[-1]
        elif comment.in_reply_to_id in by_comment:
            thread = by_comment[comment.id] = by_comment[comment.in_reply_to_id]
            thread.newest_action = _action(comment.body or "") if is_bots else None
            if is_bots:
                thread.last_bot_action = thread.newest_action
            else:
                thread.human_replies.append(comment.id)
    return threads


def reconcile(
    threads: Sequence[Thread],
    findings: Sequence[Finding],
    pull: PullRequest,
    was_judged: Callable[[Thread], bool],
) -> Reconciled:
    matches = _match(threads, findings, pull)
    result = Reconciled(with_thread=set(matches.values()))
    places: set[tuple[str | None, str]] = {(finding.rule, finding.path) for finding in findings}
    places |= {(None, finding.path) for finding in findings if finding.by_model}
    for thread in threads:
        # Without a fingerprint, any finding of its rule in its file may be the one it meant.
        may_remain = not thread.fingerprint and (thread.rule, thread.path) in places
        if thread.root.id in matches:
            result.updates += _still_there(thread, findings[matches[thread.root.id]])
        elif was_judged(thread) and not may_remain:
            result.updates += _gone(thread)
        elif not thread.is_resolved:
            result.left_open.append(
                OpenThread(thread.root.id, thread.rule, thread.tier, thread.path)
            )
    return result


def _thread(root: Comment, pull: PullRequest, profile: Profile) -> Thread:
    body = root.body or ""
    prose = body.partition("```suggestion")[0]
    rule = rule_named_in(prose, profile)
    by_model, fingerprint = (_SIGNATURE.findall(prose) or [("", "")])[-1]
    stated = _TIER.search(prose)
    tier = next((each for each in TIERS if stated and each == stated[1]), TIERS[1])
    rule = rule or _rule_meant_by(prose, stated[1] if stated else None, profile)
    if rule in profile.rules:
        tier = profile.rules[rule].tier
    path = pull.touched[root.path].path if root.path in pull.touched else root.path
    return Thread(root, path, rule, tier, fingerprint, bool(by_model))


def _rule_meant_by(prose: str, tier: str | None, profile: Profile) -> str | None:
    """The rule that is mentioned first, since a comment names the problem before the fix."""
    mentions = []
    for rule in profile.rules.values():
        wording = rule.mentioned_as or rf"\b{rule.id.replace('-', '[- ]')}\b"
        if tier in (None, rule.tier) and (found := re.search(wording, prose, re.IGNORECASE)):
            mentions.append((found.start(), rule.id))
    return min(mentions)[1] if mentions else None


def _action(body: str) -> str | None:
    if actions := _ACTION.findall(body):
        return str(actions[-1])
    return "resolve" if body.lstrip().startswith("Resolved -- addressed") else None


_Key = Callable[[str, str], Hashable]


def _keys(pull: PullRequest) -> Iterator[tuple[_Key, Callable[[Thread], bool]]]:
    """Ways to compare a path and a fingerprint, strictest first, and the threads each is for."""
    yield (lambda path, mark: (path, mark)), lambda thread: True
    yield (lambda path, mark: (path, mark[:8])), lambda thread: True
    yield (lambda path, mark: (path, mark[9:])), lambda thread: not _is_pull_wide(thread)
    yield (lambda _, mark: mark[:8]), lambda t: t.path not in pull.files or _is_pull_wide(t)
    yield (lambda path, _: path), lambda thread: thread.by_model or not thread.fingerprint


def _is_pull_wide(thread: Thread) -> bool:
    return thread.fingerprint.endswith(fingerprints.NO_SURROUNDINGS)


def _match(
    threads: Sequence[Thread], findings: Sequence[Finding], pull: PullRequest
) -> dict[int, int]:
    """Positions of findings by the id of their thread's root, one to one, open threads first."""
    matches: dict[int, int] = {}
    for key, is_for in _keys(pull):
        free = defaultdict(list)
        for position in sorted(set(range(len(findings))) - set(matches.values()), reverse=True):
            finding = findings[position]
            free[finding.rule, key(finding.path, finding.fingerprint)].append(position)
        for thread in sorted(threads, key=lambda thread: thread.is_resolved):
            alike = free[thread.rule or UNLISTED_RULE, key(thread.path, thread.fingerprint)]
            if alike and thread.root.id not in matches and is_for(thread):
                matches[thread.root.id] = alike.pop()
    return matches


def _gone(thread: Thread) -> list[ThreadUpdate]:
    if thread.newest_action == "resolve":
        return []
    if thread.human_replies:
        return [ThreadUpdate("resolve_with_reaction", thread.root.id, thread.human_replies[-1])]
    return [ThreadUpdate("resolve", thread.root.id)]


def _still_there(thread: Thread, finding: Finding) -> list[ThreadUpdate]:
    if thread.newest_action == "clarify" or not (thread.human_replies or thread.is_resolved):
        return []
    opening = "This is a regression: it is back" if thread.is_resolved else "This is still there"
    where = f" at line {finding.line}" if finding.path == thread.root.path and finding.line else ""
    return [
        ThreadUpdate("clarify", thread.root.id, body=f"{opening}{where}. {comment_body(finding)}")
    ]
