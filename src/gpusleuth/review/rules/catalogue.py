"""Which checks stand behind a rule of a profile."""

from typing import Literal

from gpusleuth.errors import InputError
from gpusleuth.review.profile import Profile, Rule
from gpusleuth.review.result import RuleInfo
from gpusleuth.review.rules import (
    build_and_test,
    cpp_casts,
    cpp_declarations,
    cpp_statements,
    cpp_words,
    declared,
    description,
    file_headers,
    patch_records,
    tablegen,
    text,
    vendored,
)
from gpusleuth.review.rules.base import FileCheck, PullCheck

_CPP_CHECKS = cpp_words.CHECKS | cpp_casts.CHECKS | cpp_statements.CHECKS | cpp_declarations.CHECKS
_PULL_CHECKS = (
    file_headers.CHECKS
    | tablegen.CHECKS
    | build_and_test.CHECKS
    | description.CHECKS
    | vendored.CHECKS
    | patch_records.CHECKS
)


def file_checks(rule: Rule, *, for_cpp: bool) -> list[FileCheck]:
    checks = [
        _CPP_CHECKS.get(rule.id) if for_cpp else None,
        text.CHECKS.get(rule.id),
        declared.pattern if rule.pattern else None,
        declared.query if rule.query else None,
    ]
    return [check for check in checks if check]


def pull_checks(rule: Rule) -> list[PullCheck]:
    checks = [
        _PULL_CHECKS.get(rule.id),
        declared.added_paths if rule.adds else None,
        declared.changed_paths if rule.changes else None,
    ]
    return [check for check in checks if check]


def needs_description(rule: Rule) -> bool:
    return bool(rule.unless_description) or rule.id in description.CHECKS


def reported(rule: Rule) -> Literal["inline", "note", "model"]:
    if rule.kind == "judgement" or not (file_checks(rule, for_cpp=True) or pull_checks(rule)):
        return "model"
    return "inline" if rule.is_inline else "note"


def describe(rule: Rule) -> RuleInfo:
    return RuleInfo(rule.id, rule.tier, rule.kind, reported(rule), rule.item, rule.fix)


def verify(profile: Profile) -> None:
    """Refuse a rule that could never fire, before it gives an all-clear."""
    for rule in profile.rules.values():
        if rule.query:
            declared.compile_query(rule)
        if rule.kind == "mechanical" and reported(rule) == "model":
            raise InputError(
                f"The rule {rule.id} of the profile {profile.name} has nothing to look for.",
                'Give it `adds`, `changes`, `pattern` or `query`, or set kind = "judgement".',
            )
