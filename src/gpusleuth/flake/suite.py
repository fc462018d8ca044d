"""The user's command: which runner it is, how to steer it, and what its output means."""

import mmap
import re
import shlex
import shutil
from pathlib import Path

from msgspec.structs import replace

from gpusleuth import process
from gpusleuth.errors import InputError
from gpusleuth.flake.running import RunReply
from gpusleuth.flake.steering import STEERINGS, PytestSteering, Steering
from gpusleuth.flake.trials import Run, Seeds, Trial
from gpusleuth.testlog.commandline import SEED_FIELD, CommandLine
from gpusleuth.testlog.model import Outcome, TestLog, TestResult

_MARKS_IN_PROGRAM = {
    "gtest": (b"GTEST_SHARD_INDEX", b"InitGoogleTest", b"libgtest"),
    "catch2": (b"Randomness seeded to", b"libCatch2"),
}
_NOT_EXECUTABLE = (126, 127)
_FIRST_CTEST_WITH_SEED = (4, 1)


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
        self._named = self.command.named_runner
        self._direct_runner = self._named[0] if self._named else self._runner_in_program()
        self._is_settled = self._has_switched = False
        self.steering = self._steering_for(runner or self._direct_runner or hint)

    @property
    def takes_seed(self) -> bool:
        return self.has_data_seed or self.steering.seed_option is not None

    def effective(self, seeds: Seeds) -> Seeds:
        """Only those seeds that reach the tests."""
        takes_own = self.steering.seed_option is not None
        return Seeds(
            seeds.data if self.has_data_seed else None, seeds.runner if takes_own else None
        )

    def pinned_seed(self) -> str | None:
        """The runner's seed, where the command itself fixes it."""
        options = ("--gtest_random_seed", "--rng-seed", "--randomly-seed")
        return next((v for v in map(self.command.value_of, options) if v and v.isdecimal()), None)

    def line(self, trial: Trial, timeout: float | None) -> str:
        line = self.steering.line(trial)
        if trial.hangs and timeout is not None:
            line = f"timeout {timeout:g} bash -c {shlex.quote(line)}"
        if trial.attempts > 1:
            line = f"(for attempt in $(seq {trial.attempts}); do ({line}) || exit; done)"
        return line

    def settle(self, reply: RunReply) -> bool:
        """Learn from the first run. Return whether it has to be made again, steered otherwise."""
        if self._is_settled:
            return False
        log, guess = reply.log, self.steering.runner
        if reply.exit.status in _NOT_EXECUTABLE and not log.runners:
            raise InputError(
                f"The test command cannot be run: {reply.tail}",
                "Check its spelling, and the folder that you run gpusleuth in.",
            )
        seen = next((runner for runner in log.runners if runner in STEERINGS), None)
        # A program that dies before it prints anything is still the runner that it was taken for.
        runner = seen or (guess if guess == self._direct_runner else None)
        if runner not in (guess, None) and not self._has_switched:
            self.steering, self._has_switched = self._steering_for(runner), True
            return True
        self._is_settled = True
        if runner is not None and log.unnamed_passes:
            self.warnings.append(
                f"The command does not pass options on to {runner}, or names no test that passes, "
                "so it is treated as one test. Give the runner's own command to judge each."
            )
            runner = None
        if runner != self.steering.runner:
            self.steering = self._steering_for(runner)
        if isinstance(self.steering, PytestSteering):
            self.steering.seed_option = next((s.option for s in log.seeds if s.option), None)
            self.steering.known_tests = [test.name for test in log.tests]
            return self.steering.seed_option is not None
        return False

    def interpret(self, trial: Trial, reply: RunReply, command: str, timeout: float | None) -> Run:
        log = reply.log
        tests = self._own_tests(log, trial)
        outcomes = {test.name: test.outcome for test in tests}
        messages = {test.name: test.message for test in tests if test.is_failing}
        if trial.is_listing:
            return Run(dict.fromkeys(reply.listed or outcomes, "skipped"))
        if whole := self._outcome_of_whole(reply, is_explained=bool(messages)):
            outcomes[self.whole] = whole
            messages[self.whole] = reply.tail
        stoppers = [test.name for test in tests if test.outcome in ("crashed", "timed-out")]
        survives_crashes = self.steering.runner in ("ctest", "lit") and not reply.exit.timed_out
        has_stopped = not survives_crashes and (log.stops_early or self.steering.runner == "catch2")
        return Run(
            outcomes,
            command,
            messages,
            stoppers=tuple(stoppers) if has_stopped else (),
            time_used=reply.exit.seconds / timeout if timeout else 0.0,
            printed_seed=next((seed.value for seed in log.seeds if seed.option is None), None),
        )

    def _own_tests(self, log: TestLog, trial: Trial) -> list[TestResult]:
        if self.steering.runner is None:
            return []
        tests = [test for test in log.tests if test.entry in (None, test.name)]
        if trial.is_reproducer and self.steering.runner == "catch2":
            # Its console wraps long names, which loses track of spaces.
            spellings = {"".join(name.split()): name for name in trial.only or ()}
            return [replace(t, name=spellings.get("".join(t.name.split()), t.name)) for t in tests]
        return tests

    def _outcome_of_whole(self, reply: RunReply, *, is_explained: bool) -> Outcome | None:
        """A command can fail where no test does: before the first, or after the last."""
        log, ended = reply.log, reply.exit
        ran_nothing = bool(log.runners) and not log.ran_any and not log.stops_early
        if is_explained or (ran_nothing and not ended.timed_out):
            return None
        if ended.ok:
            hides_failure = bool(log.failing or log.unnamed_failures)
            is_silent = self.steering.runner is not None and not log.runners
            return "failed" if hides_failure else None if is_silent else "passed"
        return "timed-out" if ended.timed_out else "crashed" if ended.signal_name else "failed"

    def _steering_for(self, runner: str | None) -> Steering:
        steering = STEERINGS[runner](self.command, is_direct=runner == self._direct_runner)
        if runner == "ctest" and self._ctest_version() >= _FIRST_CTEST_WITH_SEED:
            steering.seed_option = "--schedule-random-seed"
        return steering

    def _find(self, program: str) -> Path | None:
        found = self._folder / program if "/" in program else shutil.which(program)
        return Path(found) if found and Path(found).is_file() else None

    def _ctest_version(self) -> tuple[int, ...]:
        ctest = self._named and self._find(self.command.words[self._named[1]].text)
        text = process.capture([ctest, "--version"], check=False).text if ctest else ""
        return tuple(map(int, re.findall(r"\d+", text)[:2]))

    def _runner_in_program(self) -> str | None:
        """Knowing it beforehand spares `--only` a run of the whole suite."""
        if any(word.text.startswith("--gtest_") for word in self.command.words):
            return "gtest"
        program = self._find(self.command.program)
        if program is None or not program.stat().st_size:
            return None
        with program.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data[:4] != b"\x7fELF":
                return None
            marked = (
                r for r, marks in _MARKS_IN_PROGRAM.items() if any(data.find(m) >= 0 for m in marks)
            )
            return next(marked, None)
