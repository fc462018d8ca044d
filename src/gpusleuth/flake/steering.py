"""Turn a trial into a shell line, as far as each runner allows."""

import random
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from gpusleuth.flake.listings import CATCH2_DIVIDER
from gpusleuth.flake.trials import Trial
from gpusleuth.testlog.commands import selecting
from gpusleuth.testlog.commands.commandline import CommandLine


class Steering:
    """This base knows no runner: it fills in `{seed}`, and the whole command is one test."""

    runner: ClassVar[str | None] = None
    #: Whether equal trials run their tests in one order. If not, `Trial.last` has to force one.
    fixes_order = True
    can_exclude = True
    #: The runner's option for its seed, where it has one.
    seed_option: str | None = None

    def __init__(self, command: CommandLine, *, is_direct: bool) -> None:
        self.command = command
        #: Whether the command is the runner itself, rather than a script that calls it.
        self.is_direct = is_direct
        #: Those that the sweep has seen so far.
        self.known_tests: dict[str, None] = {}

    @property
    def shuffles_by_name(self) -> bool:
        """Whether a shuffled run holds only the tests that are known already."""
        return False

    def line(self, trial: Trial) -> str:
        return self.command.render(seed=trial.seeds.data)

    def _selected(self, trial: Trial) -> CommandLine:
        if trial.only is None or self.runner is None:
            return self.command
        return selecting.without_selection(self.runner, self.command)

    def _render(self, command: CommandLine, options: list[str], trial: Trial, variable: str) -> str:
        """Through `variable` the options reach a runner that a script or a build tool starts."""
        if self.is_direct or not options:
            return command.render(options, seed=trial.seeds.data)
        return command.render(env={variable: shlex.join(options)}, seed=trial.seeds.data)

    def _with_one_last(self, trial: Trial, last: str) -> str:
        others = tuple(test for test in trial.only or () if test != last)
        return self._in_calls([replace(trial, only=only, last=None) for only in (others, (last,))])

    def _in_calls(self, calls: Sequence[Trial]) -> str:
        # What stands around the runner, such as a clean-up, must not come between the calls.
        before, own, after = self.command.split(calls[0].seeds.data)
        inner = type(self)(CommandLine(own), is_direct=self.is_direct)
        return f"{before}{{ {'; '.join(map(inner.line, calls))}; }}{after}"


class GoogleTestSteering(Steering):
    runner = "gtest"
    seed_option = "--gtest_random_seed"
    _LONGEST_FILTER = 100_000

    def line(self, trial: Trial) -> str:
        flags = {}
        if trial.only is not None or trial.without:
            flags["filter"] = self._filter(trial)
        if trial.is_shuffled:
            flags["shuffle"] = "1"
        if trial.seeds.runner and trial.seeds.runner.isdecimal():
            # GoogleTest folds a seed into this range itself, but refuses one beyond 31 bits.
            flags["random_seed"] = str((int(trial.seeds.runner) - 1) % 99999 + 1)
        dropped = [*flags, "brief", "fail_fast"]
        command = self.command.without(
            [spelling for flag in dropped for spelling in (f"--gtest_{flag}", _variable(flag))]
        )
        arguments, setup = ["--gtest_list_tests"] * trial.is_listing, ""
        if len(flags.get("filter", "")) > self._LONGEST_FILTER:
            setup = f"exec 3<<<{shlex.quote('--gtest_filter=' + flags.pop('filter'))}; "
            arguments.append("--gtest_flagfile=/dev/fd/3")
        if self.is_direct:
            arguments += [f"--gtest_{flag}={value}" for flag, value in flags.items()]
            return setup + command.render(arguments, seed=trial.seeds.data)
        env = {_variable(flag): value for flag, value in flags.items()}
        return setup + command.render(arguments, env, trial.seeds.data)

    def _filter(self, trial: Trial) -> str:
        own = self.command.value_of("--gtest_filter") or self.command.value_of("GTEST_FILTER")
        wanted, _, unwanted = (own or "*").partition("-")
        if trial.only is not None:
            wanted, unwanted = ":".join(trial.only), ""
        unwanted = ":".join(filter(None, [unwanted, *trial.without]))
        return f"{wanted}-{unwanted}" if unwanted else wanted


def _variable(flag: str) -> str:
    return f"GTEST_{flag.upper()}"


class Catch2Steering(Steering):
    """Only its XML names every test case, and never takes a section for one."""

    runner = "catch2"
    seed_option = "--rng-seed"

    def line(self, trial: Trial) -> str:
        replaced = ["-r", "--reporter", "-o", "--out", "-x", "--abortx"]
        arguments = self._specs(trial)
        if trial.is_shuffled:
            arguments += ["--order", "rand"]
        if trial.seeds.runner:
            arguments += [self.seed_option, trial.seeds.runner]
        replaced += [option for option in ("--order", self.seed_option) if option in arguments]
        command = self._selected(trial).without(["-a", "--abort"], replaced)

        def call(*more: str) -> str:
            return command.render([*arguments, *more], seed=trial.seeds.data)

        if trial.is_listing:
            listings = call("--list-tests", "-r", "xml"), call("--list-test-names-only")
            return f"( {listings[0]} ); echo {CATCH2_DIVIDER}; ( {listings[1]} )"
        return call() if trial.is_reproducer else call("-r", "xml")

    def _specs(self, trial: Trial) -> list[str]:
        if trial.only is not None:
            wanted = [test for test in trial.only if test not in trial.without]
            return selecting.arguments("catch2", wanted)
        # Catch2 2 takes a spec that only excludes as a wish for the hidden tests too.
        hidden = ["~[.]"] if trial.without else []
        return [*hidden, *(f'~"{selecting.catch2_spec(test)}"' for test in trial.without)]


