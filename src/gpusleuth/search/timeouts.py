"""The time limit of a test run, where the user gave none."""

from gpusleuth.search.entries import Ran
from gpusleuth.search.points import Point
from gpusleuth.search.settings import SearchSettings

_SHORTEST_SECONDS = 10.0
_TIMES_THE_GOOD_END = {"test": 10, "metric": 100}
#: A run may only be slow, so it gets this many times the limit before it is called a hang.
LONGER_LIMIT_FACTOR = 4


class Timeouts:
    def __init__(self, settings: SearchSettings) -> None:
        self._settings = settings
        self.is_derived = settings.timeout is None and not settings.is_deterministic
        #: What the good end's time allows. None until it has run.
        self.expected: float | None = None
        #: The longest run that ended by itself after more than that.
        self._slowest = 0.0
        self._hung: set[Point] = set()

    def usual(self) -> float | None:
        if not self.is_derived:
            return self._settings.timeout
        return self.expected and max(self.expected, 2 * self._slowest)

    def longer(self, point: Point) -> float | None:
        """The usual one again, once the point has outlasted the longer."""
        usual = self.usual()
        if usual is None or not self.is_derived or point in self._hung:
            return usual
        return usual * LONGER_LIMIT_FACTOR

    def note(self, ran: Ran) -> bool:
        """Returns whether the run ended late by itself, which puts earlier time-outs in doubt."""
        if not self.is_derived:
            return False
        seconds, usual = ran.outcome.seconds, self.usual()
        if ran.outcome.timed_out:
            if usual and seconds > 2 * usual:
                self._hung.add(ran.point)
            return False
        if ran.point == self._settings.good:
            allowed = _TIMES_THE_GOOD_END[self._settings.goal] * seconds
            self.expected = max(self.expected or _SHORTEST_SECONDS, allowed)
        if usual is None or seconds <= usual:
            return False
        self._slowest = seconds
        return True
