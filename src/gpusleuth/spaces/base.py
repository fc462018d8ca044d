"""What the command needs of a space, beyond what the search does: to prepare, and to explain."""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpusleuth.diff.result import DiffResult
from gpusleuth.errors import InputError
from gpusleuth.execute.scheduling import Steps
from gpusleuth.search.actions import Conclusion, Probe
from gpusleuth.search.answers import Answer, Check
from gpusleuth.search.entries import Built
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.search.points import Point
from gpusleuth.search.space import SearchSpace
from gpusleuth.search.verdicts.metric import Shift
from gpusleuth.spaces.explanation import Explanation, Link
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.setup import Setup

#: In a search's folder: what gdb printed at the culprit, after a crash that showed no stack.
BACKTRACE_LOG = "logs/backtrace.log"

Notify = Callable[[str], None]


@dataclass(frozen=True)
class SearchEnd:
    """How a search ended, where it has an answer."""

    state: SearchState
    conclusion: Conclusion
    answer: Answer
    proof: Sequence[Check]
    #: The run's folder, from which the logs' paths start.
    folder: Path
    kernels: DiffResult | None = None
    shift: Shift | None = None
    #: The flags that repeat this search's options, for a command that it suggests.
    option_words: Sequence[str] = ()

    def last_build(self, point: Point) -> Built | None:
        builds = [e for e in self.state.entries if isinstance(e, Built) and e.point == point]
        return builds[-1] if builds else None

    def variant_of(self, point: Point) -> int:
        built = self.last_build(point)
        return built.variant if built else 0

    def slot_of(self, point: Point) -> Path | None:
        """Only the two builds that show the change are still there."""
        built = self.last_build(point)
        return Path(built.folder).parent if built else None


class Space(SearchSpace):
    """A kind of search. It is made anew from the stored settings whenever a run is opened."""

    #: Whether its points are checked out. If not, commands run in the settings' working folder.
    has_checkout = False
    #: Whether its points may bring device code to compare, with no `--artifact` to name it.
    may_hold_device_code = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def setup(self, point: Point) -> Setup: ...

    def setups(self, point: Point) -> Sequence[Setup]:
        """Of several ways to prepare a point, the first that gives a verdict counts."""
        return (self.setup(point),)

    def parse(self, text: str, probed: Sequence[Point]) -> Point:
        """The point that the user names in `bisect mark`."""
        for point in self.line(whole=True).points:
            if text in (point.id, self.label(point)):
                return point
        raise InputError(
            f"There is no {self.noun} {text!r} in this run.",
            f"It goes from {self.label(self.old)} to {self.label(self.new)}.",
        )

    def other_ends(self, state: SearchState, *, is_stuck: bool) -> Settings | Probe | None:
        """Before triage is over: better ends, or what to test first in order to choose them.

        `is_stuck` means that triage would give up on the present ones.
        """
        return None

    def describe_ends(self, state: SearchState) -> str | None:
        """Why they are not the ones that the user gave."""
        return None

    def explain(self, end: SearchEnd) -> Explanation:
        if end.conclusion.status != "found":
            return Explanation()
        before, after = end.answer.old[0].id, end.answer.new.id
        link = Link(self.noun, None, before, after, end.conclusion.confidence)
        return Explanation(chain=(link,))

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        """Searches that narrow the answer down, once it is found. An error here is a warning."""
        return ()

    def searches_instead(self, status: str) -> Sequence[Settings]:
        """Searches to try when this one ends with no answer. One that finds it takes its place."""
        return ()

    def search_again(self, end: SearchEnd) -> Settings | None:
        """As `searches_instead`, after an ambiguous end from which there is something to learn."""
        return None

    def next_steps(self, status: str) -> Iterable[str]:
        """Advice of this kind's own, for a run that ended without an answer."""
        return ()

    def risks(self) -> Iterable[str]:
        """What the user accepts with the plan. They say nothing of the answer."""
        return ()

    def warnings(self) -> Iterable[str]:
        """About the settings, before anything runs."""
        return ()

    def point_count(self) -> int:
        """With those on inner lines, as far as they are known."""
        return len(self.line(whole=True).points) - 1

    def rebuilt_stages(self) -> Sequence[str]:
        """The stages that some step changes."""
        return [stage.name for stage in self.settings.recipe.stages]

    def bytes_per_slot(self) -> int:
        """An estimate, for the plan of a first run."""
        return 0

    def download_bytes(self) -> int:
        """The most that its downloads may take, beside the slots."""
        return 0

    def mirror(self) -> str | None:
        """The name under which workers keep what `ship` sends."""
        return None

    def ship(self, point: Point) -> Steps:
        """Send a worker what it needs in order to prepare the point."""
        yield from ()

    def in_use(self, notify: Notify) -> contextlib.AbstractContextManager[object]:
        """Held while probes run."""
        return contextlib.nullcontext()

    def files_outside_run(self) -> Iterable[Path]:
        """What it keeps in the home folder. It must be able to make these again."""
        return ()

    def recover(self, notify: Notify) -> None:
        """Undo what a killed run left in the user's folders."""
