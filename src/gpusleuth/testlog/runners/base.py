"""What the readers of all runners share: counting results, and a test that never ends."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import ClassVar

from gpusleuth.testlog.model import FAILING, TestOutcome, TestResult
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally

MESSAGE_LINES = 12
_LAST_WORDS_LINES = 4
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
        self._ending: tuple[Ending, Line] | None = None
        self._awaits_summary = False
        self._named: dict[str, TestOutcome] = {}

    def read(self, line: Line) -> None:
        raise NotImplementedError

    def recognise(self) -> None:
        self.tally.runners[self.name] = None

    def begin_run(self, line: Line) -> None:
        # The runner starts afresh, so the process that ran the open test is gone.
        self.notice("exited", line)
        self.end_run(line)
        self.recognise()
        self._awaits_summary = True

    def start(self, test: str, line: Line) -> None:
        if self.running is not None:
            self.abandon(line)
        self.running, self._started_at, self._ending = test, line, None

    def record(self, test: str, outcome: TestOutcome, message: str = "") -> None:
        if test == self.running:
            self.running = None
        self._named[test] = "failed" if outcome in FAILING else outcome
        self.tally.record(test, outcome, self.name, message)

    def record_passes(self, tests: list[str]) -> None:
        self.recognise()
        self._named.update(dict.fromkeys(tests, "passed"))
        for test in tests:
            self.tally.add(TestResult(test, "passed", self.name, "", None, self.tally.seeds))

    def summarise(self, counts: Mapping[TestOutcome, int]) -> None:
        """The runner's closing counts: what exceeds the results named so far had no name."""
        self.recognise()
        self.tally.unnamed += Counter(counts) - Counter(self._named.values())
        self._named = {}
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
        output = (earlier.text for earlier in where.preceding(50, since=self._started_at))
        words = list(itertools.islice(filter(_is_test_output, output), _LAST_WORDS_LINES))[::-1]
        if ending == "crashed":
            reason = [below.text for below in where.following(1) if "what():" in below.text]
            words += [where.text, *reason]
        outcome = _OUTCOME_OF_ENDING.get(ending, "unfinished")
        self.record(self.running, outcome, message_of(words))

    def end_run(self, line: Line) -> None:
        self.abandon(line)
        self.tally.stops_early |= self._awaits_summary
        self._named = {}
        self._awaits_summary = self.is_quoting = False


def message_of(lines: Iterable[str]) -> str:
    return "\n".join(itertools.islice(filter(None, map(str.strip, lines)), MESSAGE_LINES))


def _is_test_output(text: str) -> bool:
    return bool(text) and not text.lstrip().startswith(("autopkgtest [", "[ RUN ", "[Pipeline]"))
