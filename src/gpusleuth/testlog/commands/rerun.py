"""The command that reruns a log's failing tests at their seed, and the advice that goes with it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpusleuth.testlog.commands import selecting
from gpusleuth.testlog.commands.commandline import SEED_FIELD, CommandLine
from gpusleuth.testlog.model import Seed, TestLog, TestResult

#: Keeps the line far below what a shell accepts.
_MOST_TESTS = 200
_UNKNOWN_PROGRAM = "./TEST_PROGRAM"
_USUAL_COMMANDS = {
    "ctest": "ctest",
    "lit": "lit TEST_DIR",
    "pytest": "pytest",
    "unittest": "python -m unittest",
    "bazel": "bazel test",
    "test-backend-ops": "test-backend-ops",
}
_SEED_OPTION = "--seed"


@dataclass
class Rerun:
    command: str | None = None
    caveats: list[str] = field(default_factory=list)


def rerun(log: TestLog, failing: Sequence[TestResult], given: str | None) -> Rerun:
    """`given` is the user's own command for the tests, with `{seed}` where the seed goes."""
    named = [test for test in failing if test.runner not in ("junit", "line-format")]
    if "bazel" in log.runners:
        named = [test for test in named if test.runner == "bazel"] or named
    if not named:
        return Rerun()
    plan = Rerun()
    batches: dict[tuple[str, str | None, tuple[Seed, ...]], list[str]] = {}
    for test in named[:_MOST_TESTS]:
        runner, entry, name = _unit(log, test, given)
        names = batches.setdefault((runner, entry, test.seeds or log.seeds), [])
        if name not in names:
            names.append(name)
    lines = []
    for (runner, entry, seeds), names in batches.items():
        base = CommandLine(given) if given else _command_in(log, runner, entry, plan)
        lines.append(_line(base, runner, names, seeds, plan))
    plan.command = "; ".join(lines)
    if len(named) > _MOST_TESTS:
        plan.caveats.append(f"The command reruns only the first {_MOST_TESTS} failing tests.")
    plan.caveats = list(dict.fromkeys(plan.caveats))
    return plan


def seed_arguments(seed: Seed) -> list[str]:
    if seed.option == "--gtest_random_seed":
        return ["--gtest_shuffle", f"{seed.option}={seed.value}"]
    return [seed.option or _SEED_OPTION, seed.value]


def next_steps(
    failing: Sequence[TestResult], passing_seed: Seed | None, is_seeded: bool
) -> list[str]:
    if not failing:
        return []
    steps = []
    if passing_seed:
        steps.append(
            f"Pin the seed in CI to one that passed ({shlex.join(seed_arguments(passing_seed))}), "
            "and keep the failing seed for a proper investigation: pinning hides the fault."
        )
    elif is_seeded:
        steps.append(
            "Pin the seed in CI, so that runs compare, and keep the failing one on record."
        )
    return [*steps, "Find the cause by experiment: gpusleuth flake --test CMD --from-log LOG"]


def _unit(log: TestLog, test: TestResult, given: str | None) -> tuple[str, str | None, str]:
    """A test inside a CTest entry is run directly where its program is known."""
    if test.entry is not None:
        named = CommandLine(given).named_runner if given else None
        if (named and named[0] == "ctest") or not (given or test.entry in log.commands):
            return "ctest", None, test.entry
    return test.runner, test.entry, test.name


def _command_in(log: TestLog, runner: str, entry: str | None, plan: Rerun) -> CommandLine:
    echoed = CommandLine(log.commands.get(entry or "", ""))
    if runner in _USUAL_COMMANDS:
        if echoed.named_runner and echoed.named_runner[0] == runner:
            return echoed
        if runner == "lit":
            plan.caveats.append("The log does not show lit's test folder: put it for TEST_DIR.")
        return CommandLine(_USUAL_COMMANDS[runner])
    is_script = echoed.program.startswith("debian/") or echoed.program.endswith((".sh", ".py"))
    if entry or ("/" in echoed.program and not is_script):
        return echoed
    plan.caveats.append(
        f"The log does not show the test program: put it for {_UNKNOWN_PROGRAM}, or pass --test."
    )
    return CommandLine(_UNKNOWN_PROGRAM)


def _line(
    base: CommandLine, runner: str, names: list[str], seeds: Sequence[Seed], plan: Rerun
) -> str:
    arguments = selecting.arguments(runner, names)
    base = selecting.without_selection(runner, base)
    own = next((seed.value for seed in seeds), None) if SEED_FIELD in base.text else None
    for seed in seeds:
        if own is not None and seed is seeds[0]:
            continue
        if runner in ("ctest", "lit"):
            plan.caveats.append(f"{runner} cannot pass on the seed: set {seed.value} in the test.")
            continue
        if seed.option is None and not base.has(_SEED_OPTION):
            plan.caveats.append(
                f"The command assumes that the program takes its seed as {_SEED_OPTION} N. "
                f"If not, pass --test with {SEED_FIELD} in its place."
            )
        base = base.without(["--gtest_shuffle"] * bool(seed.option), [seed.option or _SEED_OPTION])
        arguments += seed_arguments(seed)
    if any(seed.option == "--gtest_random_seed" for seed in seeds):
        plan.caveats.append(
            "The seed sets the order of the tests. If they pass when run alone, an earlier test is "
            "to blame: drop the filter, or let `gpusleuth flake --from-log` find it."
        )
    return base.render(arguments, seed=own and shlex.quote(own))
