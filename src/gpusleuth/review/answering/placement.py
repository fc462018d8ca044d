"""Choose which findings become comments, within what the posting job accepts."""

from collections import Counter
from collections.abc import Sequence, Set

import msgspec

from gpusleuth.records import to_json
from gpusleuth.review.answering import gate, sanitiser
from gpusleuth.review.answering.threads import comment_body
from gpusleuth.review.profile import Profile
from gpusleuth.review.result import TIERS, Finding, InlineComment, Placement, ThreadUpdate

MINOR_REPEATS = 5
#: What the summary, escaped as JSON, leaves of the whole. Comments go first, and then replies.
_ROOM = sanitiser.MAX_ANSWER_BYTES - 3 * sanitiser.MAX_STRING_BYTES
_ROOM_FOR_REPLIES = _ROOM // 3


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda f: (TIERS.index(f.tier), f.path, f.line or 0, f.rule))


def place(
    findings: Sequence[Finding], with_thread: Set[int], profile: Profile
) -> tuple[list[Finding], list[InlineComment]]:
    """Within a tier the rules take turns, so that no rule can use up the room."""
    turns = _turns(findings, with_thread)
    placements: dict[int, Placement] = dict.fromkeys(with_thread, "thread")
    comments: dict[int, InlineComment] = {}
    room = _ROOM - _ROOM_FOR_REPLIES
    for position in sorted(turns, key=lambda at: (TIERS.index(findings[at].tier), turns[at])):
        finding = findings[position]
        is_folded = finding.tier == "Minor" and turns[position] > MINOR_REPEATS
        placements[position] = "folded" if is_folded else "left-out"
        if is_folded or len(comments) == sanitiser.MAX_INLINE_COMMENTS:
            continue
        if (comment := _comment(finding, profile)) and _size(comment) <= room:
            comments[position], placements[position] = comment, "inline"
            room -= _size(comment)
    placed = [msgspec.structs.replace(f, placement=placements[at]) for at, f in enumerate(findings)]
    return placed, [comments[position] for position in sorted(comments)]


def postable_replies(updates: Sequence[ThreadUpdate], profile: Profile) -> list[ThreadUpdate]:
    kept: list[ThreadUpdate] = []
    room = _ROOM_FOR_REPLIES
    for update in updates:
        is_clean = not sanitiser.breaches(update.body or "", profile.bot.link_hosts)
        if is_clean and len(kept) < sanitiser.MAX_THREAD_UPDATES and _size(update) <= room:
            kept.append(update)
            room -= _size(update)
    return kept


def _turns(findings: Sequence[Finding], with_thread: Set[int]) -> dict[int, int]:
    """For each new finding, how many of its rule there are up to it, earlier comments included."""
    seen = Counter(findings[position].rule for position in with_thread)
    turns = {}
    for position, finding in enumerate(findings):
        if position not in with_thread:
            seen[finding.rule] += 1
            turns[position] = seen[finding.rule]
    return turns


def _comment(finding: Finding, profile: Profile) -> InlineComment | None:
    hosts, body, suggestion = profile.bot.link_hosts, comment_body(finding), finding.suggestion
    if finding.line is None or any(sanitiser.breaches(t, hosts) for t in (finding.path, body)):
        return None
    if suggestion and (gate.suggestion_faults(suggestion) or sanitiser.breaches(suggestion, hosts)):
        suggestion = None
    return InlineComment(finding.path, finding.line, "RIGHT", finding.tier, body, suggestion)


def _size(record: InlineComment | ThreadUpdate) -> int:
    """With room for the deeper indentation that it has in the answer."""
    return len(to_json(record).encode()) + 64
