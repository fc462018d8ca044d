"""`gpusleuth tests`."""

from pathlib import Path

import click

from gpusleuth.cli.common import Common, common_options, example


@click.command("tests", epilog=example("gpusleuth tests memcpy --build-dir ../build-release"))
@click.argument("keyword")
@click.option(
    "--build-dir",
    "build_dirs",
    multiple=True,
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    help="A CMake build folder. Repeatable.  [default: those in the checkout]",
)
@common_options()
def command(common: Common, keyword: str, build_dirs: tuple[Path, ...]) -> int:
    """Find the tests that mention KEYWORD, with the command for each."""
    from gpusleuth.report.tests import describe
    from gpusleuth.testlog.finding.search import find_tests

    with common.listener() as listener:
        result = find_tests(keyword, repo=common.repo, build_dirs=build_dirs, listener=listener)
    common.show(result, lambda: describe(result))
    return 0
