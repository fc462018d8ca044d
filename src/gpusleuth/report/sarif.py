"""A review as SARIF 2.1.0, for code-scanning services and editors. No posting cap applies."""

import re
from collections import Counter
from typing import Any
from urllib.parse import quote

from gpusleuth.records import to_json
from gpusleuth.review.answering import summary
from gpusleuth.review.result import Finding, Review

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {"Critical": "error", "Major": "warning", "Minor": "note"}


def render(review: Review) -> str:
    first_of_rule = [finding for finding, _ in summary.by_rule(review.findings)]
    positions = {finding.rule: position for position, finding in enumerate(first_of_rule)}
    seen = Counter[tuple[str, str]]()
    driver = {
        "name": "gpusleuth",
        "rules": [_rule(finding) for finding in first_of_rule],
    }
    notes: list[dict[str, Any]] = [
        {"message": _message(note)} for note in (*review.notes, *summary.unjudged(review))
    ]
    notes += [{"level": "error", "message": _message(gap)} for gap in review.incomplete]
    invocation = {"executionSuccessful": not review.incomplete, "toolExecutionNotifications": notes}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "results": [_result(finding, positions[finding.rule], seen) for finding in review.findings],
        "properties": {"verdict": review.answer.verdict, "head": review.head},
    }
    return to_json({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}) + "\n"


def _rule(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.rule,
        "shortDescription": _message(finding.checklist_item or finding.rule),
        "defaultConfiguration": {"level": _LEVELS[finding.tier]},
    }


def _result(finding: Finding, rule_index: int, seen: Counter[tuple[str, str]]) -> dict[str, Any]:
    # The first half follows the line's text, and a count tells equal lines of a file apart.
    line_hash = finding.fingerprint.partition("-")[0]
    seen[finding.path, line_hash] += 1
    artifact = {"uri": quote(finding.path), "uriBaseId": "%SRCROOT%"}
    region = {"region": {"startLine": finding.line}} if finding.line else {}
    result = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.tier],
        "message": _message(f"{finding.problem} {finding.fix}".strip()),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, **region}}],
        "partialFingerprints": {
            "gpusleuth/v1": finding.fingerprint,
            "primaryLocationLineHash": f"{line_hash}:{seen[finding.path, line_hash]}",
        },
    }
    if finding.suggestion:
        # A region with only a line is that line without its ending.
        replacement = {
            "deletedRegion": region["region"],
            "insertedContent": {"text": finding.suggestion},
        }
        result["fixes"] = [
            {"artifactChanges": [{"artifactLocation": artifact, "replacements": [replacement]}]}
        ]
    return result


def _message(text: str) -> dict[str, str]:
    """Even in plain text, SARIF reads braces as placeholders and `[a](b)` as a link."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text).replace("](", "] (")}
