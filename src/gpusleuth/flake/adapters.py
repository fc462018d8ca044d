"""Turn a plan into a shell line, as far as each runner allows."""

import random
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from gpusleuth.flake.experiments import RunPlan
from gpusleuth.flake.listings import CATCH2_DIVIDER
from gpusleuth.testlog.commands import selecting
from gpusleuth.testlog.commands.commandline import CommandLine


class RunnerAdapter:
    """This base knows no runner: it fills in `{seed}`, and the whole command is one test."""

    runner: ClassVar[str | None] = None
    #: Whether equal plans run their tests in one order. If not, `RunPlan.last` has to force one.
    fixes_order = True
    can_exclude = True
    #: Whether choosing tests changes what is imported. Only the whole command then repeats a run.
    selection_changes_imports = False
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

    def line(self, plan: RunPlan) -> str:
        return self.command.render(seed=plan.seeds.data)

    def _selected(self, plan: RunPlan) -> CommandLine:
        if plan.only is None or self.runner is None:
            return self.command
        return selecting.without_selection(self.runner, self.command)

    def _render(
        self, command: CommandLine, options: list[str], plan: RunPlan, variable: str
    ) -> str:
        """Through `variable` the options reach a runner that a script or a build tool starts."""
        if self.is_direct or not options:
            return command.render(options, seed=plan.seeds.data)
        return command.render(env={variable: shlex.join(options)}, seed=plan.seeds.data)

    def _with_one_last(self, plan: RunPlan, last: str) -> str:
        others = tuple(test for test in plan.only or () if test != last)
        return self._in_calls([replace(plan, only=only, last=None) for only in (others, (last,))])

    def _in_calls(self, calls: Sequence[RunPlan]) -> str:
        # What stands around the runner, such as a clean-up, must not come between the calls.
        before, own, after = self.command.split(calls[0].seeds.data)
        inner = type(self)(CommandLine(own), is_direct=self.is_direct)
        return f"{before}{{ {'; '.join(map(inner.line, calls))}; }}{after}"


class LineFormatAdapter(RunnerAdapter):
    """A program that names its cases, and cannot be told which to run."""

    runner = "line-format"


class GoogleTestAdapter(RunnerAdapter):
    runner = "gtest"
    seed_option = "--gtest_random_seed"
    _LONGEST_FILTER = 100_000

    def line(self, plan: RunPlan) -> str:
        flags = {}
        if plan.only is not None or plan.without:
            flags["filter"] = self._filter(plan)
        if plan.is_shuffled:
            flags["shuffle"] = "1"
        if plan.seeds.runner and plan.seeds.runner.isdecimal():
            # GoogleTest folds a seed into this range itself, but refuses one beyond 31 bits.
            flags["random_seed"] = str((int(plan.seeds.runner) - 1) % 99999 + 1)
        dropped = [*flags, "brief", "fail_fast"]
        command = self.command.without(
            [spelling for flag in dropped for spelling in (f"--gtest_{flag}", _variable(flag))]
        )
        arguments, setup = ["--gtest_list_tests"] * plan.is_listing, ""
        if len(flags.get("filter", "")) > self._LONGEST_FILTER:
            setup = f"exec 3<<<{shlex.quote('--gtest_filter=' + flags.pop('filter'))}; "
            arguments.append("--gtest_flagfile=/dev/fd/3")
        if self.is_direct:
            arguments += [f"--gtest_{flag}={value}" for flag, value in flags.items()]
            return setup + command.render(arguments, seed=plan.seeds.data)
        env = {_variable(flag): value for flag, value in flags.items()}
        return setup + command.render(arguments, env, plan.seeds.data)

    def _filter(self, plan: RunPlan) -> str:
        own = self.command.value_of("--gtest_filter") or self.command.value_of("GTEST_FILTER")
        wanted, _, unwanted = (own or "*").partition("-")
        if plan.only is not None:
            wanted, unwanted = ":".join(plan.only), ""
        unwanted = ":".join(filter(None, [unwanted, *plan.without]))
        return f"{wanted}-{unwanted}" if unwanted else wanted


def _variable(flag: str) -> str:
    return f"GTEST_{flag.upper()}"


class Catch2Adapter(RunnerAdapter):
    """Only its XML names every test case, and never takes a section for one."""

    runner = "catch2"
    seed_option = "--rng-seed"

    def line(self, plan: RunPlan) -> str:
        replaced = ["-r", "--reporter", "-o", "--out", "-x", "--abortx"]
        arguments = self._specs(plan)
        if plan.is_shuffled:
            arguments += ["--order", "rand"]
        if plan.seeds.runner:
            arguments += [self.seed_option, plan.seeds.runner]
        replaced += [option for option in ("--order", self.seed_option) if option in arguments]
        command = self._selected(plan).without(["-a", "--abort"], replaced)

        def call(*more: str) -> str:
            return command.render([*arguments, *more], seed=plan.seeds.data)

        if plan.is_listing:
            listings = call("--list-tests", "-r", "xml"), call("--list-test-names-only")
            return f"( {listings[0]} ); echo {CATCH2_DIVIDER}; ( {listings[1]} )"
        return call() if plan.is_reproducer else call("-r", "xml")

    def _specs(self, plan: RunPlan) -> list[str]:
        if plan.only is not None:
            wanted = [test for test in plan.only if test not in plan.without]
            return selecting.arguments("catch2", wanted)
        # Catch2 2 takes a spec that only excludes as a wish for the hidden tests too.
        hidden = ["~[.]"] if plan.without else []
        return [*hidden, *(f'~"{selecting.catch2_spec(test)}"' for test in plan.without)]


