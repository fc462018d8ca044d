"""`gpusleuth flake`."""

import re
from typing import Any

import click

from gpusleuth.cli.common import Common, common_options, example

_EXIT_STATUS = {"stable": 0, "flaky": 1, "broken": 1, "undetermined": 3}
_INTERRUPTED = 130
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = (
    r"(\d+(?:\.\d*)?|\.\d+) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|$) *"
)


def _seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise click.BadParameter(f"{text!r} is not a duration. Write it like 90s, 10m or 1h30m.")
    parts = re.findall(_DURATION_PART, text)
    return sum(float(number) * _SECONDS_IN[unit[:1]] for number, unit in parts)


@click.command(
    "flake",
    epilog=example(
        "gpusleuth flake --test './fft_test --seed {seed}' --jobs 4",
        "gpusleuth flake --test './fft_test --seed {seed}' --from-log failed.log.gz --budget 20m",
    ),
)
@click.option("--test", metavar="CMD", required=True, help="The tests; {seed} stands for a seed.")
@click.option("--runs", type=int, help="Runs in the sweep.  [default: 80; 30 from a known failure]")
@click.option("--jobs", "-j", type=int, help="Runs at a time; at most one for each listed GPU.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Time limit of one run.")
@click.option("--budget", metavar="DURATION", callback=_seconds, help="Time limit of all the work.")
@click.option("--seed", metavar="N", help="The first seed; with --only, the one known to fail.")
@click.option("--only", metavar="TEST", multiple=True, help="Judge only this test. Repeatable.")
@click.option(
    "--from-log",
    metavar="LOG",
    type=click.Path(allow_dash=True),
    help="Start from the failures and the seed in this log.",
)
@click.option("--seed-pattern", metavar="REGEX", help="The program's own seed line, as in `logs`.")
@click.option("--line-format", metavar="REGEX", help="The program's own result line, as in `logs`.")
@click.option(
    "--runner",
    type=click.Choice(["gtest", "catch2", "ctest", "lit", "pytest"]),
    help="The runner that a script in CMD starts.  [default: detected]",
)
@click.option("--sweep-seed", type=int, metavar="N", help="Draw the same seeds every time.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--resource", metavar="TAG", help="Use only workers with this resource, such as GPU.")
@common_options()
def command(common: Common, **options: Any) -> int:
    """Class each test as stable, broken, seed-dependent, order-dependent or nondeterministic."""
    from gpusleuth.flake.investigate import classify_tests
    from gpusleuth.report.flake import describe

    with common.listener() as listener:
        result = classify_tests(**options, folder=common.repo, listener=listener)
    common.show(result, lambda: describe(result))
    return _INTERRUPTED if result.stopped_by == "interrupt" else _EXIT_STATUS[result.status]
