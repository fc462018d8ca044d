"""`gpusleuth bisect resume`, `status`, `report`, `mark`, `stop` and `reset`."""

from typing import TYPE_CHECKING

import click

from gpusleuth.cli import bisect_script
from gpusleuth.cli.common import Common, common_options, example

if TYPE_CHECKING:
    from gpusleuth.bisect.result import BisectResult
    from gpusleuth.search.verdicts.judge import Verdict

_COULD_NOT_TELL = 3
_SHARED_OPTIONS = ("as_json", "format_", "output", "yes", "repo")

_run_argument = click.argument("run", required=False)


def show(common: Common, result: "BisectResult") -> int:
    from gpusleuth.report.bisect import describe

    common.show(result, lambda: describe(result))
    return 0 if result.status in ("found", "planned") else _COULD_NOT_TELL


def hand_down_options(context: click.Context) -> None:
    """Let `bisect --repo DIR status` mean `bisect status --repo DIR`."""
    given = {name: value for name, value in context.params.items() if value}
    for option in context.command.params:
        if option.name in given and option.name not in _SHARED_OPTIONS:
            raise click.UsageError(f"{option.opts[0]} starts a new run, so it takes no command.")
    context.default_map = {str(context.invoked_subcommand): given}


@click.command(epilog=example("gpusleuth bisect resume --script"))
@_run_argument
@click.option("--interactive/--script", default=None, help="Change the mode from here on.")
@common_options()
def resume(common: Common, run: str | None, interactive: bool | None) -> int:
    """Go on with a run, by default the latest."""
    from gpusleuth.bisect import runs

    with common.listener() as listener:
        listener.allow_questions()
        result = runs.resume(run, repo=common.repo, interactive=interactive, listener=listener)
    return show(common, result)


@click.command(epilog=example("gpusleuth bisect status --json"))
@_run_argument
@common_options()
def status(common: Common, run: str | None) -> int:
    """Show how far a run has come."""
    from gpusleuth.bisect import runs

    return show(common, runs.report(run, repo=common.repo))


@click.command(epilog=example("gpusleuth bisect report --format html --output bisect.html"))
@_run_argument
@click.option("--model", metavar="NAME", help="Send this model the diff and the failure to read.")
@common_options()
def report(common: Common, run: str | None, model: str | None) -> int:
    """Write a run's report again."""
    from gpusleuth.bisect import runs

    return show(common, runs.report(run, repo=common.repo, model=model))


@click.command(epilog=example("gpusleuth bisect mark skip 1a2b3c4"))
@click.argument("verdict", type=click.Choice(["good", "bad", "skip"]))
@click.argument("revision", metavar="[REV]", required=False)
@click.option("--run", help="The run.  [default: the latest]")
@common_options()
def mark(common: Common, verdict: "Verdict", revision: str | None, run: str | None) -> None:
    """Overrule the verdict on a commit, by default the last probed."""
    from gpusleuth.bisect import runs

    show(common, runs.mark(verdict, revision, run=run, repo=common.repo))


@click.command(epilog=example("gpusleuth bisect stop"))
@_run_argument
@common_options()
def stop(common: Common, run: str | None) -> None:
    """Interrupt a run that is going on elsewhere; it can be resumed."""
    from gpusleuth.bisect import runs

    show(common, runs.stop(run, repo=common.repo))


@click.command(epilog=example("gpusleuth bisect reset"))
@_run_argument
@common_options()
def reset(common: Common, run: str | None) -> None:
    """Delete a run's record, logs and builds."""
    from gpusleuth.bisect import runs
    from gpusleuth.report.document import Document

    with common.listener() as listener:
        removed = runs.reset(run, repo=common.repo, listener=listener)
    title = f"Removed the run {removed.run}, with its logs and builds"
    common.show(removed, lambda: Document(title, "good", []))


COMMANDS = (resume, status, report, mark, stop, reset, *bisect_script.COMMANDS)
