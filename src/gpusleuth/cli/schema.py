"""`gpusleuth schema`."""

import click

from gpusleuth.cli.common import example
from gpusleuth.report.schema import RESULT_TYPES, result_types, schema_of


@click.command("schema", epilog=example("gpusleuth schema bisect > bisect.schema.json"))
@click.argument("name", metavar="COMMAND", type=click.Choice(list(RESULT_TYPES)))
@click.option("--json", is_flag=True, expose_value=False, help="A schema is JSON in any case.")
def command(name: str) -> None:
    """Print the JSON schema of what COMMAND prints with --json.

    `bisect reset`, `review --check` and `review --list-rules` print objects of their own, whose
    names here are bisect-reset, review-check and review-rules.
    """
    from gpusleuth.records import to_json

    click.echo(to_json(schema_of(*result_types(name))))