class PytestAdapter(RunnerAdapter):
    """With pytest-randomly the plugin shuffles. Without it, the tests are named in a new order."""

    runner = "pytest"
    selection_changes_imports = True
    # --deselect drops every test whose name starts alike.
    can_exclude = False

    def __init__(self, command: CommandLine, *, is_direct: bool) -> None:
        super().__init__(command, is_direct=is_direct)
        self.fixes_order = not any(w.text.startswith(("-n", "--numproc")) for w in command.words)

    @property
    def shuffles_by_name(self) -> bool:
        return self.seed_option is None

    def line(self, plan: RunPlan) -> str:
        is_own_shuffle = plan.is_shuffled and self.shuffles_by_name
        if is_own_shuffle and plan.column is not None and (tests := plan.only or self.known_tests):
            order = random.Random(plan.seeds.runner).sample(list(tests), len(tests))
            plan = replace(plan, only=tuple(order))
        command = self._selected(plan)
        options = list(plan.only or ())
        if self.seed_option and plan.seeds.runner:
            command = command.without(valued=[self.seed_option])
            options.append(f"{self.seed_option}={plan.seeds.runner}")
        if plan.only and len(plan.only) > 1 and not self.fixes_order and plan.column is None:
            options.append("-n0")
        if plan.is_listing:
            options += ["--collect-only", "--verbosity=-1"]
        elif plan.is_reproducer:
            options.append("--verbosity=1")
        else:
            # A script's own -q comes after these, and lowers the verbosity again.
            options += [f"--verbosity={1 if self.is_direct else 2}", "--maxfail=0"]
            options.append("--continue-on-collection-errors")
        return self._render(command, options, plan, "PYTEST_ADDOPTS")


class CTestAdapter(RunnerAdapter):
    runner = "ctest"
    fixes_order = False
    _MOST_TESTS_TO_SPLIT = 300

    def line(self, plan: RunPlan) -> str:
        if early := self._random_half(plan):
            return self._in_calls([replace(plan, only=early), replace(plan, without=early)])
        if plan.last is not None:
            return self._with_one_last(plan, plan.last)
        command = self._selected(plan).without(
            ["-Q", "--quiet", "--stop-on-failure", "--progress"], ["--repeat"]
        )
        arguments = ["-N"] * plan.is_listing
        if plan.only is not None:
            arguments += selecting.arguments("ctest", plan.only)
        if plan.without:
            own = command.value_of("-E") or command.value_of("--exclude-regex")
            arguments += ["-E", "|".join(filter(None, [own, selecting.exact_regex(plan.without)]))]
        if plan.column is None and plan.only is not None:
            command = command.without(["--schedule-random"], ["--schedule-random-seed"])
            arguments += ["-j1"] * (len(plan.only) > 1)
        elif plan.is_shuffled:
            arguments.append("--schedule-random")
            if self.seed_option and plan.seeds.runner:
                arguments += [self.seed_option, plan.seeds.runner]
        return command.render([*arguments, "--output-on-failure"], seed=plan.seeds.data)

    def _random_half(self, plan: RunPlan) -> tuple[str, ...]:
        """Before 4.1 CTest seeds its shuffle with the second, so quick runs would all be alike."""
        tests = list(self.known_tests)
        is_needed = plan.is_shuffled and not (self.seed_option or plan.only or plan.without)
        if not is_needed or len(tests) > self._MOST_TESTS_TO_SPLIT:
            return ()
        return tuple(random.Random(plan.seeds.runner).sample(tests, len(tests) // 2))


class LitAdapter(RunnerAdapter):
    runner = "lit"
    fixes_order = False

    def line(self, plan: RunPlan) -> str:
        if plan.last is not None:
            return self._with_one_last(plan, plan.last)
        command = self._selected(plan).without(["-q", "--quiet"], ["--max-failures", "--order"])
        is_sweep = plan.column is not None or plan.only is None
        # lit's own default depends on the last run's times and failures.
        options = ["--order=random" if plan.is_shuffled and is_sweep else "--order=lexical"]
        if plan.only is not None:
            options += selecting.arguments("lit", plan.only)
            options += ["-j1"] * (len(plan.only) > 1 and not is_sweep)
        if plan.is_listing:
            options.append("--show-tests")
        else:
            options += ["-v"] if plan.is_reproducer else ["-v", "--show-pass", "--show-flakypass"]
        return self._render(command, options, plan, "LIT_OPTS")


ADAPTERS: dict[str | None, type[RunnerAdapter]] = {
    kind.runner: kind
    for kind in (
        RunnerAdapter,
        GoogleTestAdapter,
        Catch2Adapter,
        PytestAdapter,
        CTestAdapter,
        LitAdapter,
        LineFormatAdapter,
    )
}
