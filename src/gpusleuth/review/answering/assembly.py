"""Put findings, threads and notes together into a review."""

from collections.abc import Sequence

import msgspec

from gpusleuth.review.answering import notes, placement, summary
from gpusleuth.review.answering.threads import Thread, reconcile
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.check_results import CheckResults, Judgement
from gpusleuth.review.profile import UNLISTED_RULE, Profile
from gpusleuth.review.result import Answer, OpenThread, Review, Tier, Verdict
from gpusleuth.review.rules import catalogue
from gpusleuth.units import count


def assemble(
    pull: PullRequest,
    profile: Profile,
    checked: CheckResults,
    judgement: Judgement,
    threads: Sequence[Thread],
) -> Review:
    found = placement.in_order([*checked.findings, *judgement.findings])
    reconciled = reconcile(threads, found, pull, lambda t: _was_judged(t, checked, judgement))
    findings, comments = placement.place(found, reconciled.with_thread, profile)
    replies = placement.postable_replies(reconciled.updates, profile)
    tiers = {each.tier for each in findings} | set(map(_weight, reconciled.left_open))
    gaps = list(dict.fromkeys([*notes.gaps(pull, checked, judgement), *judgement.gaps]))
    judged = {rule.id for rule in checked.ran} | judgement.rules
    remarks = [*notes.warnings(pull, profile, checked), *judgement.notes]
    if unsent := len(reconciled.updates) - len(replies):
        remarks.append(f"Left out {count(unsent, 'thread update')}, past the posting limits.")
    if pull.description is None and any(map(catalogue.needs_description, profile.rules.values())):
        remarks.append("No description was supplied, so the rules about it were not judged.")
    is_clear = not gaps and notes.read_any(pull, profile, checked, judgement)
    verdict = _verdict(tiers, judgement, is_clear=is_clear)
    review = Review(
        answer=Answer(verdict, "", tuple(comments), tuple(replies)),
        profile=profile.name,
        head=pull.checked_out or pull.head.commit,
        scope=notes.scope(pull, profile, checked, judgement),
        findings=tuple(findings),
        open_threads=tuple(reconciled.left_open),
        candidates=tuple(
            placement.in_order([c for c in checked.candidates if c.rule not in judgement.rules])
        ),
        pre_existing=tuple(placement.in_order(checked.pre_existing)),
        notes=tuple(remarks),
        failing_checks=tuple(notes.failing_checks(pull, profile)),
        unjudged=tuple(catalogue.describe(r) for r in profile.rules.values() if r.id not in judged),
        incomplete=tuple(gaps),
    )
    text = summary.write(review, profile.bot.link_hosts)
    return msgspec.structs.replace(
        review, answer=msgspec.structs.replace(review.answer, summary=text)
    )


def _was_judged(thread: Thread, checked: CheckResults, judgement: Judgement) -> bool:
    """Whether the lack of a finding shows that the thread's problem is gone."""
    if thread.path in checked.unread:
        return False
    if not thread.by_model and any(r.id == thread.rule and r.is_inline for r in checked.ran):
        return True
    is_for_model = (thread.rule or UNLISTED_RULE) in judgement.rules
    return is_for_model and thread.path not in judgement.doubtful_paths


def _weight(thread: OpenThread) -> Tier:
    """A comment that nothing here could understand may be long fixed, so it does not block."""
    return thread.tier if thread.rule else "Major"


def _verdict(tiers: set[Tier], judgement: Judgement, *, is_clear: bool) -> Verdict:
    if "Critical" in tiers or judgement.is_material:
        return "REQUEST_CHANGES"
    return "APPROVE" if is_clear and not tiers else "COMMENT"
