"""The entries of a run's record. Everything else about a run is derived by replaying them."""

from typing import Literal

from gpusleuth.bisect.judge import Criterion, Verdict
from gpusleuth.execute.outcome import Outcome
from gpusleuth.records import Record
from gpusleuth.workspace.worktree import Revision

#: `seed`: repeats one seed, to see whether to pin it. `sweep`: tries other seeds than the pinned.
Purpose = Literal["triage", "seed", "search", "confirm", "sweep", "health"]


class _Entry(Record, frozen=True, tag=True, omit_defaults=True):
    """The class name is stored as the entry's type, so it must never change."""


class Built(_Entry, frozen=True):
    revision: Revision
    purpose: Purpose
    worker: str
    slot: str
    clean: bool
    seconds: float
    failure: Outcome | None = None
    folder: str = ""
    log: str = ""


class Ran(_Entry, frozen=True):
    revision: Revision
    purpose: Purpose
    worker: str
    clean: bool
    outcome: Outcome
    seed: int | None = None
    log: str = ""


class Learned(_Entry, frozen=True):
    """Triage is over."""

    criterion: Criterion


class Restarted(_Entry, frozen=True):
    """From here on, only clean builds count, and every commit is a suspect."""

    reason: str


class Unpinned(_Entry, frozen=True):
    """The pinned seed misled; every run draws its own from here on."""

    reason: str


class Marked(_Entry, frozen=True):
    """The user's verdict, which overrules any run."""

    revision: Revision
    verdict: Verdict


class Reviewed(_Entry, frozen=True):
    """The user saw this commit's step and let its verdict stand."""

    revision: Revision


class ModeSet(_Entry, frozen=True):
    interactive: bool


class Interrupted(_Entry, frozen=True):
    """Time passed or a worker was lost: runs that awaited a health check cannot get one now."""

    worker: str | None = None


Entry = Built | Ran | Learned | Restarted | Unpinned | Marked | Reviewed | ModeSet | Interrupted
