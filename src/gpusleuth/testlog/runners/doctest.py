"""The console output of doctest, the C++ framework."""

import itertools
import re

from gpusleuth.testlog.model import TestOutcome
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import MESSAGE_LINES, RunnerReader, last_words, message_of

_PROBLEM = re.compile(
    r"[:)] (?:FATAL )?ERROR: |^Test case exceeded time limit|Marking it as failed"
)
_TOTALS = re.compile(r"test cases: +\d+ \| +(\d{1,12}) passed \| +(\d{1,12}) failed \| *(\d{0,12})")
_EXPECTED = ("Failed as expected", "Allowed to fail", "Failed exactly")


class DoctestReader(RunnerReader):
    """A test case has a heading only if it has something to say."""

    name = "doctest"
    cues = (
        "[doctest] ",
        "TEST CASE:  ",
        "  Scenario: ",
        " ERROR: ",
        "exceeded time limit",
        "Marking it as failed",
        *_EXPECTED,
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._case: tuple[str, Line] | None = None
        self._results: dict[str, tuple[TestOutcome, str]] = {}

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if text.startswith("[doctest] doctest version"):
            self.begin_run(line)
        elif text.startswith("[doctest] ") and (totals := _TOTALS.search(text)):
            passed, failed, skipped = (int(number or 0) for number in totals.groups())
            expected = sum(outcome == "skipped" for outcome, _ in self._results.values())
            self._flush(is_whole=True)
            self.summarise(
                {"passed": passed - expected, "failed": failed, "skipped": skipped + expected}
            )
        elif text.startswith(("TEST CASE:  ", "Scenario: ")):
            self._on_heading(line, text.removeprefix("TEST CASE:  "))
        elif self._case is None:
            return
        elif text.startswith(_EXPECTED):
            self._results[self._case[0]] = ("skipped", "")
        elif _PROBLEM.search(text) and self._results[self._case[0]][0] == "passed":
            self._on_problem(line, *self._case)

    def end_run(self, line: Line) -> None:
        self._flush(is_whole=False)
        super().end_run(line)

    def _on_heading(self, line: Line, test: str) -> None:
        rule = next((above for above in line.preceding(4) if above.text.endswith("=" * 79)), None)
        if rule:
            self._case = (test, rule)
            self._results.setdefault(test, ("passed", ""))

    def _on_problem(self, line: Line, test: str, heading: Line) -> None:
        below = (following.text for following in line.following(MESSAGE_LINES))
        lines = [line.text, *itertools.takewhile(bool, below)]
        outcome: TestOutcome = "failed"
        if "test case CRASHED" in line.text:
            outcome = "timed-out" if "SIGTERM" in line.text else "crashed"
            lines = (last_words(line) or last_words(heading)) + lines
        self._results[test] = (outcome, message_of(lines))

    def _flush(self, *, is_whole: bool) -> None:
        for test, (outcome, message) in self._results.items():
            is_open = not is_whole and outcome == "passed" and self._case and test == self._case[0]
            self.record(test, "unfinished" if is_open else outcome, message)
        self._case, self._results = None, {}
