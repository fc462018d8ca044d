"""Have a model look for bugs and judge the remaining rules. Its findings must pass the gate."""

import html
import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from gpusleuth.events import Listener, Progress
from gpusleuth.formats.patches import split_lines
from gpusleuth.llm.model import Model, ModelFailed
from gpusleuth.records import Record
from gpusleuth.review.answering import gate
from gpusleuth.review.answering.sanitiser import breaches, quote, quote_all
from gpusleuth.review.answering.threads import Thread, rule_named_in
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.check_results import CheckResults, Judgement
from gpusleuth.review.checking import fingerprints
from gpusleuth.review.judging import model_prompt
from gpusleuth.review.judging.model_tools import tools_for
from gpusleuth.review.profile import UNLISTED_RULE, Profile, Rule
from gpusleuth.review.result import Finding, InlineComment
from gpusleuth.review.rules import catalogue
from gpusleuth.units import count

_CODE_SPAN = re.compile(r"((?<![`\\])`[^`]+`(?!`))")
_LEAST_ROOM = 500
_MOST_PARTS = 100
_LONGEST_SUMMARY = 600


class _Said(Record, frozen=True):
    inline_comments: list[object]
    verdict: str | None = None
    summary: str | None = None


def judge(
    model: Model,
    turns: int,
    pull: PullRequest,
    profile: Profile,
    checked: CheckResults,
    threads: Sequence[Thread],
    listener: Listener,
) -> Judgement:
    rules = [rule for rule in profile.rules.values() if _is_for_model(rule, pull, checked)]
    system = model_prompt.instructions(pull, profile, rules)
    # Half is for the diff. The rest is for what goes with it, and for what the tools return.
    room = (model.room - len(system)) // 2
    if room < _LEAST_ROOM:
        return Judgement(gaps=["The model's context is too small for the rules and a diff."])
    parts, unseen = model_prompt.split(pull, profile, room)
    judgement = Judgement({UNLISTED_RULE, *(rule.id for rule in rules)})
    answered = 0
    try:
        for part in parts[:_MOST_PARTS]:
            listener.progress(Progress(f"Asking {model.name}", answered, len(parts)))
            message = model_prompt.message(pull, part, checked, threads, room // 2)
            reply = model.converse(message, system=system, tools=tools_for(pull.head), turns=turns)
            _admit(_read_reply(reply), judgement, pull, profile, checked)
            answered += 1
    except ModelFailed as error:
        why = f"The model pass failed: {error.message} The mechanical review stands."
        if not answered:
            return Judgement(gaps=[why])
        judgement.gaps.append(why)
    unseen += dict.fromkeys(path for part in parts[answered:] for path in part)
    if unseen:
        judgement.gaps.append(f"The model did not read all of {quote_all(unseen)}.")
    judgement.doubtful_paths.update(unseen)
    in_parts = f", in {len(parts):,} parts" if len(parts) > 1 else ""
    judged = f"looked for bugs and judged {count(len(rules), 'rule')}{in_parts}"
    judgement.notes.insert(0, f"The model {quote(model.name)} {judged}.")
    return judgement


def _is_for_model(rule: Rule, pull: PullRequest, checked: CheckResults) -> bool:
    if pull.description is None and catalogue.needs_description(rule):
        return False
    # A check for a kind of bug finds only some of them.
    return catalogue.is_gpu_rule(rule) or not (rule.is_inline and rule in checked.ran)


def _read_reply(reply: str) -> _Said:
    """Models wrap their JSON in a fence or a sentence, and some draft it first."""
    last_list = reply.rfind('"inline_comments"')
    for start in re.finditer(r'\{\s*"', reply):
        try:
            answer, end = json.JSONDecoder().raw_decode(reply, start.start())
            if start.start() < last_list < end:
                return msgspec.convert(answer, _Said)
        except (ValueError, RecursionError):
            continue
    raise ModelFailed("its answer was not the JSON object that was asked for.")


def _admit(
    said: _Said,
    judgement: Judgement,
    pull: PullRequest,
    profile: Profile,
    checked: CheckResults,
) -> None:
    known = {(finding.rule, finding.path, finding.line) for finding in checked.findings}
    is_explained = bool(known or said.inline_comments)
    refusals = []
    for given in said.inline_comments:
        try:
            comment = _comment(given)
            msgspec.json.encode(comment)  # Refuses the lone surrogates that `json` lets through.
        except ValueError:
            refusals.append("it does not fit the schema")
            judgement.doubtful_paths.update(pull.files)
            continue
        if problem := next(gate.comment_problems(comment, profile, pull), None):
            refusals.append(f"its {problem.where} {problem.what.partition(':')[0]}")
            judgement.doubtful_paths.add(comment.path)
            continue
        finding = _finding(comment, pull, profile)
        place = (finding.rule, finding.path, finding.line)
        if place not in known and not checked.is_silenced(finding):
            known.add(place)
            judgement.findings.append(finding)
            judgement.is_material |= said.verdict == "REQUEST_CHANGES" and finding.tier != "Minor"
    if said.verdict == "REQUEST_CHANGES" and not is_explained:
        judgement.gaps.append("The model asked for changes, and named no line.")
        judgement.doubtful_paths.update(pull.files)
    summary = _one_paragraph(
        (said.summary or "")[:_LONGEST_SUMMARY].encode(errors="replace").decode()
    )
    if summary and not breaches(summary, profile.bot.link_hosts):
        judgement.summaries.append(summary)
    if refusals:
        reasons = "; ".join(dict.fromkeys(refusals))
        judgement.gaps.append(f"Dropped {count(len(refusals), 'finding')} of the model: {reasons}.")


def _comment(given: object) -> InlineComment:
    fields = {"side": "RIGHT"} | msgspec.convert(given, dict[str, Any])
    known = {name: fields.get(name) for name in InlineComment.__struct_fields__}
    known["severity"] = str(known["severity"]).capitalize()
    return msgspec.convert(known, InlineComment, strict=False)


def _finding(comment: InlineComment, pull: PullRequest, profile: Profile) -> Finding:
    rule = profile.rules.get(rule_named_in(comment.body, profile) or "")
    rule_id = rule.id if rule else UNLISTED_RULE
    lines = split_lines(pull.files[comment.path].text or b"")
    return Finding(
        rule=rule_id,
        tier=rule.tier if rule else comment.severity,
        path=comment.path,
        line=comment.line,
        problem=_one_paragraph(comment.body.replace(f"[{rule_id}]", "")),
        fix="",
        checklist_item=rule.item if rule else "",
        fingerprint=fingerprints.of_line(rule_id, lines, comment.line),
        suggestion=comment.suggestion,
        by_model=True,
    )


def _one_paragraph(text: str) -> str:
    """The model may be repeating the pull request's words, so they get no HTML and no fence."""
    pieces = _CODE_SPAN.split(" ".join(text.split()))
    pieces[::2] = [html.escape(prose, quote=False).replace("`", "'") for prose in pieces[::2]]
    return "".join(pieces)
