"""What a reader should know about a review, beyond its findings."""

import hashlib
import re
from collections.abc import Iterator

from gpusleuth.review import globs
from gpusleuth.review.answering.sanitiser import quote, quote_all
from gpusleuth.review.change import lexing
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.check_results import CheckResults, Judgement
from gpusleuth.review.profile import Profile
from gpusleuth.review.rules import catalogue
from gpusleuth.units import count

_MOST_SUMMARIES = 3


def scope(pull: PullRequest, profile: Profile, checked: CheckResults, judgement: Judgement) -> str:
    vendored = sum(map(profile.is_vendored, pull.files))
    covered = [file for path, file in pull.files.items() if profile.covers(path)]
    among = f" ({vendored:,} vendored, checked by commit only)" if vendored else ""
    where = f"{count(len(pull.commits), 'commit')}, at {pull.head.commit[:12]}"
    if pull.checked_out:
        where = "the working copy" + f" and {count(len(pull.commits), 'commit')}" * bool(
            pull.commits
        )
    sentences = [
        f"Reviewed {count(len(covered), 'changed file')}{among} in {where}, "
        f"with the {quote(profile.name)} profile."
    ]
    if outside := len(pull.files) - len(covered):
        sentences.append(f"Its paths leave out {count(outside, 'other file')}.")
    if others := _not_cpp(pull, profile, checked, judgement):
        sentences.append(f"Its rules read only C++, so not {quote_all(others)}.")
    if summaries := list(dict.fromkeys(judgement.summaries))[:_MOST_SUMMARIES]:
        sentences.append(f"The model's summary: {' '.join(summaries)}")
    return " ".join(sentences)


def read_any(
    pull: PullRequest, profile: Profile, checked: CheckResults, judgement: Judgement
) -> bool:
    """A change that lies wholly outside the profile is no fault, and no cause to approve it."""
    return sum(map(profile.covers, pull.files)) > len(_not_cpp(pull, profile, checked, judgement))


def _not_cpp(
    pull: PullRequest, profile: Profile, checked: CheckResults, judgement: Judgement
) -> list[str]:
    if judgement.rules or not all(map(catalogue.is_gpu_rule, checked.ran)):
        return []
    covered = (file for path, file in pull.files.items() if profile.covers(path))
    return [file.path for file in covered if not lexing.is_cpp(file.path, file.text or b"")]


def gaps(pull: PullRequest, checked: CheckResults, judgement: Judgement) -> Iterator[str]:
    if not pull.files:
        yield "Nothing was reviewed: no file differs from the base."
    if not checked.ran and not judgement.rules:
        yield "No rule of the profile could run."
    if checked.unread:
        reason = "being too large, too deeply nested, not text or in a language that no rule parses"
        yield f"Not reviewed, {reason}: {quote_all(checked.unread)}."


def failing_checks(pull: PullRequest, profile: Profile) -> list[str]:
    own = profile.bot.own_checks
    outcomes = {"fail": "failed", "cancel": "was cancelled"}
    sentences = (
        f"{quote(check.name)} {outcomes[check.bucket]}."
        for check in pull.checks
        if check.bucket in outcomes and not (own and re.search(own, check.name))
    )
    return list(dict.fromkeys(sentences))


def warnings(pull: PullRequest, profile: Profile, checked: CheckResults) -> Iterator[str]:
    yield from _checklist_drift(pull, profile)
    if guarded := [path for path in pull.touched if globs.matches(path, profile.perimeter)]:
        yield f"It changes {quote_all(sorted(guarded))}; the review went by the base's versions."
    added = [
        f"{silence.path}:{silence.line} ({', '.join(silence.rules)})"
        for path, silences in checked.silences.items()
        for silence in silences
        if silence.line in pull.files[path].added
    ]
    if added:
        yield f"It adds comments that silence rules: {quote_all(added, most=20)}."


def _checklist_drift(pull: PullRequest, profile: Profile) -> Iterator[str]:
    checklist = profile.checklist
    if not (checklist.path and (checklist.sha256 or checklist.characters)):
        return
    data = pull.read_base(checklist.path)
    if data is None:
        yield f"The base has no {quote(checklist.path)} to compare the profile with."
        return
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    digest = hashlib.sha256(text.encode()).hexdigest()
    if not (digest == checklist.sha256 if checklist.sha256 else len(text) == checklist.characters):
        yield (
            f"The base's checklist, {quote(checklist.path)}, is no longer the one that this "
            "profile was written for, so its rules may be out of date."
        )
