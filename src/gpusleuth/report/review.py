"""A review, the check of an answer, and a profile's rules, as documents."""

import html
from collections import Counter
from collections.abc import Iterable, Iterator

from gpusleuth.report import document as doc
from gpusleuth.review.answering import summary
from gpusleuth.review.result import TIERS, AnswerCheck, Finding, Review, RuleList
from gpusleuth.units import count

_VERDICT_TONES: dict[str, doc.Tone] = {
    "APPROVE": "good",
    "COMMENT": "doubt",
    "REQUEST_CHANGES": "bad",
}
_TIER_TONES: dict[str, doc.Tone] = {"Critical": "bad", "Major": "doubt", "Minor": "plain"}
_MOST_FINDINGS = 200


def describe(review: Review) -> doc.Document:
    shown = [finding for finding in review.findings if finding.placement != "folded"]
    hints = [
        f"[{f.rule}] {at}: {f.problem} {f.fix}" for f, at in summary.by_rule(review.candidates)
    ]
    older = [f"[{finding.rule}] {at}" for finding, at in summary.by_rule(review.pre_existing)]
    notes = [*summary.left_out(review.findings), *review.notes, *summary.unjudged(review)]
    if unlisted := shown[_MOST_FINDINGS:]:
        notes.insert(0, f"Not listed: {count(len(unlisted), 'finding')}. `--format sarif` has all.")
    replies = [f"{u.type}: comment {u.claude_comment_id}" for u in review.answer.thread_updates]
    blocks = [
        doc.Paragraph(_spans(review.scope)),
        *_section("Incomplete", review.incomplete),
        *([doc.Heading("Findings")] if shown else []),
        *(block for finding in shown[:_MOST_FINDINGS] for block in _finding(finding)),
        *_section("Still open", map(summary.open_thread, review.open_threads)),
        *_section("Thread updates", replies),
        *_section("Worth a look", hints),
        *_section("Notes", notes),
        *_section("CI status", review.failing_checks),
        *_section("Pre-existing issues (out of scope)", older),
    ]
    verdict = review.answer.verdict
    title = f"{verdict}: {_tally(review)}"
    if review.incomplete:
        title += ", but the review is incomplete"
    return doc.Document(title, _VERDICT_TONES[verdict], blocks)


def describe_check(check: AnswerCheck) -> doc.Document:
    problems = [(doc.Code(problem.where), f" {problem.what}.") for problem in check.problems]
    blocks = [*doc.section("Problems", problems), *doc.section("Not checked", check.unchecked)]
    if check.status == "invalid":
        return doc.Document(f"Not fit to post: {count(len(problems), 'problem')}", "bad", blocks)
    if check.status == "undetermined":
        return doc.Document("Could not tell whether the answer is fit to post", "doubt", blocks)
    return doc.Document("The answer is valid and fit to post", "good", blocks)


def describe_rules(listed: RuleList) -> doc.Document:
    rows = [[doc.Code(r.id), r.tier, r.kind, r.reported, r.checklist_item] for r in listed.rules]
    table = doc.Table(["Rule", "Tier", "Kind", "Reported", "Checklist item"], rows)
    return doc.Document(f"{listed.profile}: {count(len(rows), 'rule')}", "plain", [table])


def _tally(review: Review) -> str:
    tiers = Counter([f.tier for f in review.findings] + [t.tier for t in review.open_threads])
    return ", ".join(f"{tiers[tier]:,} {tier}" for tier in TIERS if tiers[tier]) or "no findings"


def _finding(finding: Finding) -> Iterator[doc.Block]:
    remarks = [
        f" Checklist: {finding.checklist_item}." * bool(finding.checklist_item),
        " Judged by a model." * finding.by_model,
        " Raised in an earlier review." * (finding.placement == "thread"),
    ]
    yield doc.Paragraph(
        [
            doc.Code(summary.place_of(finding)),
            " ",
            doc.Strong(finding.tier, _TIER_TONES[finding.tier]),
            *_spans(
                f" `[{finding.rule}]` {finding.problem} {finding.fix}".rstrip() + "".join(remarks)
            ),
        ]
    )
    if finding.suggestion:
        yield doc.Listing(f"+{finding.suggestion}", "diff")


def _section(heading: str, sentences: Iterable[str]) -> list[doc.Block]:
    return doc.section(heading, [_spans(sentence) for sentence in sentences])


def _spans(sentence: str) -> list[doc.Span]:
    """A review's sentences are Markdown whose only markup is code spans and entities."""
    pieces = enumerate(sentence.split("`"))
    return [doc.Code(text) if index % 2 else html.unescape(text) for index, text in pieces]
