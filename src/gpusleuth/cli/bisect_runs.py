"""`gpusleuth bisect resume`, `status`, `report`, `mark`, `stop` and `reset`."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpusleuth.cli import bisect_script
from gpusleuth.cli.common import Common, common_options, example
from gpusleuth.events import Question

if TYPE_CHECKING:
    from gpusleuth.bisect.result import BisectResult
    from gpusleuth.bisect.store import Store
    from gpusleuth.cli.listener import TerminalListener
    from gpusleuth.report.document import Document
    from gpusleuth.search.verdicts.judge import Verdict
    from gpusleuth.spaces.settings import Settings

_COULD_NOT_TELL = 3
_SHARED_OPTIONS = ("as_json", "format_", "output", "yes", "repo")

_run_argument = click.argument("run", required=False)


def show(common: Common, result: "BisectResult") -> int:
    from gpusleuth.report.bisect import describe

    common.show(result, lambda: describe(result), briefly=lambda: _briefly(result))
    return 0 if result.status in ("found", "planned") else _COULD_NOT_TELL


def _briefly(result: "BisectResult") -> "Document":
    """The rest goes into a page in the run's folder."""
    from gpusleuth import storage
    from gpusleuth.report import bisect, bisect_brief
    from gpusleuth.report.html import page

    whole = bisect.describe(result)
    if result.folder is None:
        return whole
    file = Path(result.folder, "report.html")
    try:
        storage.write_whole(file, page.render(whole, result).encode())
    except OSError:
        # A full disk must not hide the answer.
        return whole
    return bisect_brief.describe(result, whole, file)


def start(settings: "Settings", name: str | None, listener: "TerminalListener") -> "BisectResult":
    from gpusleuth.bisect import runs
    from gpusleuth.bisect.store import Store

    store = Store.create(settings, name)
    return _interruptible(lambda: runs.carry_out(store, listener), store, listener)


class _Terminated(KeyboardInterrupt):
    """By SIGTERM, whose sender is not at the keyboard."""


def _terminate(*_: object) -> None:
    raise _Terminated


def _interruptible(
    work: Callable[[], "BisectResult"], store: "Store", listener: "TerminalListener"
) -> "BisectResult":
    """On a terminal, Ctrl+C offers to go on by hand, or to delete the run."""
    from gpusleuth.bisect import runs

    listener.allow_questions()
    signal.signal(signal.SIGTERM, _terminate)
    name, repo = store.name, store.settings.repository
    try:
        return work()
    except KeyboardInterrupt as interrupt:
        if isinstance(interrupt, _Terminated) or not listener.is_watched or store.was_stopped():
            raise
        choices = ("keep", "interactive", "reset")
        prompt = "Keep the run for `bisect resume`, go on interactively, or reset it?"
        answer = listener.ask(Question(prompt, choices, "keep"))
        if answer == "reset":
            runs.reset(name, repo=repo, listener=listener)
            listener.note(f"Removed the run {name}, with its logs and builds.")
        if answer != "interactive":
            raise
    return _interruptible(
        lambda: runs.resume(name, repo=repo, interactive=True, listener=listener), store, listener
    )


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
@click.option("--expect", metavar="REGEX", help="Judge the stored logs again by this pattern.")
@click.option("--hunks", is_flag=True, help="Go on to search the culprit's hunks.")
@common_options()
def resume(
    common: Common, run: str | None, interactive: bool | None, expect: str | None, hunks: bool
) -> int:
    """Go on with a run, by default the latest."""
    from gpusleuth.bisect import runs
    from gpusleuth.bisect.store import Store, owner_of

    store = Store.open(owner_of(common.repo), run)

    def work() -> "BisectResult":
        return runs.resume(
            store.name,
            repo=common.repo,
            interactive=interactive,
            expect=expect,
            hunks=hunks,
            listener=listener,
        )

    with common.listener() as listener:
        result = _interruptible(work, store, listener)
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
