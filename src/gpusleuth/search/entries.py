"""The entries of a run's record. Everything else about a run is derived by replaying them."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field

from gpusleuth.records import Record
from gpusleuth.search.answers import Proved
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts.judge import Criterion, Verdict
from gpusleuth.testlog.input_files import InputFiles
from gpusleuth.testlog.outcome import Note, Outcome

#: `seed`: repeats one seed, to see whether to pin it. `sweep`: tries other seeds than the pinned.
#: `health`: runs the user's --health. `control`: runs the test at the good end, to the same end.
#: `compare`: tests a point that the space wants to know about, once the answer is proved.
#: `trial`: tries the good end outside the user's checkout, in a run with --in-place.
Purpose = Literal[
    "triage",
    "seed",
    "search",
    "confirm",
    "sweep",
    "revert",
    "health",
    "control",
    "trial",
    "compare",
]


class _Entry(Record, frozen=True, tag=True, omit_defaults=True):
    """The tag, by default the class name, is stored as the entry's type and must never change."""


class Built(_Entry, frozen=True):
    point: Point = field(name="revision")
    purpose: Purpose
    worker: str
    slot: str
    clean: bool
    seconds: float
    failure: Outcome | None = None
    folder: str = ""
    log: str = ""
    fresh: bool = False
    #: The slot that a fresh build had deleted, to make room for its own.
    replaces: str | None = None
    notes: tuple[Note, ...] = ()
    #: Which of the ways to prepare the point this was, where its space has several.
    variant: int = 0


class Ran(_Entry, frozen=True):
    point: Point = field(name="revision")
    purpose: Purpose
    worker: str
    clean: bool
    outcome: Outcome
    seed: int | None = None
    log: str = ""
    inputs: InputFiles | None = None


class Fingerprinted(_Entry, frozen=True):
    """A digest of all that the test looks at, in this point's build."""

    point: Point
    digest: str


class TriageDone(_Entry, frozen=True, tag="Learned"):
    """Triage is over."""

    criterion: Criterion


class RestartedClean(_Entry, frozen=True, tag="Restarted"):
    """Nothing so far counts. All points are searched, with fresh builds, one at a time."""

    reason: str


class SeedDropped(_Entry, frozen=True, tag="Unpinned"):
    """The pinned seed misled; every run draws its own from here on."""

    reason: str


class ProofBegan(_Entry, frozen=True):
    """The search has an answer: the first of these points, against the others."""

    points: tuple[Point, ...]


class SharingSeen(_Entry, frozen=True):
    """One build changed what another's test showed, so only the latest is tested from here on."""


class SearchedOn(_Entry, frozen=True):
    """The culprit does not explain the new end. It is kept reverted, or was fixed by `start`."""

    start: Point
    culprit: Proved
    is_reverted: bool


class Marked(_Entry, frozen=True):
    """The user's verdict, which overrules any run."""

    point: Point = field(name="revision")
    verdict: Verdict


class Reviewed(_Entry, frozen=True):
    """The user saw this point's step and let its verdict stand."""

    point: Point = field(name="revision")


class ModeSet(_Entry, frozen=True):
    interactive: bool


class Interrupted(_Entry, frozen=True):
    """Time passed or a worker was lost: runs that awaited a health check cannot get one now."""

    worker: str | None = None


#: What the search itself decides to note.
Decision = TriageDone | RestartedClean | SeedDropped | ProofBegan | SharingSeen | SearchedOn
Entry = Built | Ran | Fingerprinted | Decision | Marked | Reviewed | ModeSet | Interrupted


def notes_of(entry: Entry) -> tuple[Note, ...]:
    if isinstance(entry, Ran):
        return entry.outcome.notes
    return entry.notes if isinstance(entry, Built) else ()


def has_shared_files(entries: Iterable[Entry]) -> bool:
    return any(note.topic == "shared-file" for entry in entries for note in notes_of(entry))
