"""Choose other ends while the older one does not pass: step back, or follow a release branch.

The choice is made anew from the record each time, so a resumed run makes the same one.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from gpusleuth.git import Repository
from gpusleuth.search.actions import Probe
from gpusleuth.search.entries import Built, Entry, Ran
from gpusleuth.search.points import Point
from gpusleuth.search.verdicts import signature
from gpusleuth.spaces.settings import Asked, Settings
from gpusleuth.testlog.outcome import Outcome
from gpusleuth.units import count, short_id

_FIRST_DISTANCE = 8
_MOST_TRIED = 12
#: Past this many commits that give no verdict, older ones are not likely to give one.
_MOST_UNTESTABLE = 2
_FAILURES_TO_MOVE_ON = 2

_Showing = Literal["untried", "passes", "fails", "no verdict"]


class Ancestors:
    """The first parents of `start`, by their distance from it."""

    def __init__(self, repository: Repository, start: str) -> None:
        self._repository = repository
        self._start = start

    def at(self, distance: int) -> str:
        return self._repository.resolve(f"{self._start}~{distance}")

    def distances(self) -> Iterator[int]:
        """To where the 1st, 2nd, 4th ... last tag branched off. Then each is twice the last."""
        distance, oldest = 0, self._count(self._start) - 1
        for to_tag in self._distances_to_tags():
            if distance < to_tag <= oldest:
                yield (distance := to_tag)
        while distance < oldest:
            yield (distance := min(max(2 * distance, _FIRST_DISTANCE), oldest))

    def _distances_to_tags(self) -> Iterator[int]:
        listing = ("for-each-ref", "--sort=-creatordate", "--format=%(refname)", "refs/tags")
        tags = self._repository.text(*listing, "--no-contains", self._start).split()
        for power in range(len(tags).bit_length()):
            if base := self._repository.merge_base(tags[2**power - 1], self._start):
                yield self._count(f"{base}..{self._start}")

    def _count(self, commits: str) -> int:
        return int(self._repository.text("rev-list", "--count", "--first-parent", commits, "--"))


class MovingEnds:
    def __init__(
        self, repository: Repository, settings: Settings, asked: Asked, entries: Sequence[Entry]
    ) -> None:
        self._repository = repository
        self._settings = settings
        self._asked = asked
        self._seen = [entry for entry in entries if isinstance(entry, Built | Ran)]

    def choose(self, *, is_stuck: bool) -> Settings | Probe | None:
        """None leaves the ends as they are. `is_stuck`: triage would give up on them."""
        settings, asked = self._settings, self._asked
        failures = self._failures(settings.good)
        has_failed = len(failures) >= _FAILURES_TO_MOVE_ON and not self._passes(settings.good)
        # The user's word on a commit deserves all the runs that triage gives a flaky test.
        if not is_stuck and (settings.good == asked.good or not has_failed):
            return None
        if asked.good is None:
            return self._step_back(asked.bad)
        start = self._start
        if self._passes(start):
            return self._ends(start, asked.bad)
        failures = self._failures(start)
        if not failures and (start == asked.good or settings.find_fix):
            return None
        if start == asked.good and failures[-1].casts_doubt_on_machine:
            return None
        has_choice = start != asked.good or self._repository.commit(start).parents
        if not has_choice:
            return None
        if failures and not any(seen.clean for seen in self._at(start)):
            return Probe(Point(start), "triage", clean=True)
        if not self._at(asked.bad):
            return Probe(Point(asked.bad), "triage", _FAILURES_TO_MOVE_ON)
        if not self._failures(asked.bad):
            return self._ends(start, asked.bad)
        is_fixed = self._showing(asked.good) in ("untried", "passes")
        if self._showing(start) == "fails" and is_fixed:
            return self._ends(start, asked.good, find_fix=True)
        return self._step_back(start)

    def describe(self) -> str | None:
        """How the ends that are searched came from those that were asked for."""
        settings, asked = self._settings, self._asked
        old, bad = short_id(settings.old), short_id(asked.bad)
        if asked.good is None:
            return f"No --good was given, so the search goes back from {bad} to {old}."
        good, start = short_id(asked.good), short_id(self._start)
        if settings.old != self._start:
            return f"{start} does not pass, so the search goes back to {old}."
        others = {seen.point.id for seen in self._seen} - {self._start, asked.good, asked.bad}
        if others and self._failures(self._start) and not self._has_passed_anywhere():
            return f"{count(len(others), 'other commit')} did not pass either."
        if self._start == asked.good:
            return None
        parting = f"{good} and {bad} are on different branches, which part at {start}."
        if settings.find_fix and self._failures(self._start) and self._failures(asked.bad):
            return (
                f"{parting} That commit already fails as {bad} does, so nothing on the way to "
                f"{bad} brought the failure in. The search is for the fix on the way to {good}."
            )
        return f"{parting} The search starts there."

    @cached_property
    def _start(self) -> str:
        good, bad = self._asked.good, self._asked.bad
        return (good and self._repository.merge_base(good, bad)) or bad

    def _step_back(self, start: str) -> Settings | Probe | None:
        bad, ancestors = self._asked.bad, Ancestors(self._repository, start)
        further, failing = ancestors.distances(), 0
        untestable: list[int] = []
        first = None
        for _ in range(_MOST_TRIED):
            distance = next(further, None) if len(untestable) < _MOST_UNTESTABLE else None
            if distance is None and untestable:
                distance = (failing + min(untestable)) // 2
                further = iter(())
            if distance is None or distance == failing:
                break
            commit = ancestors.at(distance)
            first = first or commit
            if self._failures(commit) and not self._passes(commit) and not self._at(bad):
                return Probe(Point(bad), "triage", _FAILURES_TO_MOVE_ON)
            match self._showing(commit):
                case "untried" | "passes":
                    return self._ends(commit, bad)
                case "fails":
                    failing = distance
                    untestable = [other for other in untestable if other > failing]
                case "no verdict":
                    untestable.append(distance)
        if self._asked.good is not None:
            return self._ends(start, bad)
        return self._ends(ancestors.at(failing) if failing else first or start, bad)

    def _ends(self, old: str, new: str, *, find_fix: bool = False) -> Settings | None:
        moved = replace(self._settings, old=old, new=new, find_fix=find_fix)
        return None if moved == self._settings else moved

    def _showing(self, commit: str) -> _Showing:
        if not any(isinstance(seen, Ran) or seen.failure for seen in self._at(commit)):
            return "untried"
        if self._passes(commit):
            return "passes"
        return "fails" if any(map(self._is_sought, self._failures(commit))) else "no verdict"

    def _is_sought(self, failure: Outcome) -> bool:
        if self._settings.recipe.test.expect:
            return failure.expected
        at_bad = self._failures(self._asked.bad)
        if not at_bad:
            return True
        if self._settings.goal == "test":
            return signature.learn(at_bad, ())[0].matches(failure)
        return signature.of_build(at_bad[0]).matches(failure)

    def _at(self, commit: str) -> list[Built | Ran]:
        return [seen for seen in self._seen if seen.point == Point(commit)]

    def _outcomes(self, commit: str) -> list[Outcome]:
        return [seen.outcome for seen in self._at(commit) if isinstance(seen, Ran)]

    def _has_passed_anywhere(self) -> bool:
        return any(isinstance(seen, Ran) and seen.outcome.succeeded for seen in self._seen)

    def _passes(self, commit: str) -> bool:
        return any(outcome.succeeded for outcome in self._outcomes(commit))

    def _failures(self, commit: str) -> list[Outcome]:
        return [outcome for outcome in self._outcomes(commit) if outcome.failed]
