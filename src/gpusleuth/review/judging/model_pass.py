"""Have a model judge the rules that a program cannot. Its findings must pass the gate."""

import html
import json
import re
from collections.abc import Sequence

import msgspec

from gpusleuth.formats.patches import split_lines
from gpusleuth.llm import Model, ModelFailed
from gpusleuth.review.answering import gate
from gpusleuth.review.answering.sanitiser import quote, quote_all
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


def judge(
    model: Model,
    turns: int,
    pull: PullRequest,
    profile: Profile,
    checked: CheckResults,
    threads: Sequence[Thread],
) -> Judgement:
    rules = [rule for rule in profile.rules.values() if _is_for_model(rule, pull, checked)]
    hunks, omitted = model_prompt.diffs(pull, profile)
    message = model_prompt.message(pull, hunks, checked.findings, checked.candidates, threads)
    system = model_prompt.instructions(pull, profile, rules)
    try:
        reply = model.converse(message, system=system, tools=tools_for(pull.head), turns=turns)
        verdict, comments = _read_reply(reply)
    except ModelFailed as error:
        why = f"The model pass failed: {error.message} The mechanical review stands."
        return Judgement(gaps=[why])
    judgement = Judgement({UNLISTED_RULE, *(r.id for r in rules)}, doubtful_paths=set(omitted))
    _admit(comments, judgement, pull, profile, checked)
    judgement.is_material = verdict == "REQUEST_CHANGES" and any(
        finding.tier != "Minor" for finding in judgement.findings
    )
    judgement.notes.insert(0, f"The model {quote(model.name)} judged {count(len(rules), 'rule')}.")
    if omitted:
        judgement.gaps.append(f"The model was not shown, for lack of room: {quote_all(omitted)}.")
    return judgement


def _is_for_model(rule: Rule, pull: PullRequest, checked: CheckResults) -> bool:
    if pull.description is None and catalogue.needs_description(rule):
        return False
    return not (rule.is_inline and rule in checked.ran)


def _read_reply(reply: str) -> tuple[object, list[object]]:
    """Models like to wrap their JSON in a fence or a sentence."""
    for start in re.finditer(r'\{\s*"', reply):
        try:
            answer, _ = json.JSONDecoder().raw_decode(reply, start.start())
        except (ValueError, RecursionError):
            continue
        if isinstance(comments := answer.get("inline_comments"), list):
            return answer.get("verdict"), comments
    raise ModelFailed("its answer was not the JSON object that was asked for.")


def _admit(
    comments: list[object],
    judgement: Judgement,
    pull: PullRequest,
    profile: Profile,
    checked: CheckResults,
) -> None:
    known = {(finding.rule, finding.path, finding.line) for finding in checked.findings}
    refusals = []
    for given in comments:
        try:
            comment = msgspec.convert(given, InlineComment)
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
    if refusals:
        reasons = "; ".join(dict.fromkeys(refusals))
        judgement.gaps.append(f"Dropped {count(len(refusals), 'finding')} of the model: {reasons}.")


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
