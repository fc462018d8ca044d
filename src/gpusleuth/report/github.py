"""A review as workflow commands, which GitHub Actions shows on the pull request's lines."""

import html

from gpusleuth.report.document import printable
from gpusleuth.review.result import Finding, Review

_LEVELS = {"Critical": "error", "Major": "warning", "Minor": "notice"}
_IN_MESSAGE = {ord(sign): f"%{ord(sign):02X}" for sign in "%\r\n"}
_IN_PROPERTY = _IN_MESSAGE | {ord(sign): f"%{ord(sign):02X}" for sign in ":,"}


def render(review: Review) -> str:
    # GitHub shows only the first ten of each level, so what must not be lost goes first.
    lines = [
        *(_command("error", gap, title="The review is incomplete") for gap in review.incomplete),
        _command("notice", review.scope, title=f"gpusleuth review: {review.answer.verdict}"),
        *map(_annotation, review.findings),
    ]
    return "".join(f"{line}\n" for line in lines)


def _annotation(finding: Finding) -> str:
    place = {"file": finding.path} | ({"line": str(finding.line)} if finding.line else {})
    message = f"{finding.problem} {finding.fix}".strip()
    return _command(_LEVELS[finding.tier], message, **place, title=f"[{finding.rule}]")


def _command(level: str, message: str, **properties: str) -> str:
    listed = ",".join(f"{key}={text.translate(_IN_PROPERTY)}" for key, text in properties.items())
    return f"::{level} {listed}::{printable(html.unescape(message)).translate(_IN_MESSAGE)}"
