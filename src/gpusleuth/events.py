"""How library code tells its caller what is going on, and asks it questions."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """The current activity. It replaces the one before it."""

    activity: str
    done: int | None = None
    total: int | None = None
    seconds_left: float | None = None


@dataclass(frozen=True)
class Question:
    """With `choices` the answer is one of them; without, it is free text."""

    prompt: str
    choices: Sequence[str] = ()
    default: str | None = None


class Listener:
    """Ignores every event and has nobody to ask. Override what you want to hear."""

    #: Whether `ask` reaches a person.
    can_ask = False
    #: Whether that person may be asked things that they did not ask to be.
    is_watched = False

    def progress(self, progress: Progress) -> None:
        """The activity changed."""

    def note(self, text: str) -> None:
        """Something worth keeping on the screen."""

    def warn(self, text: str) -> None:
        """Something that may affect the result."""

    def ask(self, question: Question) -> str | None:
        """Return the answer, or None when there is nobody to ask."""
        return None


SILENT = Listener()
