"""What the readers of all runners share: counting results, and a test that never ends."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import ClassVar

from gpusleuth.testlog import causes
from gpusleuth.testlog.model import FAILING, TestOutcome, TestResult
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally

MESSAGE_LINES = 12
#: How far from a crash its cause and its stack are looked for.
CRASH_LINES = 150
#: What Catch2 and doctest print when they first have something to say, which may be at a crash.
_BANNER = re.compile(
    r"~{70}|.* host application\.$|Run with -\? for|\[doctest\] |Randomness seeded to|Filters: "
)
#: What a test printed cannot reach further up than one of these.
RUNNERS_OWN = re.compile(
    r"\d+\.\d+ s: |<\w+ .*>$|</|\.{70}|.*Test +#\d+: |Test timeout computed"
    r"|.*%\]$|collect(?:ed|ing) |\S+\.py(?:::| [.FEsx]*$)|={5} "
)
_OUTCOME_OF_ENDING: dict[Ending | None, TestOutcome] = {
    "crashed": "crashed",
    "exited": "crashed",
    "timed-out": "timed-out",
}


class RunnerReader:
    """Is given each line that holds one of its `cues`, from one stream of output."""

    name: ClassVar[str]
    cues: ClassVar[tuple[str, ...]]

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        #: While the runner repeats a test's output, another runner's lines in it are not results.
        self.is_quoting = False
        self.running: str | None = None
        self._started_at: Line | None = None
        self._said = ""
        self._skips_itself = False
        self._skips_among_passes = 0
        self._ending: tuple[Ending, Line] | None = None
        self._awaits_summary = False
        self._named: dict[str, TestOutcome] = {}

    @property
    def is_busy(self) -> bool:
        """Whether a run is under way, whose summary will account for what is printed now."""
        return self._awaits_summary

    def named_count(self, outcome: TestOutcome) -> int:
        """Of the run under way."""
        return sum(known == outcome for known in self._named.values())

    def read(self, line: Line) -> None:
        raise NotImplementedError

    def recognise(self) -> None:
        self.tally.runners[self.name] = None

    def begin_run(self, line: Line) -> None:
        # The runner starts afresh, so the process that ran the open test is gone.
        self.notice("exited", line)
        self.end_run(line)
        self.expect_summary()

    def expect_summary(self) -> None:
        self.recognise()
        self._awaits_summary = True

    def start(self, test: str, line: Line, said: str = "") -> None:
        """`said` is what the test printed on that same line."""
        if self.running is not None:
            self.abandon(line)
        self.running, self._started_at, self._ending = test, line, None
        self._said, self._awaits_summary = said, True

    def record(self, test: str, outcome: TestOutcome, message: str = "") -> None:
        if test == self.running:
            if self._skips_itself and outcome == "passed":
                outcome = "skipped"
                self._skips_among_passes += 1
            self.running, self._skips_itself = None, False
        self._awaits_summary = True
        self._named[test] = "failed" if outcome in FAILING else outcome
        self.tally.record(test, outcome, self.name, message)

    def notice_skip(self) -> None:
        """The test says that it skips, and its runner will count it as passed."""
        self._skips_itself = self.running is not None

    def record_passes(self, tests: list[str]) -> None:
        self.expect_summary()
        self._named.update(dict.fromkeys(tests, "passed"))
        for test in tests:
            self.tally.add(TestResult(test, "passed", self.name, "", None, self.tally.seeds))

    def summarise(self, counts: Mapping[TestOutcome, int]) -> None:
        """The runner's closing counts: what exceeds the results named so far had no name."""
        self.recognise()
        counted = Counter(counts)
        counted["passed"] -= self._skips_among_passes
        counted["skipped"] += self._skips_among_passes
        self.tally.unnamed += counted - Counter(self._named.values())
        self._named, self._skips_among_passes = {}, 0
        self._awaits_summary = self.is_quoting = False

    def notice(self, ending: Ending, line: Line) -> None:
        """A test may print such a line and go on, so it counts only if no result follows."""
        if self.running is None:
            return
        if self._ending is None or (self._ending[0] in ("exited", "cancelled") and ending != "cut"):
            is_weaker = self._ending is not None and ending == "exited"
            self._ending = self._ending if is_weaker else (ending, line)
        if ending == "cut":
            self.abandon(line)

    def abandon(self, line: Line) -> None:
        """No result will come for the running test."""
        if self.running is None:
            return
        ending, where = self._ending or (None, line)
        above = [earlier.text for earlier in where.preceding(CRASH_LINES, since=self._started_at)]
        output = [self._said, *filter(_is_test_output, reversed(above))]
        if ending == "crashed":
            below = (later.text for later in where.following(CRASH_LINES))
            last = self._said if where.is_at(self._started_at) else where.text
            words = causes.gist([*output, last][last == self._said :], below)
        else:
            words = causes.gist(output)
        outcome = _OUTCOME_OF_ENDING.get(ending, "unfinished")
        self.record(self.running, outcome, message_of(words))

    def end_run(self, line: Line) -> None:
        self.abandon(line)
        self.tally.stops_early |= self._awaits_summary
        self._named, self._skips_among_passes = {}, 0
        self._awaits_summary = self.is_quoting = False


def last_words(report: Line) -> list[str]:
    """What a process printed just before its runner caught a fatal signal and began a report."""
    above = [line.text.strip() for line in report.preceding(CRASH_LINES)]
    banner = [at for at, text in enumerate(above[:8]) if _BANNER.match(text)]
    if banner and not any(text and not _BANNER.match(text) for text in above[: banner[-1]]):
        above = list(itertools.dropwhile(lambda text: not text, above[banner[-1] + 1 :]))
    words = itertools.takewhile(
        lambda text: text and not RUNNERS_OWN.match(text) and not _BANNER.match(text), above
    )
    return causes.gist(reversed(list(words)))


def message_of(lines: Iterable[str]) -> str:
    return "\n".join(itertools.islice(filter(None, map(str.strip, lines)), MESSAGE_LINES))


def _is_test_output(text: str) -> bool:
    return bool(text) and not text.lstrip().startswith(("autopkgtest [", "[ RUN ", "[Pipeline]"))
