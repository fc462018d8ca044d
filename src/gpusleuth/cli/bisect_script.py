"""The subcommands that the script of `--emit-script` calls. Scripts outlive releases: only add."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpusleuth.cli.common import example

if TYPE_CHECKING:
    from gpusleuth.bisect.git_script.step import ScriptStep

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _step(settings: Path) -> "ScriptStep":
    from gpusleuth.bisect.git_script.step import ScriptStep
    from gpusleuth.cli.listener import TerminalListener

    listener = click.get_current_context().with_resource(TerminalListener(may_ask=False))
    return ScriptStep(settings, listener)


@click.command(hidden=True, epilog=example("gpusleuth bisect judge settings.json test.log 1 2.5"))
@click.argument("settings", type=_FILE)
@click.argument("log", type=_FILE)
@click.argument("status", type=int)
@click.argument("seconds", type=float)
def judge(settings: Path, log: Path, status: int, seconds: float) -> None:
    """Print good, bad or skip for one run, with the reason on stderr."""
    from gpusleuth.report.document import printable

    judgement = _step(settings).judge(log, status, seconds)
    click.echo(f"gpusleuth: {judgement.verdict}: {printable(judgement.reason)}", err=True)
    click.echo(judgement.verdict)


@click.command(hidden=True, epilog=example("gpusleuth bisect seed settings.json"))
@click.argument("settings", type=_FILE)
def seed(settings: Path) -> None:
    """Print the seed to test with."""
    click.echo(_step(settings).seed())


@click.command(hidden=True, epilog=example("gpusleuth bisect pin settings.json --undo"))
@click.argument("settings", type=_FILE)
@click.option("--undo", is_flag=True, help="Return the paths to this commit's versions.")
def pin(settings: Path, undo: bool) -> None:
    """Give the pinned paths the bad end's versions, keeping any uncommitted work."""
    _step(settings).pin(undo=undo)


@click.command(hidden=True, epilog=example("gpusleuth bisect refresh settings.json"))
@click.argument("settings", type=_FILE)
def refresh(settings: Path) -> None:
    """Invalidate the outputs that the last step leaves stale, keeping copies."""
    _step(settings).refresh()


COMMANDS = (judge, seed, pin, refresh)
