"""A table of bisect's options as flags. The command receives each under its API keyword."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gpusleuth.bisect.option_table import Declared, declared_in
from gpusleuth.cli.common import Handler

FILE = click.Path(dir_okay=False, path_type=Path)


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
        return {"type": click.IntRange(min=1)}
    if row.option.positive:
        return {"type": click.FloatRange(min=0, min_open=True)}
    return {"type": row.kind}
