"""Failures that are known before any run: from a log, or from `--seed` with `--only`."""

import re
from collections.abc import Sequence

from gpusleuth.errors import InputError
from gpusleuth.flake.adapters import ADAPTERS
from gpusleuth.flake.experiments import RunPlan, Seeds
from gpusleuth.flake.history import FailingRun
from gpusleuth.flake.suite import Suite
from gpusleuth.testlog.model import TestLog, TestResult

#: A seed goes into the command unquoted, so it may hold nothing that a shell would act on.
SEED_SHAPE = r"-?[0-9A-Za-z][0-9A-Za-z_.-]{0,199}"


def runner_hint(log: TestLog | None, only: Sequence[str]) -> str | None:
    """A guess for a script, so that its first run is already limited to the chosen tests."""
    if log and log.failing and log.failing[0].runner in ADAPTERS.keys() - {"ctest"}:
        return log.failing[0].runner
    shapes = {"lit": r".+ :: .+", "pytest": r".+\.py(::.+)?", "gtest": r"[\w/*?]+\.[\w/*?]+"}
    for runner, shape in shapes.items():
        if only and re.fullmatch(shape, only[0]):
            return runner
    return None


def from_seed(suite: Suite, seed: str, only: Sequence[str]) -> dict[str, FailingRun]:
    # Without {seed}, the only thing that a seed can mean to GoogleTest is its shuffle.
    is_shuffled = suite.adapter.runner == "gtest" and not suite.has_data_seed
    plan = RunPlan(Seeds(seed, suite.pinned_seed() or as_runner_seed(seed)), is_shuffled)
    return {name: FailingRun(plan, None, is_own=False) for name in only if "*" not in name}


def from_log(
    suite: Suite, log: TestLog, only: Sequence[str], seed: str | None, fallback: Seeds
) -> dict[str, FailingRun]:
    is_ctest = suite.adapter.runner == "ctest"
    # Read backwards, so that the first failure under each name is the one that stays.
    failing = {}
    retried = [test for test in log.tests if test.name in log.retried]
    for test in reversed(log.failing or retried):
        name = test.entry if is_ctest and test.entry else test.name
        failing[name] = test
    wanted = list(only) or list(reversed(failing))
    if not failing:
        raise InputError("No named test fails in the log.", "Give the log of the run that failed.")
    if unknown := [name for name in wanted if name not in failing]:
        raise InputError(
            f"{unknown[0]} does not fail in the log.", "Check --only, or leave it out."
        )
    orders = _orders(log, is_ctest)
    known = {}
    for name in wanted:
        plan = _plan_of(suite, log, failing[name], seed, fallback)
        process = None if is_ctest else failing[name].entry
        known[name] = FailingRun(plan, orders.get(process), is_own=False)
    return known


def _plan_of(
    suite: Suite, log: TestLog, test: TestResult, given: str | None, fallback: Seeds
) -> RunPlan:
    seeds = test.seeds or log.seeds
    own = next((seed for seed in seeds if seed.option), None)
    data = given or next((seed.value for seed in seeds), None)
    if data is not None and not re.fullmatch(SEED_SHAPE, data):
        raise InputError(f"The log's seed {data!r} is not a number.", "Check --seed-pattern.")
    if data is None and suite.has_data_seed:
        suite.warn("The log shows no seed. Pass --seed, or --seed-pattern for its seed line.")
    if (
        seeds
        and not seeds[0].option
        and not suite.has_data_seed
        and seeds[0].value not in suite.whole
    ):
        suite.warn(f"The log shows seed {seeds[0].value}, but --test has no {{seed}} to take it.")
    data = data or fallback.data or ""
    runner = own.value if own else suite.pinned_seed() or as_runner_seed(data)
    return RunPlan(
        Seeds(data, runner), is_shuffled=bool(own and own.option == "--gtest_random_seed")
    )


def _orders(log: TestLog, is_ctest: bool) -> dict[str | None, tuple[str, ...]]:
    """The order of the tests in each process, where the log names them all."""
    if log.unnamed_passes or log.is_cut or log.passed_count == 0:
        return {}
    orders: dict[str | None, dict[str, None]] = {}
    for test in log.tests:
        if is_ctest:
            orders.setdefault(None, {})[test.entry or test.name] = None
        elif test.outcome not in ("crashed", "timed-out") or test in log.failing[-1:]:
            orders.setdefault(test.entry, {})[test.name] = None
    return {entry: tuple(names) for entry, names in orders.items()}


def as_runner_seed(seed: str) -> str:
    """Runners take 32 bits at most, and no zero: to GoogleTest that means the clock."""
    if re.fullmatch("0[xX][0-9a-fA-F]+", seed):
        seed = str(int(seed, 16))
    return seed if seed.isdecimal() and 0 < int(seed) < 2**32 else "1"
