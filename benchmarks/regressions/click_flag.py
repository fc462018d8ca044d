"""A flag that is not given stays false."""

import click


@click.command()
@click.option("--fast", "mode", flag_value="fast", default=False)
def show(mode):
    assert not mode, f"the default became {mode!r}"


show([])
