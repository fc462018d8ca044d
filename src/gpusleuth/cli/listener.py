"""Progress and questions on stderr: live on a terminal, plain lines anywhere else."""

import sys
import time
from typing import TYPE_CHECKING, Self

import click

from gpusleuth.cli.drawing import draw
from gpusleuth.events import Listener, Progress, Question
from gpusleuth.report.document import Document, printable
from gpusleuth.units import duration

if TYPE_CHECKING:
    from rich.status import Status

_PLAIN_LINE_INTERVAL_SECONDS = 10.0


class TerminalListener(Listener):
    def __init__(self, *, may_ask: bool) -> None:
        self._is_live = sys.stderr.isatty()
        if may_ask:
            self.allow_questions()
        self.is_watched = self.can_ask
        self._status: Status | None = None
        self._last_plain_line = -_PLAIN_LINE_INTERVAL_SECONDS
        self._announced: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def allow_questions(self) -> None:
        """`--yes` accepts a plan; it does not answer for the steps of an interactive run."""
        self.can_ask = self._is_live and sys.stdin.isatty()

    def draw(self, document: Document) -> None:
        self.clear()
        draw(document, sys.stderr)
        click.echo(err=True)

    def progress(self, progress: Progress) -> None:
        line = printable(progress.activity)
        if progress.done is not None and progress.total:
            line = f"[{progress.done}/{progress.total}] {line}"
        if progress.seconds_left is not None:
            line += f" (about {duration(progress.seconds_left)} left)"
        if self._is_live:
            self._show_live(line)
            return
        is_due = time.monotonic() - self._last_plain_line >= _PLAIN_LINE_INTERVAL_SECONDS
        if progress.activity not in self._announced if progress.done is None else is_due:
            self._last_plain_line = time.monotonic()
            self._announced.add(progress.activity)
            click.echo(line, err=True)

    def note(self, text: str) -> None:
        if self._status:
            self._status.console.print(printable(text), markup=False, emoji=False, soft_wrap=True)
        else:
            click.echo(printable(text), err=True)

    def warn(self, text: str) -> None:
        self.note(f"warning: {text}")

    def ask(self, question: Question) -> str | None:
        if not self.can_ask:
            return None
        self.clear()
        kind = click.Choice(question.choices, case_sensitive=False) if question.choices else None
        prompt = printable(question.prompt)
        return str(click.prompt(prompt, type=kind, default=question.default, err=True))

    def clear(self) -> None:
        if self._status:
            self._status.stop()
            self._status = None

    def _show_live(self, line: str) -> None:
        from rich.console import Console
        from rich.text import Text

        if self._status is None:
            self._status = Console(stderr=True, highlight=False).status(Text(line))
            self._status.start()
        self._status.update(Text(line))
