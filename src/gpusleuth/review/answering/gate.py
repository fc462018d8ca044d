"""Check a reviewer's answer, a model's or anyone's, before it is posted."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from gpusleuth.review.answering import sanitiser
from gpusleuth.review.answering.threads import Thread, read_threads
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.profile import Profile
from gpusleuth.review.result import Answer, AnswerCheck, InlineComment, Problem, ThreadUpdate

_NEEDS_PULL_REQUEST = "Anchors and thread ids: name the pull request with --base, --bundle or --pr."


def check(data: bytes, profile: Profile, pull: PullRequest | None) -> AnswerCheck:
    """Raises `ValueError` or `RecursionError` if `data` is not JSON."""
    if len(data) > sanitiser.MAX_ANSWER_BYTES:
        return _invalid([Problem("answer", "is larger than 256 KiB")])
    try:
        answer = msgspec.convert(msgspec.json.decode(data.decode("utf-8-sig")), Answer)
    except msgspec.ValidationError as error:
        return _invalid([schema_problem(error)])
    if problems := list(_problems(answer, profile, pull)):
        return _invalid(problems)
    if pull is None and (answer.inline_comments or answer.thread_updates):
        return AnswerCheck("undetermined", (), (_NEEDS_PULL_REQUEST,))
    return AnswerCheck("valid", (), ())


def schema_problem(error: msgspec.ValidationError) -> Problem:
    what, _, where = str(error).partition(" - at `$.")
    # The message repeats a wrong value or key, which may be a secret.
    shown = "a value or key is not allowed" if sanitiser.breaches(what, ()) else what[:200]
    return Problem(where.rstrip("`") or "answer", f"does not fit the schema: {shown}")


def comment_problems(
    comment: InlineComment, profile: Profile, pull: PullRequest | None
) -> Iterator[Problem]:
    hosts = profile.bot.link_hosts
    yield from _prose_problems("body", comment.body, hosts)
    yield from (Problem("path", breach) for breach in sanitiser.breaches(comment.path, hosts))
    if comment.suggestion is not None:
        faults = suggestion_faults(comment.suggestion) + sanitiser.breaches(
            comment.suggestion, hosts
        )
        yield from (Problem("suggestion", fault) for fault in faults)
    if comment.line < 1:
        yield Problem("line", "is less than 1")
    elif pull is not None:
        yield from _anchor_problems(comment, pull)


def suggestion_faults(suggestion: str) -> list[str]:
    faults = {
        "is empty": not suggestion,
        "is more than one line": "\n" in suggestion or "\r" in suggestion,
        "holds three backticks": "```" in suggestion,
    }
    return [fault for fault, applies in faults.items() if applies]


def _invalid(problems: Sequence[Problem]) -> AnswerCheck:
    return AnswerCheck("invalid", tuple(problems), ())


def _problems(answer: Answer, profile: Profile, pull: PullRequest | None) -> Iterator[Problem]:
    yield from _prose_problems("summary", answer.summary, profile.bot.link_hosts)
    yield from _verdict_problems(answer)
    if len(answer.inline_comments) > sanitiser.MAX_INLINE_COMMENTS:
        yield Problem("inline_comments", f"has more than {sanitiser.MAX_INLINE_COMMENTS} entries")
    if len(answer.thread_updates) > sanitiser.MAX_THREAD_UPDATES:
        yield Problem("thread_updates", f"has more than {sanitiser.MAX_THREAD_UPDATES} entries")
    for number, comment in enumerate(answer.inline_comments):
        yield from _within(f"inline_comments[{number}]", comment_problems(comment, profile, pull))
    threads = {t.root.id: t for t in read_threads(pull, profile)} if pull else None
    for number, update in enumerate(answer.thread_updates):
        yield from _within(f"thread_updates[{number}]", _update_problems(update, profile, threads))


def _within(place: str, problems: Iterator[Problem]) -> Iterator[Problem]:
    return (Problem(f"{place}.{problem.where}", problem.what) for problem in problems)


def _prose_problems(where: str, text: str, link_hosts: Sequence[str]) -> Iterator[Problem]:
    if not text.strip():
        yield Problem(where, "is empty")
    yield from (Problem(where, breach) for breach in sanitiser.breaches(text, link_hosts))


def _verdict_problems(answer: Answer) -> Iterator[Problem]:
    """A stricter verdict than the comments call for may rest on threads that are still open."""
    tiers = {comment.severity for comment in answer.inline_comments}
    if "Critical" in tiers and answer.verdict != "REQUEST_CHANGES":
        yield Problem("verdict", "must be REQUEST_CHANGES when a finding is Critical")
    elif tiers and answer.verdict == "APPROVE":
        yield Problem("verdict", "cannot be APPROVE when there are findings")
    if re.search(r"(?im)^[#*_ ]*verdict[*_ ]*:", answer.summary):
        yield Problem("summary", 'has a "Verdict:" line, which the posting job adds itself')


def _anchor_problems(comment: InlineComment, pull: PullRequest) -> Iterator[Problem]:
    file = pull.files.get(comment.path)
    if file is None or file.patch.deleted:
        yield Problem("path", "is not a file that the pull request adds or changes")
    elif comment.line not in file.anchors:
        yield Problem("line", "is neither an added or changed line nor next to a deletion")
    elif comment.suggestion:
        line = file.full_patch.changes.new_lines.get(comment.line)
        if line is None:
            yield Problem("suggestion", "is for a file that has no lines in the diff")
        elif comment.suggestion.encode() == line.rstrip(b"\r\n"):
            yield Problem("suggestion", "is the same as the line that it replaces")


def _update_problems(
    update: ThreadUpdate, profile: Profile, threads: dict[int, Thread] | None
) -> Iterator[Problem]:
    if update.type == "clarify" or update.body:
        yield from _prose_problems("body", update.body or "", profile.bot.link_hosts)
    if update.type == "resolve_with_reaction" and update.human_reply_id is None:
        yield Problem("human_reply_id", "is needed for resolve_with_reaction")
    if threads is None:
        return
    thread = threads.get(update.claude_comment_id)
    if thread is None:
        yield Problem("claude_comment_id", "is not the id of one of the bot's own root comments")
    elif update.human_reply_id not in (None, *thread.human_replies):
        yield Problem("human_reply_id", "is not the id of a person's reply in that thread")
