"""Turn a study, finished or cut short, into its report."""

from typing import Literal

from gpusleuth.flake.diagnosis import Classification
from gpusleuth.flake.experiments import Seeds
from gpusleuth.flake.history import TestHistory
from gpusleuth.flake.rates import rate_of
from gpusleuth.flake.results import (
    FlakeReport,
    PassingSeed,
    SeedValue,
    Status,
    TestClass,
    TestVerdict,
)
from gpusleuth.flake.study import Study
from gpusleuth.stats import could_hide
from gpusleuth.testlog.reading.gpu import MACHINE_TROUBLE
from gpusleuth.units import count

#: A study that was cut short calls no test stable that could still fail one time in ten.
_FEWEST_CLEAN_RUNS = 29
_MOST_URGENT_FIRST: list[TestClass] = [
    "broken",
    "seed-dependent",
    "order-dependent",
    "nondeterministic",
    "undetermined",
    "stable",
]
_LOOSE_SEED = (
    "The program prints a different seed in runs that should be the same, so the seed was never "
    "fixed. Put {seed} in --test where the program takes it."
)
_STEPS: dict[TestClass, str] = {
    "broken": "A broken test is no flake: find its commit with `gpusleuth bisect`.",
    "seed-dependent": "Keep a failing seed for the fix: pinning another only hides the fault.",
    "order-dependent": "Make each polluter undo what it changes, or each victim set up its own.",
    "nondeterministic": "For a nondeterministic test, look for a race, memory read before it is "
    "written, a random source that no seed reaches, or files left by an earlier run.",
}


def report_of(
    study: Study, seconds: float, stopped_by: Literal["budget", "interrupt"] | None
) -> FlakeReport:
    suite, history = study.executor.suite, study.executor.history
    columns = sorted(history.columns)
    for name in study.known:
        history.tests.setdefault(name, TestHistory())
    skipped = [name for name, test in history.tests.items() if _is_only_skipped(study, name, test)]
    unlisted, whole = {*skipped}, history.tests[suite.whole]
    if suite.adapter.runner is not None and not (whole.failures or whole.troubles):
        unlisted.add(suite.whole)
    tests = [
        _verdict(study, name, columns, is_cut_short=stopped_by is not None)
        for name in history.tests
        if name not in unlisted and study.is_judged(name)
    ]
    tests.sort(key=lambda test: _MOST_URGENT_FIRST.index(test.class_))
    kinds = {test.class_ for test in tests}
    passing = None
    if study.passing is not None:
        seeds, command = study.passing
        passing = PassingSeed(_shown(study, seeds) or "", command)
    warnings = list(suite.warnings)
    if history.has_loose_seed:
        warnings.append(_LOOSE_SEED)
    troubles = {kind for test in history.tests.values() for kind in test.troubles}
    warnings += [
        f"Some runs {words}. That is the machine's trouble, so those failures were not counted."
        for kind, words in MACHINE_TROUBLE.items()
        if kind in troubles
    ]
    return FlakeReport(
        status=_status(kinds),
        command=suite.whole,
        runner=suite.adapter.runner,
        tests=tests,
        skipped=skipped,
        sweep_seeds=[_shown(study, history.columns[column].seeds) for column in columns],
        passing=passing,
        runs=study.executor.runs,
        seconds=seconds,
        stopped_by=stopped_by,
        warnings=warnings,
        next_steps=[step for kind, step in _STEPS.items() if kind in kinds],
    )


def _status(kinds: set[TestClass]) -> Status:
    if kinds - {"stable", "undetermined", "broken"}:
        return "flaky"
    if "broken" in kinds:
        return "broken"
    if kinds == {"stable"}:
        return "stable"
    return "undetermined"


def _is_only_skipped(study: Study, name: str, test: TestHistory) -> bool:
    return not test.runs and not test.troubles and b"S" in test.sweep and name not in study.known


def _verdict(study: Study, name: str, columns: list[int], *, is_cut_short: bool) -> TestVerdict:
    test = study.executor.history.tests[name]
    classification = study.classifications.get(name, Classification())
    kind, reason = _class_of(study, name, classification, is_cut_short)
    failing_seeds = (_shown(study, seeds) for seeds in test.failing_seeds)
    return TestVerdict(
        name=name,
        class_=kind,
        reason=reason,
        runs=test.runs,
        failures=test.failures,
        failure_rate=rate_of(test.sweep_failures, test.sweep_runs),
        could_hide=could_hide(test.sweep_runs or 1) if kind == "stable" else None,
        failing_seeds=[seed for seed in dict.fromkeys(failing_seeds) if seed is not None],
        passing_seed=_shown(study, classification.passing_seeds)
        if classification.passing_seeds
        else None,
        polluter=classification.polluters[0] if len(classification.polluters) == 1 else None,
        polluters=classification.polluters,
        reproduce=classification.reproduce,
        message=test.message or test.trouble_message,
        sweep=test.letters(columns),
    )


def _class_of(
    study: Study, name: str, classification: Classification, is_cut_short: bool
) -> tuple[TestClass, str]:
    history = study.executor.history
    test = history.tests[name]
    tally = f"It failed {test.failures} of {count(test.runs, 'run')}"
    if history.has_loose_seed and classification.kind == "nondeterministic":
        return "undetermined", f"{tally}, under seeds that the program drew for itself."
    if test.troubles and not test.failures:
        return "undetermined", (
            f"In {count(len(test.troubles), 'run')} it {MACHINE_TROUBLE[test.troubles[0]]}, and it "
            f"passed {count(test.runs, 'run')}. Check the machine, or run fewer --jobs."
        )
    if classification.reason and not (classification.kind == "broken" and test.passing):
        return classification.kind, classification.reason
    if test.failures or name in study.known:
        why = "the work was cut short" if is_cut_short else "it was seen too late"
        return "undetermined", f"{tally}; {why} for the reruns that tell why."
    if not test.runs:
        return "undetermined", "It never ran to its end."
    if is_cut_short and test.sweep_runs < min(_FEWEST_CLEAN_RUNS, study.sweep_runs):
        return "undetermined", f"It passed {count(test.runs, 'run')}: too few to call it stable."
    return "stable", f"It never failed in {count(test.runs, 'run')}."


def _shown(study: Study, seeds: Seeds) -> SeedValue | None:
    seed = study.executor.suite.effective(seeds).shown
    return int(seed) if seed and seed.isdecimal() and str(int(seed)) == seed else seed
