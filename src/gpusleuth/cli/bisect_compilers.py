"""`gpusleuth bisect objects` and `gpusleuth bisect passes`."""

from pathlib import Path
from typing import Any, cast

import click

from gpusleuth.bisect.option_table import SearchOptions
from gpusleuth.cli.bisect_flags import GroupedCommand
from gpusleuth.cli.bisect_kinds import search_options, start
from gpusleuth.cli.common import Common, example


@click.command(
    "objects",
    cls=GroupedCommand,
    epilog=example("gpusleuth bisect objects old new --test '{build}/check'"),
)
@click.argument("good_build", type=click.Path(path_type=Path))
@click.argument("bad_build", type=click.Path(path_type=Path))
@search_options(SearchOptions)
def objects_command(
    common: Common, good_build: Path, bad_build: Path, name: str | None, dry_run: bool, **flags: Any
) -> int:
    """Find the object file that carries a failure, then the flag and the compiler pass.

    GOOD_BUILD and BAD_BUILD are two build folders of one project. {build} becomes a mix of them.
    """
    from gpusleuth.bisect.compiler_searches import objects_settings

    options = cast(SearchOptions, flags)
    return start(
        common,
        lambda _: objects_settings(good_build, bad_build, common.repo, options),
        name,
        dry_run,
    )


@click.command(
    "passes",
    cls=GroupedCommand,
    epilog=example(
        "gpusleuth bisect passes --build 'clang -O2 {flags} x.c -o {build}/x' --test '{build}/x'"
    ),
)
@search_options(SearchOptions)
def passes_command(common: Common, name: str | None, dry_run: bool, **flags: Any) -> int:
    """Find the compiler pass at which a failure begins. {flags} in --build limits the passes."""
    from gpusleuth.bisect.compiler_searches import passes_settings

    options = cast(SearchOptions, flags)
    return start(
        common, lambda _: passes_settings(common.repo, options, dry_run=dry_run), name, dry_run
    )


COMMANDS = (objects_command, passes_command)
