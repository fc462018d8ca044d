"""`gpusleuth bisect list`, and what the searches of other things than commits share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from gpusleuth.bisect.option_table import SearchOptions
from gpusleuth.cli import bisect_runs
from gpusleuth.cli.bisect_flags import GroupedCommand, flags_for
from gpusleuth.cli.bisect_runs import show
from gpusleuth.cli.common import Common, Handler, common_options, example
from gpusleuth.events import Listener, Question

if TYPE_CHECKING:
    from gpusleuth.spaces.settings import Settings


def search_options(table: type) -> Callable[[Handler], Handler]:
    """The table's flags, `name`, `dry_run` and the common options."""

    def decorate(handler: Handler) -> Handler:
        handler = common_options()(handler)
        dry_run = click.option("--dry-run", is_flag=True, help="Show the plan, and run nothing.")
        name = click.option("--name", help="Name the run.  [default: the date and time]")
        return flags_for(table)(name(dry_run(handler)))

    return decorate


def start(
    common: Common,
    settings_for: Callable[[Listener], "Settings"],
    name: str | None,
    dry_run: bool,
    once_accepted: Callable[[Listener], "Settings"] | None = None,
) -> int:
    """Show the plan, and run it unless the user declines."""
    from gpusleuth.bisect import runs
    from gpusleuth.report.bisect import describe

    with common.listener() as listener:
        settings = settings_for(listener)
        result = runs.plan(settings)
        if not dry_run:
            listener.draw(describe(result))
            if listener.ask(Question("Start?", ("run", "quit"), "run")) != "quit":
                settings = once_accepted(listener) if once_accepted else settings
                result = bisect_runs.start(settings, name, listener)
    return show(common, result)


@click.command(
    "list",
    cls=GroupedCommand,
    epilog=example("gpusleuth bisect list toolchains.txt --test 'sh check.sh {item}/bin/clang'"),
)
@click.argument("file", type=click.Path(path_type=Path))
@search_options(SearchOptions)
def list_command(common: Common, file: Path, name: str | None, dry_run: bool, **flags: Any) -> int:
    """Find the first bad line of FILE, which becomes {item} in the commands."""
    from gpusleuth.bisect.other_kinds import list_settings

    options = cast(SearchOptions, flags)
    return start(common, lambda _: list_settings(file, common.repo, options), name, dry_run)


COMMANDS = (list_command,)
