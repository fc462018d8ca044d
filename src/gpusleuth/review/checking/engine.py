"""Run a profile's checks over a pull request, and sort what they find by whose doing it is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpusleuth.events import Listener, Progress
from gpusleuth.review.change import lexing
from gpusleuth.review.change.compilation import Compilation
from gpusleuth.review.change.pull_request import NOT_A_FILE, ChangedFile, PullRequest
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.check_results import CheckResults
from gpusleuth.review.checking import fingerprints
from gpusleuth.review.checking.silencing import silences_in
from gpusleuth.review.gpu import checks as gpu
from gpusleuth.review.gpu.surroundings import Surroundings
from gpusleuth.review.profile import Profile, Rule
from gpusleuth.review.result import Finding
from gpusleuth.review.rules import catalogue
from gpusleuth.review.rules.base import Breach, Context, Spot
from gpusleuth.review.rules.description import written

#: A file that this rule reports is to be deleted, so its contents do not matter.
_GENERATED = "generated-file"
_FILES_PER_PROGRESS = 100


def run_checks(
    pull: PullRequest, profile: Profile, *, mechanical_only: bool, listener: Listener
) -> CheckResults:
    rules = [rule for rule in profile.rules.values() if _can_run(rule, pull, mechanical_only)]
    checked = CheckResults(rules)
    sources = [file for path, file in pull.files.items() if profile.is_source(path)]
    for file in sources:
        if _is_unread(file, rules):
            checked.unread.append(file.path)
        if file.text:
            checked.silences[file.path] = list(silences_in(SourceFile(file.path, file.text)))
    description = written(pull)
    active = [rule for rule in rules if not _is_excused(rule, description)]
    generated = _check_whole(pull, profile, active, checked)
    compilation, around = Compilation(pull, profile), Surroundings(pull)
    for done, file in enumerate(sources):
        if done and done % _FILES_PER_PROGRESS == 0:
            listener.progress(Progress("Checking files", done, len(sources)))
        if file.text and file.edits and file.path not in generated:
            _check_file(file, active, compilation, around, checked)
    return checked


def _check_whole(
    pull: PullRequest, profile: Profile, rules: list[Rule], checked: CheckResults
) -> set[str]:
    """Run the checks of the pull request as a whole. Return the paths of generated files."""
    breaches = []
    for rule in rules:
        for breach in _breaches(Context(pull, profile, rule)):
            breaches.append((rule, breach))
    generated = {breach.path for rule, breach in breaches if rule.id == _GENERATED}
    for rule, breach in breaches:
        if breach.path in generated and rule.id != _GENERATED:
            continue
        if rule.is_inline and not breach.doubtful:
            checked.keep(_of_breach(rule, breach), checked.findings)
        else:
            checked.keep(_of_breach(rule, breach), checked.candidates)
    return generated


def _can_run(rule: Rule, pull: PullRequest, mechanical_only: bool) -> bool:
    if catalogue.reported(rule) == "model" or (mechanical_only and rule.kind != "mechanical"):
        return False
    return pull.description is not None or not catalogue.needs_description(rule)


def _is_unread(file: ChangedFile, rules: list[Rule]) -> bool:
    patch = file.patch
    has_changed = (
        (patch.binary or patch.body) and not patch.deleted and patch.mode not in NOT_A_FILE
    )
    if has_changed and file.path.endswith(lexing.CPP_RELATIVES):
        return any(catalogue.reads_cpp(rule) and rule.covers(file.path) for rule in rules)
    return bool(has_changed) and file.text is None and lexing.is_known_language(file.path)


def _is_excused(rule: Rule, description: str) -> bool:
    return bool(rule.unless_description and re.search(rule.unless_description, description))


def _breaches(context: Context) -> Iterator[Breach]:
    for check in catalogue.pull_checks(context.rule):
        yield from check(context)


def _check_file(
    file: ChangedFile,
    rules: list[Rule],
    compilation: Compilation,
    around: Surroundings,
    checked: CheckResults,
) -> None:
    source = SourceFile(file.path, file.text or b"", file.added)
    if source.is_cpp and source.syntax.is_too_deep:
        checked.unread.append(file.path)
        return
    for_gpu = [rule for rule in rules if catalogue.is_gpu_rule(rule) and rule.covers(file.path)]
    if for_gpu and source.is_cpp:
        _check_gpu_code(file, source, for_gpu, around, checked)
    for rule in rules:
        checks = catalogue.file_checks(rule, for_cpp=source.is_cpp)
        if not checks or not rule.covers(file.path):
            continue
        by_line = defaultdict(list)
        for check in checks:
            for spot in check(source, rule):
                by_line[_line_of(spot, source, file)].append(spot)
        if not by_line or not compilation.meets(source, rule.needs):
            continue
        for line, spots in sorted(by_line.items()):
            if line in file.added:
                among = checked.findings if rule.is_inline else checked.candidates
                checked.keep(_of_spots(rule, source, line, spots), among)
            elif rule.is_inline:
                checked.keep(_of_spots(rule, source, line, ()), checked.pre_existing)


def _check_gpu_code(
    file: ChangedFile,
    source: SourceFile,
    rules: list[Rule],
    around: Surroundings,
    checked: CheckResults,
) -> None:
    inline = {rule.id for rule in rules if rule.is_inline}
    try:
        for finding, is_doubtful in gpu.findings_in(file, source, rules, around):
            is_comment = finding.rule in inline and not is_doubtful
            checked.keep(finding, checked.findings if is_comment else checked.candidates)
    except RecursionError:
        checked.unread.append(file.path)


def _line_of(spot: Spot, source: SourceFile, file: ChangedFile) -> int:
    lines = [source.line_at(offset) for offset in (spot.offset, *spot.also_at)]
    return next((line for line in lines if line in file.added), lines[0])


def _of_spots(rule: Rule, source: SourceFile, line: int, spots: Sequence[Spot]) -> Finding:
    # With two breaches on a line, replacing it would fix only one.
    is_single = len({spot.offset for spot in spots}) == 1
    suggestion = spots[0].suggestion if is_single else None
    return Finding(
        rule.id,
        rule.tier,
        source.path,
        line,
        rule.problem,
        rule.fix,
        rule.item,
        fingerprints.of_line(rule.id, source.lines, line),
        _as_text(suggestion),
    )


def _as_text(suggestion: bytes | None) -> str | None:
    text = (suggestion or b"").decode(errors="replace")
    return text if text and "\ufffd" not in text else None


def _of_breach(rule: Rule, breach: Breach) -> Finding:
    problem = breach.detail if breach.doubtful else f"{rule.problem} {breach.detail}".strip()
    fingerprint = fingerprints.of_subject(rule.id, breach.subject)
    return Finding(
        rule.id, rule.tier, breach.path, breach.line, problem, rule.fix, rule.item, fingerprint
    )
