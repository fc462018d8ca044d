"""`gpusleuth demo`."""

import click

from gpusleuth.cli.bisect_runs import show
from gpusleuth.cli.common import Common, common_options, example


@click.command("demo", epilog=example("gpusleuth demo --output demo.html"))
@click.argument("folder", required=False, type=click.Path(file_okay=False))
@common_options()
def command(common: Common, folder: str | None) -> int:
    """Bisect a small CUDA library, written for the purpose. Needs no GPU."""
    from gpusleuth.demo.run import demo

    with common.listener() as listener:
        result = demo(folder, listener=listener)
    return show(common, result)
