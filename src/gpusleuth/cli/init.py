"""`gpusleuth init`."""

from pathlib import Path
from typing import Any

import click

from gpusleuth.cli.common import Common, common_options, example


@click.command(
    "init", epilog=example("gpusleuth init build/runtime build/tests --target unit_tests")
)
@click.argument("build_dirs", metavar="BUILD_DIR...", nargs=-1, required=True, type=click.Path())
@click.option("--target", "targets", multiple=True, metavar="NAME", help="Build only this target.")
@click.option("--test", metavar="CMD", help="The test command to write into the recipe.")
@click.option("--sparse", is_flag=True, help="Check out only the folders that the stages read.")
@click.option(
    "--recipe", type=click.Path(path_type=Path), help="Write here, not to gpusleuth.toml."
)
@click.option("--force", is_flag=True, help="Replace an existing recipe.")
@common_options()
def command(common: Common, build_dirs: tuple[str, ...], **options: Any) -> None:
    """Write gpusleuth.toml from your CMake build folders."""
    from gpusleuth.report.init import describe
    from gpusleuth.workspace.init import init

    with common.listener() as listener:
        result = init(build_dirs, repo=common.repo, listener=listener, **options)
    common.show(result, lambda: describe(result))
