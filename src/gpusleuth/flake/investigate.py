"""`gpusleuth flake`: put each test in a class, by experiment."""

import random
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.execute.scheduling import Gpu, OutOfTime, gpus_for, open_pool
from gpusleuth.flake import known
from gpusleuth.flake.adapters import ADAPTERS, LineFormatAdapter
from gpusleuth.flake.executor import Executor
from gpusleuth.flake.experiments import Seeds
from gpusleuth.flake.history import History
from gpusleuth.flake.results import FlakeReport
from gpusleuth.flake.study import Study
from gpusleuth.flake.suite import Suite
from gpusleuth.flake.verdicts import report_of
from gpusleuth.testlog.explaining.explain import read_results
from gpusleuth.testlog.runners.checkers import compile_line_format
from gpusleuth.units import count

#: A test that fails one time in ten passes this many runs about twice in 10,000 times.
DEFAULT_RUNS = 80
#: From a known failure, the sweep only measures the rate.
DEFAULT_RUNS_FROM_FAILURE = 30


def classify_tests(
    test: str,
    *,
    runs: int | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    seed: int | str | None = None,
    only: Sequence[str] = (),
    from_log: str | Path | None = None,
    seed_pattern: str | None = None,
    line_format: str | None = None,
    runner: str | None = None,
    sweep_seed: int | None = None,
    scheduler: str | None = None,
    resource: str | None = None,
    folder: str | Path | None = None,
    listener: Listener = SILENT,
) -> FlakeReport:
    """Run the shell line `test` in `folder` under many seeds and orders, and class each test.

    `{seed}` in it stands for a seed. `runs` is the length of the sweep. `timeout` limits one run
    and `budget` all of them, in seconds. `from_log`, or `seed` with `only`, starts from a known
    failure. `sweep_seed` fixes which seeds are drawn. `line_format` describes a program's own
    result lines, as in `summarise_log`. After Ctrl+C the report holds what is known so far, and
    its `stopped_by` says so. If no test runs, `InputError` is raised.
    """
    started = time.monotonic()
    _check(runs, jobs, timeout, budget, seed, runner)
    rng, where = random.Random(sweep_seed), Path(folder or ".").absolute()
    # Drawn even where the first seed is given, so that the later ones stay the same.
    drawn = Seeds.draw(rng)
    given_seed = None if seed is None else str(seed)
    log = read_results(from_log, seed_pattern, listener, line_format) if from_log else None
    if line_format:
        compile_line_format(line_format)
        runner = runner or LineFormatAdapter.runner
    suite = Suite(test, where, runner, known.runner_hint(log, only))
    if log:
        failures = known.from_log(suite, log, only, given_seed, drawn)
    else:
        failures = known.from_seed(suite, given_seed, only) if given_seed else {}
    first = next((failing_run.plan.seeds for failing_run in failures.values()), None)
    gpus = _gpus(jobs, suite) if scheduler is None else []
    stopped_by: Literal["budget", "interrupt"] | None = None
    with open_pool(jobs=len(gpus) or jobs, scheduler=scheduler, resource=resource) as pool:
        deadline = budget and started + budget
        study = Study(
            Executor(
                suite, History(), pool, where, gpus, timeout, deadline, seed_pattern, line_format
            ),
            rng,
            listener,
            sweep_runs=runs or (DEFAULT_RUNS_FROM_FAILURE if failures else DEFAULT_RUNS),
            seeds=first or _first_seeds(suite, given_seed, drawn),
            only=list(dict.fromkeys(only or failures)),
            known=failures,
        )
        try:
            study.run()
        except OutOfTime:
            stopped_by = "budget"
        except KeyboardInterrupt:
            stopped_by = "interrupt"
    return report_of(study, time.monotonic() - started, stopped_by)


def _check(
    runs: int | None,
    jobs: int | None,
    timeout: float | None,
    budget: float | None,
    seed: int | str | None,
    runner: str | None,
) -> None:
    for option, value in {"runs": runs, "jobs": jobs, "timeout": timeout, "budget": budget}.items():
        if value is not None and not 0 < value < 1e9:
            raise InputError(f"--{option} {value:g} is out of range.", "Give a number above zero.")
    if seed is not None and not re.fullmatch(r"-?(?:0[xX])?[0-9a-fA-F]{1,100}", str(seed)):
        raise InputError(f"--seed {seed!r} is not a number.", "Give it as the log prints it.")
    if runner not in ADAPTERS:
        names = ", ".join(filter(None, ADAPTERS))
        raise InputError(f"There is no runner {runner!r}.", f"Choose from {names}.")


def _first_seeds(suite: Suite, given: str | None, drawn: Seeds) -> Seeds:
    seeds = Seeds(given, known.as_runner_seed(given)) if given else drawn
    return Seeds(seeds.data, suite.pinned_seed() or seeds.runner)


def _gpus(jobs: int | None, suite: Suite) -> list[Gpu]:
    gpus = gpus_for(jobs)
    if jobs and 0 < len(gpus) < jobs:
        suite.warn(f"Ran {count(len(gpus), 'job')} at a time, not {jobs}: one for each listed GPU.")
    return gpus
