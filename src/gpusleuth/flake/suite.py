"""The user's command: which runner it is, which options it takes, and what its output means."""

import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.flake import detection, terse
from gpusleuth.flake.adapters import ADAPTERS, LineFormatAdapter, RunnerAdapter
from gpusleuth.flake.experiments import Run, RunPlan, Seeds
from gpusleuth.flake.running import RunReply
from gpusleuth.testlog.commands.commandline import SEED_FIELD, CommandLine
from gpusleuth.testlog.model import FAILING, GpuTrouble, TestLog, TestOutcome, TestResult
from gpusleuth.testlog.reading import gpu

_NOT_EXECUTABLE = (126, 127)
_NAMES_NO_PASSES = (
    "The command does not pass options on to {}, or names no test that passes, so it is treated "
    "as one test. Give the runner's own command to judge each."
)
_RETRIED = "It failed, and then passed when the runner tried it again."
_IGNORES_SELECTION = (
    "The command runs every test whichever are chosen, so none could be run alone, and a polluter "
    "may be missed. Give the runner's own command, or pass a script's arguments on to it."
)
_RUNS_EVERY_CASE = (
    "The program cannot be told which cases to run, so a run of one case alone is a run of them "
    "all, and a polluter cannot be found."
)
_SKIPS_INSIDE = "The command is judged as one test. It skips some tests, and those were not judged."
_PASSES_WITHOUT_GPU = (
    "A run said that it found no GPU or no driver, so tests may have done nothing."
)


