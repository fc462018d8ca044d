"""`gpusleuth stale`."""

import gc
from pathlib import Path

import click

from gpusleuth.cli.common import Common, common_options, example


@click.command(
    "stale",
    epilog=example(
        "gpusleuth stale build",
        "gpusleuth stale build --audit --fix",
        "gpusleuth stale build --log bot.log --changed HEAD",
    ),
)
@click.argument("build_dir", type=click.Path(path_type=Path))
@click.option("--audit", is_flag=True, help="Rerun doubtful steps, then put all back.")
@click.option("--fix", is_flag=True, help="Rebuild what is stale or suspect.")
@click.option("--why", metavar="OUTPUT", help="Show this output's inputs, and which are newer.")
@click.option(
    "--log",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A bot's build log, to be held against this folder's graph.",
)
@click.option("--changed", metavar="REV", help="The commit, or range A..B, that the bot built.")
@common_options()
def command(
    common: Common,
    build_dir: Path,
    audit: bool,
    fix: bool,
    why: str | None,
    log: Path | None,
    changed: str | None,
) -> int:
    """Find what an incremental Ninja or Make build has left out of date."""
    from gpusleuth.report.stale import describe
    from gpusleuth.stale.check import stale

    # A large graph is millions of objects with no garbage, which the collector would go over often.
    gc.disable()
    with common.listener() as listener:
        result = stale(
            build_dir,
            audit=audit,
            fix=fix,
            why=why,
            log=log,
            changed=changed,
            repo=common.repo,
            listener=listener,
        )
    common.show(result, lambda: describe(result))
    return result.exit_status
