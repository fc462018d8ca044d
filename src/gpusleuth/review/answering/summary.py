"""The Markdown summary that goes with the comments."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from gpusleuth.review.answering import sanitiser
from gpusleuth.review.answering.placement import MINOR_REPEATS
from gpusleuth.review.answering.sanitiser import quote
from gpusleuth.review.result import Finding, OpenThread, Review

_AIMED_CHARACTERS = 2400
#: How many entries of a list are given in full, tried in turn until the summary is short.
_LIST_LENGTHS = (20, 12, 8, 4)
_MOST_ENTRIES = 40


def write(review: Review, link_hosts: Sequence[str]) -> str:
    """Reads every field of `review` but `answer`."""
    for most in _LIST_LENGTHS:
        if len(text := _summary(review, most, link_hosts)) <= _AIMED_CHARACTERS:
            return text
    return _cut(text)


def place_of(finding: Finding) -> str:
    return finding.path if finding.line is None else f"{finding.path}:{finding.line}"


def by_rule(findings: Sequence[Finding]) -> Iterator[tuple[Finding, str]]:
    """The first finding of each rule, and where they all are."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding.rule].append(finding)
    for first, *others in groups.values():
        yield first, quote(place_of(first)) + (f" and {len(others):,} more" if others else "")


def left_out(findings: Sequence[Finding]) -> Iterator[str]:
    reasons = {
        "folded": f"Folded, as repeats of a Minor rule past the first {MINOR_REPEATS}",
        "left-out": "Left out of the comments, past the posting limits or with no line to go on",
    }
    for placement, reason in reasons.items():
        if tally := Counter(f.rule for f in findings if f.placement == placement):
            listed = ", ".join(f"{number:,} of [{rule}]" for rule, number in tally.items())
            yield f"{reason}: {listed}."


def open_thread(thread: OpenThread) -> str:
    rule = f"[{thread.rule}] " if thread.rule else ""
    return (
        f"{rule}Comment {thread.comment_id} on {quote(thread.path)} stays open: "
        "this review could not judge it again."
    )


def unjudged(review: Review) -> Iterator[str]:
    if review.unjudged:
        yield f"Not judged: {', '.join(rule.id for rule in review.unjudged)}."


def _summary(review: Review, most: int, link_hosts: Sequence[str]) -> str:
    def listed(entries: Sequence[str], limit: int = _MOST_ENTRIES) -> list[str]:
        rows = []
        for entry in entries[:limit]:
            is_unsafe = sanitiser.breaches(entry, link_hosts)
            rows.append("- (withheld)" if is_unsafe else f"- {entry}")
        if len(entries) > limit:
            rows.append(f"- And {len(entries) - limit:,} more.")
        return rows

    earlier = [f"**{thread.tier}** {open_thread(thread)}" for thread in review.open_threads]
    found = listed(_finding_entries(review.findings, most)) + listed(earlier, most)
    notes = [*left_out(review.findings), *review.notes, *_hints(review, most), *unjudged(review)]
    older = [f"[{finding.rule}] at {at}." for finding, at in by_rule(review.pre_existing)]
    sections = {
        "Scope": [review.scope],
        "Incomplete": listed(review.incomplete),
        "Findings": found or ["No findings under the rules that were judged."],
        "Notes": listed(notes),
        "CI status": listed(review.failing_checks),
        "Pre-existing issues (out of scope)": listed(older, 5),
    }
    return "\n\n".join(f"## {name}\n" + "\n".join(rows) for name, rows in sections.items() if rows)


def _hints(review: Review, most: int) -> list[str]:
    groups = list(by_rule(review.candidates))
    return [
        f"Worth a look: [{first.rule}] at {at}."
        + (f" {first.problem}" if len(groups) <= most else "")
        for first, at in groups
    ]


def _finding_entries(findings: Sequence[Finding], most: int) -> list[str]:
    shown = [finding for finding in findings if finding.placement != "folded"]
    if len(shown) > most:
        return [f"**{f.tier}** [{f.rule}] at {at}." for f, at in by_rule(shown)]
    return [
        f"**{f.tier}** [{f.rule}] {quote(place_of(f))}: {_gist(f)}"
        + (" Raised in an earlier review." if f.placement == "thread" else "")
        for f in shown
    ]


def _gist(finding: Finding) -> str:
    if finding.placement == "left-out":
        return f"{finding.problem} {finding.fix}"
    first, stop, _ = finding.problem.partition(". ")
    is_whole = first.count("`") % 2 == 0 and len(first) < 200
    return first + stop.strip() if is_whole else f"{finding.checklist_item or 'See the comment'}."


def _cut(text: str) -> str:
    """Drops the longest entries, whole, so that no code span is left open."""
    rows = text.split("\n")
    while len("\n".join(rows).encode()) > sanitiser.MAX_STRING_BYTES:
        longest = max(range(len(rows)), key=lambda index: len(rows[index].encode()))
        rows[longest] = "- (An entry was left out for its length.)"
    return "\n".join(rows)