class PytestSteering(Steering):
    """With pytest-randomly the plugin shuffles. Without it, the tests are named in a new order."""

    runner = "pytest"
    # --deselect drops every test whose name starts alike.
    can_exclude = False

    def __init__(self, command: CommandLine, *, is_direct: bool) -> None:
        super().__init__(command, is_direct=is_direct)
        self.fixes_order = not any(w.text.startswith(("-n", "--numproc")) for w in command.words)

    @property
    def shuffles_by_name(self) -> bool:
        return self.seed_option is None

    def line(self, trial: Trial) -> str:
        is_own_shuffle = trial.is_shuffled and self.shuffles_by_name
        if (
            is_own_shuffle
            and trial.column is not None
            and (tests := trial.only or self.known_tests)
        ):
            order = random.Random(trial.seeds.runner).sample(list(tests), len(tests))
            trial = replace(trial, only=tuple(order))
        command = self._selected(trial)
        options = list(trial.only or ())
        if self.seed_option and trial.seeds.runner:
            command = command.without(valued=[self.seed_option])
            options.append(f"{self.seed_option}={trial.seeds.runner}")
        if trial.only and len(trial.only) > 1 and not self.fixes_order and trial.column is None:
            options.append("-n0")
        if trial.is_listing:
            options += ["--collect-only", "--verbosity=-1"]
        elif trial.is_reproducer:
            options.append("--verbosity=1")
        else:
            # A script's own -q comes after these, and lowers the verbosity again.
            options += [f"--verbosity={1 if self.is_direct else 2}", "--maxfail=0"]
            options.append("--continue-on-collection-errors")
        return self._render(command, options, trial, "PYTEST_ADDOPTS")


class CTestSteering(Steering):
    runner = "ctest"
    fixes_order = False
    _MOST_TESTS_TO_SPLIT = 300

    def line(self, trial: Trial) -> str:
        if early := self._random_half(trial):
            return self._in_calls([replace(trial, only=early), replace(trial, without=early)])
        if trial.last is not None:
            return self._with_one_last(trial, trial.last)
        command = self._selected(trial).without(
            ["-Q", "--quiet", "--stop-on-failure", "--progress"], ["--repeat"]
        )
        arguments = ["-N"] * trial.is_listing
        if trial.only is not None:
            arguments += selecting.arguments("ctest", trial.only)
        if trial.without:
            own = command.value_of("-E") or command.value_of("--exclude-regex")
            arguments += ["-E", "|".join(filter(None, [own, selecting.exact_regex(trial.without)]))]
        if trial.column is None and trial.only is not None:
            command = command.without(["--schedule-random"], ["--schedule-random-seed"])
            arguments += ["-j1"] * (len(trial.only) > 1)
        elif trial.is_shuffled:
            arguments.append("--schedule-random")
            if self.seed_option and trial.seeds.runner:
                arguments += [self.seed_option, trial.seeds.runner]
        return command.render([*arguments, "--output-on-failure"], seed=trial.seeds.data)

    def _random_half(self, trial: Trial) -> tuple[str, ...]:
        """Before 4.1 CTest seeds its shuffle with the second, so quick runs would all be alike."""
        tests = list(self.known_tests)
        is_needed = trial.is_shuffled and not (self.seed_option or trial.only or trial.without)
        if not is_needed or len(tests) > self._MOST_TESTS_TO_SPLIT:
            return ()
        return tuple(random.Random(trial.seeds.runner).sample(tests, len(tests) // 2))


class LitSteering(Steering):
    runner = "lit"
    fixes_order = False

    def line(self, trial: Trial) -> str:
        if trial.last is not None:
            return self._with_one_last(trial, trial.last)
        command = self._selected(trial).without(["-q", "--quiet"], ["--max-failures", "--order"])
        is_sweep = trial.column is not None or trial.only is None
        # lit's own default depends on the last run's times and failures.
        options = ["--order=random" if trial.is_shuffled and is_sweep else "--order=lexical"]
        if trial.only is not None:
            options += selecting.arguments("lit", trial.only)
            options += ["-j1"] * (len(trial.only) > 1 and not is_sweep)
        if trial.is_listing:
            options.append("--show-tests")
        else:
            options.append("-v" if trial.is_reproducer else "--show-pass")
        return self._render(command, options, trial, "LIT_OPTS")


STEERINGS: dict[str | None, type[Steering]] = {
    kind.runner: kind
    for kind in (
        Steering,
        GoogleTestSteering,
        Catch2Steering,
        PytestSteering,
        CTestSteering,
        LitSteering,
    )
}
