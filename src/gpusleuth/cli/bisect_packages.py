"""`gpusleuth bisect versions` and `gpusleuth bisect envs`."""

from typing import Any, cast

import click

from gpusleuth.bisect.package_options import EnvOptions, VersionOptions
from gpusleuth.cli.bisect_flags import GroupedCommand
from gpusleuth.cli.bisect_kinds import search_options, start
from gpusleuth.cli.common import Common, example


@click.command(
    "versions",
    cls=GroupedCommand,
    epilog=example(
        "gpusleuth bisect versions numpy --good 1.26.4 --bad 2.0.0 --test 'python check.py'"
    ),
)
@click.argument("package")
@click.option("--good", required=True, metavar="VERSION", help="A release that passes.")
@click.option("--bad", required=True, metavar="VERSION", help="A release that fails.")
@search_options(VersionOptions)
def versions_command(
    common: Common, package: str, good: str, bad: str, name: str | None, dry_run: bool, **flags: Any
) -> int:
    """Find the first bad release of a Python or conda PACKAGE."""
    from gpusleuth.bisect.package_searches import versions_settings

    options = cast(VersionOptions, flags)
    return start(
        common,
        lambda listener: versions_settings(package, good, bad, common.repo, options, listener),
        name,
        dry_run,
    )


@click.command(
    "envs",
    cls=GroupedCommand,
    epilog=example("gpusleuth bisect envs good.txt bad.txt --test 'python check.py'"),
)
@click.argument("good")
@click.argument("bad")
@search_options(EnvOptions)
def envs_command(
    common: Common, good: str, bad: str, name: str | None, dry_run: bool, **flags: Any
) -> int:
    """Find the packages and variables to blame between two environments.

    GOOD and BAD are each a pip freeze, requirements or lock file, an environment's folder, a conda
    export, a CI log that shows its installs, or the output of env.
    """
    from gpusleuth.bisect.package_searches import EnvsSearch

    search = EnvsSearch(good, bad, common.repo, cast(EnvOptions, flags))
    return start(common, search.to_plan, name, dry_run, once_accepted=search.to_run)


COMMANDS = (envs_command, versions_command)
