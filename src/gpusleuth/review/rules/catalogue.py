"""Which checks stand behind a rule of a profile."""

import re
from typing import Literal

from gpusleuth.errors import InputError
from gpusleuth.review.change import lexing
from gpusleuth.review.gpu import checks as gpu
from gpusleuth.review.profile import Globs, Licence, Profile, Rule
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


def is_gpu_rule(rule: Rule) -> bool:
    """A team's own rule that happens to have one of these ids keeps its own meaning."""
    is_declared = rule.pattern or rule.query or rule.adds or rule.changes
    return rule.id in gpu.CHECKS and not is_declared


def needs_description(rule: Rule) -> bool:
    return bool(rule.unless_description) or rule.id in description.CHECKS


def reported(rule: Rule) -> Literal["inline", "note", "model"]:
    has_check = file_checks(rule, for_cpp=True) or pull_checks(rule) or is_gpu_rule(rule)
    if rule.kind == "judgement" or not has_check:
        return "model"
    return "inline" if rule.is_inline else "note"


def describe(rule: Rule) -> RuleInfo:
    return RuleInfo(rule.id, rule.tier, rule.kind, reported(rule), rule.item, rule.fix)


def reads_cpp(rule: Rule) -> bool:
    return rule.id in _CPP_CHECKS or bool(rule.query)


def verify(profile: Profile) -> None:
    """Refuse a profile or a rule that could never fire, before it gives an all-clear."""
    if not profile.rules:
        remedy = 'Add a [rules.NAME] table, or `extends = "llvm"`.'
        raise InputError(f"The profile {profile.name} has no rules.", remedy)
    if fault := _scope_fault(profile.paths, profile.exclude):
        raise InputError(f"The profile {profile.name} covers no file.", fault)
    for rule in profile.rules.values():
        if rule.query:
            declared.compile_query(rule)
        if rule.kind == "mechanical" and reported(rule) == "model":
            raise InputError(
                f"The rule {rule.id} of the profile {profile.name} has nothing to look for.",
                'Give it `adds`, `changes`, `pattern` or `query`, or set kind = "judgement".',
            )
        if fault := _rule_fault(rule, profile):
            what = f"The rule {rule.id} of the profile {profile.name} can never fire."
            raise InputError(what, fault)


def _scope_fault(paths: Globs, exclude: Globs) -> str | None:
    for pattern in paths:
        if pattern.startswith(("/", "./", "../")) or "\\" in pattern or not pattern:
            return f"Write {pattern!r} from the repository's root, as in `lib/**`."
    if "**" in exclude or "**/*" in exclude or set(paths) <= set(exclude):
        return "Its paths are empty, or `exclude` takes them all away."
    return None


def _rule_fault(rule: Rule, profile: Profile) -> str | None:
    for paths in (rule.paths, *filter(None, (rule.adds, rule.changes))):
        if fault := _scope_fault(paths, rule.exclude):
            return fault
    if rule.unless_description and re.search(rule.unless_description, ""):
        return "`unless_description` matches an empty description."
    is_for_cpp = reads_cpp(rule) or is_gpu_rule(rule)
    if is_for_cpp and not rule.pattern and all(map(_is_another_language, rule.paths)):
        return "It reads C++, and its `paths` name only other languages."
    if rule.id in vendored.CHECKS | patch_records.CHECKS and not profile.vendored:
        return "Add a [[vendored]] table."
    if rule.id == "backport-note" and not profile.backport.shared:
        return "List the `shared` paths under [backport]."
    if rule.id == "license-header" and profile.licence == Licence():
        return "Fill in the [licence] table."
    return None


def _is_another_language(pattern: str) -> bool:
    return lexing.is_known_language(pattern) and not lexing.is_cpp(pattern, b"")
