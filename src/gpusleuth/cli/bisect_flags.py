"""A table of bisect's options as flags. The command receives each under its API keyword."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gpusleuth.bisect.option_table import Declared, declared_in
from gpusleuth.cli.common import Handler

FILE = click.Path(dir_okay=False, path_type=Path)

#: The headings of `--help`. A flag that is not listed belongs to one kind of search.
_GROUPS = {
    "The range": "--good --bad --find-fix --path --first-parent",
    "Building": "--recipe --configure --build --builds --stage --in-place",
    "Testing": "--test --expect --line-format --timeout --health --metric --interactive",
    "Files that old commits lack": "--copy --pin --patch",
    "Going further down": "--dependency --hunks --artifact --kernel --when",
    "Time and certainty": "--confidence --skip-check --triage-budget --slots",
    "In parallel": "--jobs --scheduler --resource",
    "The run and its report": "--name --dry-run --emit-script --json --format --output --yes "
    "--repo --help",
}
_OWN_GROUP = "This search"


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in (_OWN_GROUP, *_GROUPS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                titles = (t for t, flags in _GROUPS.items() if {*flags.split()} & {*parameter.opts})
                rows[next(titles, _OWN_GROUP)].append(record)
        for title in filter(rows.get, rows):
            with formatter.section(title):
                formatter.write_dl(rows[title])


class GroupedGroup(GroupedCommand, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        self.format_commands(ctx, formatter)


def flags_for(table: type) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        for row in reversed(declared_in(table)):
            option = row.option
            text = option.help
            if option.default is not None:
                text += f"  [default: {option.default:g}]"
            add = click.option(
                option.flag, row.keyword, metavar=option.metavar, help=text, **_parsing(row)
            )
            handler = add(handler)
        return handler

    return decorate


def _parsing(row: Declared) -> dict[str, Any]:
    if words := row.option.words:
        return {"type": click.Choice(words), "callback": lambda _, __, word: word == words[1]}
    if row.kind is bool:
        return {"is_flag": True}
    if row.kind is tuple:
        return {"multiple": True}
    if row.kind is Path:
        return {"type": FILE}
    if row.kind is int:
        return {"type": click.IntRange(min=row.option.least)}
    if row.option.positive:
        return {"type": click.FloatRange(min=0, min_open=True)}
    return {"type": row.kind}
