"""`gpusleuth logs`."""

import click

from gpusleuth.cli.common import Common, common_options, example

_EXIT_STATUS = {"passing": 0, "failing": 1, "doubtful": 3}
_LOG = click.Path(allow_dash=True)


@click.command(
    "logs",
    epilog=example(
        "gpusleuth logs passed.log.gz failed.log.gz",
        "ctest --output-on-failure | gpusleuth logs -",
    ),
)
@click.argument("first", metavar="[BEFORE]", type=_LOG)
@click.argument("second", metavar="LOG", required=False, type=_LOG)
@click.option(
    "--test",
    metavar="CMD",
    help="The command that ran the tests, with {seed} where it takes the seed. It is not run, "
    "but used to write the command that reruns the failures.",
)
@click.option(
    "--seed-pattern",
    metavar="REGEX",
    help="The program's own seed line; the first group is the seed.",
)
@click.option(
    "--line-format",
    metavar="REGEX",
    help="A project's own result line, with groups called name, passed and failed, and perhaps "
    "skipped and message.",
)
@common_options()
def command(
    common: Common,
    first: str,
    second: str | None,
    test: str | None,
    seed_pattern: str | None,
    line_format: str | None,
) -> int:
    """Compare two test logs, or summarise one.

    A log is a file (plain, gz, xz or zst), an http(s) address, or - for standard input.
    """
    from gpusleuth.report.logs import describe
    from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log

    with common.listener() as listener:
        options = {"test": test, "seed_pattern": seed_pattern, "line_format": line_format}
        result = (
            summarise_log(first, listener=listener, **options)
            if second is None
            else compare_logs(first, second, listener=listener, **options)
        )
    common.show(result, lambda: describe(result))
    return _EXIT_STATUS[result.status]
