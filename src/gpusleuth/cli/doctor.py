"""`gpusleuth doctor`."""

import click

from gpusleuth.cli.common import Common, common_options, example


@click.command("doctor", epilog=example("gpusleuth doctor"))
@common_options()
def command(common: Common) -> None:
    """List the programs found, and how to get the rest."""
    from gpusleuth.doctor import doctor
    from gpusleuth.report.doctor import describe

    result = doctor()
    common.show(result, lambda: describe(result))