class Suite:
    def __init__(self, command: str, folder: Path, runner: str | None, hint: str | None) -> None:
        """`runner` is the user's word. `hint`, from a log or a test's name, is the last resort."""
        self.command = CommandLine(command)
        if not self.command.words:
            raise InputError("--test is empty.", "Give the command that runs the tests.")
        #: The name of the test that the command as a whole is.
        self.whole = self.command.text
        self.has_data_seed = SEED_FIELD in command
        self.warnings: list[str] = []
        self._folder = folder
        self._direct_runner = detection.direct_runner(self.command, folder)
        self._takes_options = True
        self._is_settled = self._has_switched = False
        #: Whether the runner names only failures, so that a listing must name the other tests.
        self.is_terse = False
        self.adapter = self._adapter_for(runner or self._direct_runner or hint)

    @property
    def takes_seed(self) -> bool:
        return self.has_data_seed or self.adapter.seed_option is not None

    def effective(self, seeds: Seeds) -> Seeds:
        """Only those seeds that reach the tests."""
        takes_own = self.adapter.seed_option is not None
        return Seeds(
            seeds.data if self.has_data_seed else None, seeds.runner if takes_own else None
        )

    def pinned_seed(self) -> str | None:
        """The runner's seed, where the command itself fixes it."""
        options = ("--gtest_random_seed", "--rng-seed", "--randomly-seed")
        values = filter(None, map(self.command.value_of, options))
        return next((v for v in values if re.fullmatch(r"\d+|0[xX][0-9a-fA-F]+", v)), None)

    def line(self, plan: RunPlan, timeout: float | None) -> str:
        adapter = self.adapter if self._takes_options else self._adapter_for(None)
        line = adapter.line(plan)
        if plan.hangs and timeout is not None:
            line = f"timeout {timeout:g} bash -c {shlex.quote(line)}"
        if plan.attempts > 1:
            line = f"(for attempt in $(seq {plan.attempts}); do ( {line} ) || exit; done)"
        return line

    def give_up_on_names(self) -> None:
        self.warn(_NAMES_NO_PASSES.format(self.adapter.runner))
        self.adapter, self.is_terse = self._adapter_for(None), False

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def settle(self, reply: RunReply) -> bool:
        """Learn from the first run. Return whether the run must be made again, in another way."""
        log, guess = reply.log, self.adapter.runner
        if log.has_cached_results:
            raise InputError(
                "Bazel repeated the results in its cache, and did not run the tests.",
                "Add --nocache_test_results to the command.",
            )
        # A run in which every test fails does not show that passes go unnamed.
        is_newly_terse = guess == "gtest" and log.unnamed_passes > 0 and not self.is_terse
        if is_newly_terse and "ctest" not in log.runners:
            self.is_terse = self._is_settled = True
            return True
        if self._is_settled:
            return False
        has_not_started = (
            not log.runners and not reply.exit.timed_out and not reply.exit.signal_name
        )
        is_refused = self.command.named_runner is not None and not reply.exit.ok
        if has_not_started and (reply.exit.status in _NOT_EXECUTABLE or is_refused):
            raise InputError(
                f"The test command does not start: {reply.last_line}",
                "Check its spelling, and the folder that you run gpusleuth in.",
            )
        seen = next((runner for runner in log.runners if runner in ADAPTERS), None)
        if seen not in (guess, None) and not self._has_switched:
            self.adapter, self._has_switched = self._adapter_for(seen), True
            return True
        if seen is None and self._has_switched and self._takes_options:
            self._takes_options = False
            return True
        self._is_settled = True
        if seen not in (None, "ctest") and log.unnamed_passes:
            self.give_up_on_names()
            return True
        # A program that dies before it prints anything is still the runner that it was taken for.
        if seen is None and guess != self._direct_runner:
            if guess == LineFormatAdapter.runner:
                self.warn("The line format matches no line, so the command is one test.")
            self.adapter = self._adapter_for(None)
            return True
        if guess == "pytest":
            self.adapter.seed_option = next((s.option for s in log.seeds if s.option), None)
            return self.adapter.seed_option is not None
        return False

    def interpret(
        self,
        plan: RunPlan,
        reply: RunReply,
        command: str,
        timeout: float | None,
        listed: Sequence[str] = (),
    ) -> Run:
        """`listed` are the tests that a terse runner was to run."""
        log = reply.log
        tests = terse.with_passes(log, listed) if listed else self._own_tests(log)
        retried = {t.name for t in tests if t.name in log.retried and t.outcome == "passed"}
        tests = [
            replace(t, outcome="failed", message=_RETRIED) if t.name in retried else t
            for t in tests
        ]
        if plan.is_reproducer and self.adapter.runner == "catch2":
            # Its console wraps long names, which loses track of spaces.
            spellings = {"".join(name.split()): name for name in plan.only or ()}
            tests = [replace(t, name=spellings.get("".join(t.name.split()), t.name)) for t in tests]
        outcomes = {test.name: test.outcome for test in tests}
        messages = {test.name: test.message for test in tests if test.is_failing}
        if plan.is_listing:
            return Run(dict.fromkeys(reply.listed or outcomes, "skipped"))
        if plan.column is not None:
            self.adapter.known_tests.update(dict.fromkeys(outcomes))
        if self._ignores_selection(plan, outcomes):
            has_own_lines = isinstance(self.adapter, LineFormatAdapter)
            self.warn(_RUNS_EVERY_CASE if has_own_lines else _IGNORES_SELECTION)
        self._warn_of_idle_tests(reply)
        if whole := self._outcome_of_whole(reply, tests):
            outcomes[self.whole] = whole
            messages[self.whole] = "\n".join(log.stray_failures[:1]) or reply.tail
            if (
                whole == "passed"
                and not retried
                and (log.retried or log.unnamed_retries)
                and reply.exit.ok
            ):
                outcomes[self.whole], messages[self.whole] = "failed", _RETRIED
                retried.add(self.whole)
        troubles = _machine_troubles(outcomes, messages)
        if self.whole in messages and outcomes[self.whole] in FAILING and not tests and log.failing:
            troubles = _machine_troubles(outcomes, {self.whole: log.failing[0].message})
        outcomes |= dict.fromkeys(troubles, "unfinished")
        stoppers = [test.name for test in tests if test.outcome in ("crashed", "timed-out")]
        survives_crashes = self.adapter.runner in ("ctest", "lit") and not reply.exit.timed_out
        has_stopped = not survives_crashes and (log.stops_early or self.adapter.runner == "catch2")
        return Run(
            outcomes,
            command,
            messages,
            stoppers=tuple(stoppers) if has_stopped else (),
            time_used=reply.exit.seconds / timeout if timeout else 0.0,
            printed_seed=next((seed.value for seed in log.seeds if seed.option is None), None),
            retried=frozenset(retried),
            troubles=troubles,
        )

    def _warn_of_idle_tests(self, reply: RunReply) -> None:
        log = reply.log
        if reply.exit.ok and log.gpu_trouble in ("no-driver", "no-device"):
            self.warn(_PASSES_WITHOUT_GPU)
        if not self.adapter.runner and (
            log.unnamed_skips or any(test.outcome == "skipped" for test in log.tests)
        ):
            self.warn(_SKIPS_INSIDE)

    def _own_tests(self, log: TestLog) -> list[TestResult]:
        """Under CTest, only its entries can be chosen, and not the tests inside them."""
        own = (test for test in log.tests if test.entry in (None, test.name))
        return list(own) if self.adapter.runner else []

    def _ignores_selection(self, plan: RunPlan, ran: Collection[str]) -> bool:
        known, is_alone = self.adapter.known_tests, len(plan.only or ()) == 1
        fixtures = 2 if self.adapter.runner == "ctest" else 0
        is_exact = is_alone and all(name in known for name in plan.only or ())
        return is_exact and len(known) > 1 + fixtures and all(name in ran for name in known)

    def _outcome_of_whole(self, reply: RunReply, tests: list[TestResult]) -> TestOutcome | None:
        """A command can fail where no test does: before the first, or after the last."""
        log, ended = reply.log, reply.exit
        is_empty = bool(log.runners) and not (log.ran_any or log.stops_early or log.stray_failures)
        has_died = ended.timed_out or ended.signal_name is not None
        if any(test.outcome in ("crashed", "timed-out") for test in tests):
            return None
        if has_died:
            return "timed-out" if ended.timed_out else "crashed"
        if (
            is_empty
            or reply.says_nothing_ran
            or (ended.ok and self.adapter.runner and not log.runners)
        ):
            return None
        is_explained = any(test.is_failing for test in tests) and not log.stray_failures
        has_failed = not ended.ok or log.has_failed
        return "failed" if has_failed and not is_explained else "passed"

    def _adapter_for(self, runner: str | None) -> RunnerAdapter:
        adapter = ADAPTERS[runner](self.command, is_direct=runner == self._direct_runner)
        if runner == "ctest" and detection.ctest_takes_seed(self.command, self._folder):
            adapter.seed_option = "--schedule-random-seed"
        return adapter


def _machine_troubles(
    outcomes: dict[str, TestOutcome], messages: dict[str, str]
) -> dict[str, GpuTrouble]:
    failing = (name for name in messages if outcomes[name] in FAILING)
    troubles = ((name, gpu.trouble_in(messages[name])) for name in failing)
    return {name: kind for name, kind in troubles if kind and kind in gpu.MACHINE_TROUBLE}
