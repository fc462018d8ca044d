"""The options that every command takes, and how a result is shown."""

import functools
import io
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpusleuth.cli.drawing import draw

if TYPE_CHECKING:
    from gpusleuth.cli.listener import TerminalListener
    from gpusleuth.report.document import Document

FORMATS = ("terminal", "markdown", "html", "json")
_FORMAT_BY_SUFFIX = {".md": "markdown", ".html": "html", ".json": "json", ".sarif": "sarif"}

Handler = Callable[..., int | None]


@dataclass(frozen=True)
class Common:
    as_json: bool
    format: str
    output: Path | None
    yes: bool
    repo: Path | None

    def listener(self) -> "TerminalListener":
        """Use it in a `with` block, so that its progress line is cleared."""
        from gpusleuth.cli.listener import TerminalListener

        return TerminalListener(may_ask=not self.yes)

    def show(
        self,
        result: object,
        describe: Callable[[], "Document"],
        own_formats: Mapping[str, Callable[[], str]] | None = None,
        briefly: Callable[[], "Document"] | None = None,
    ) -> None:
        """Print the result, and write `--output`.

        `own_formats` adds or replaces renderers, and `briefly` is what a terminal shows.
        """

        if self.output:
            result = _make_room(self.output, result)

        def render(name: str) -> str:
            if own_formats and name in own_formats:
                return own_formats[name]()
            return _render(name, result, describe)

        shown = "json" if self.as_json else "terminal" if self.output else self.format
        if shown == "terminal":
            draw((briefly or describe)(), sys.stdout)
        else:
            click.echo(render(shown).rstrip("\n"))
        if self.output:
            from gpusleuth import safekeeping

            safekeeping.write_prepared(self.output, render(self.format).encode())
            click.echo(f"Wrote {self.output}", err=True)


def common_options(*extra_formats: str) -> Callable[[Handler], Handler]:
    """Add the shared options to a command, which receives them as its first argument."""
    formats = (*FORMATS, *extra_formats)

    def decorate(handler: Handler) -> Handler:
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
        @click.option("--format", "format_", type=click.Choice(formats), help="Report format.")
        @click.option(
            "--output",
            type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
            help="Write the report to this file.",
        )
        @click.option("--yes", "-y", is_flag=True, help="Accept the plan; ask nothing.")
        @click.option(
            "--repo",
            type=click.Path(file_okay=False, exists=True, path_type=Path),
            help="The repository.  [default: the one around the current folder]",
        )
        @functools.wraps(handler)
        def with_common(
            as_json: bool,
            format_: str | None,
            output: Path | None,
            yes: bool,
            repo: Path | None,
            **own: Any,
        ) -> int | None:
            if as_json and format_ not in (None, "json") and output is None:
                raise click.UsageError("--json takes stdout, so --format needs --output FILE.")
            # Checked now: the work before the report is written may take hours.
            if output and not output.parent.is_dir():
                raise click.UsageError(f"The folder of --output {output} does not exist.")
            implied = _FORMAT_BY_SUFFIX.get(output.suffix) if output else None
            fallback = "json" if as_json else "terminal"
            chosen = format_ or (implied if implied in formats else None) or fallback
            return handler(Common(as_json, chosen, output, yes, repo), **own)

        return with_common

    return decorate


def example(*lines: str) -> str:
    """An epilog for `--help` that click will not rewrap."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


def _make_room(output: Path, result: Any) -> object:
    """Keep the file that `--output` replaces, and add where to the result's warnings."""
    from msgspec.structs import replace

    from gpusleuth.report.document import printable
    from gpusleuth.safekeeping import Keeper

    keeper = Keeper(output.parent)
    keeper.prepare_to_write(output)
    for notice in keeper.notices("--output replaces"):
        click.echo(f"warning: {printable(notice)}", err=True)
        if hasattr(result, "warnings"):
            result = replace(result, warnings=(*result.warnings, notice))
    return result


def _render(name: str, result: object, describe: Callable[[], "Document"]) -> str:
    if name == "json":
        from gpusleuth.records import to_json

        return to_json(result) + "\n"
    if name == "markdown":
        from gpusleuth.report import markdown

        return markdown.render(describe())
    if name == "html":
        from gpusleuth.report.html import page

        return page.render(describe(), result)
    plain = io.StringIO()
    draw(describe(), plain)
    return plain.getvalue()
