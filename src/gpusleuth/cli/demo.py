"""`gpusleuth demo`."""

import click

from gpusleuth.cli.bisect_runs import show
from gpusleuth.cli.common import Common, common_options, example


@click.command("demo", epilog=example("gpusleuth demo --output demo.html"))
@click.argument("folder", required=False, type=click.Path(file_okay=False))
@click.option(
    "--packages",
    is_flag=True,
    help="Go from two environments to a real package's first bad release. It downloads wheels.",
)
@common_options()
def command(common: Common, folder: str | None, packages: bool) -> int:
    """Bisect a small CUDA library, written for the purpose. Needs no GPU."""
    if packages:
        from gpusleuth.demo.packages import demo
    else:
        from gpusleuth.demo.commits import demo

    with common.listener() as listener:
        result = demo(folder, listener=listener)
    return show(common, result)
