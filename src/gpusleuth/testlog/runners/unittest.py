"""The output of Python's unittest."""

import itertools
import re

from gpusleuth.testlog import causes
from gpusleuth.testlog.model import TestOutcome
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import RunnerReader, message_of

_OUTCOMES: dict[str, TestOutcome] = {
    "ok": "passed",
    "FAIL": "failed",
    "ERROR": "failed",
    "unexpected success": "failed",
    "skipped": "skipped",
    "expected failure": "skipped",
}
_RULE = "-" * 70
_TEST = r"(\w+) \((\w+(?:\.[\w<>]+)*)\)"
_STARTED = re.compile(rf"{_TEST}(?: [(\[].*[)\]])? \.\.\.(?: (.*))?$")
_RESULT = re.compile(rf"(?:^|\.\.\. )({'|'.join(_OUTCOMES)})(?: ['\"].*| \([\d.]+s\))?$")
_HEADLINE = re.compile(rf"(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: {_TEST}")
_RAN = re.compile(r"Ran (\d{1,12}) tests? in [\d.]+s$")
_VERDICT = re.compile(r"(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$")
_DETAIL_LINES = 600
_OUTPUT_LINES = 200


class UnittestReader(RunnerReader):
    """A failure waits for its traceback, which comes after all tests have run."""

    name = "unittest"
    cues = (" ... ", " ...\n", "FAIL: ", "ERROR: ", "FAIL [", "ERROR [", "SUCCESS: ", "Ran ")

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._failures: dict[str, str] = {}
        self._headlines = 0

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if (headline := _HEADLINE.match(text)) and _above(line).startswith("=" * 70):
            self.running = None
            self._headlines += 1
            self.expect_summary()
            test = _name(*headline.groups())
            self._failures[test] = self._failures.get(test) or _message_below(line)
        elif ran := _RAN.match(text):
            self._on_totals(line, int(ran[1]))
        elif " ..." in text:
            self._on_progress(line, text)

    def end_run(self, line: Line) -> None:
        self._flush()
        super().end_run(line)

    def _on_progress(self, line: Line, text: str) -> None:
        # A test's docstring stands on a line of its own, below its name.
        started = _STARTED.match(text) or _STARTED.match(f"{_above(line)} ... ")
        if not started or not re.match("test|runTest|setUp|tearDown", started[1]):
            return
        test = _name(started[1], started[2])
        if test != self.running:
            self.start(test, line, said=started[3] or "")
        # What a test prints stands between its name and its result.
        below = (following.text.strip() for following in line.following(_OUTPUT_LINES))
        own = itertools.takewhile(lambda later: not re.match(_TEST, later), below)
        result = next(filter(None, map(_RESULT.search, itertools.chain([text], own))), None)
        if result and _OUTCOMES[result[1]] == "failed":
            self._failures.setdefault(test, "")
            self.record(test, "unfinished")
        elif result:
            self.record(test, _OUTCOMES[result[1]])

    def _on_totals(self, line: Line, ran: int) -> None:
        verdict = next(filter(None, (_VERDICT.match(b.text.strip()) for b in line.following(3))), 0)
        if not isinstance(verdict, re.Match):
            return
        counts = {k: int(n) for k, n in re.findall(r"(\w[\w ]*)=(\d{1,12})", verdict[1] or "")}
        skipped = counts.pop("skipped", 0) + counts.pop("expected failures", 0)
        # Each failed subtest is counted, and a failed set-up is not among the tests that ran.
        unnamed = max(0, sum(counts.values()) - max(self._headlines, len(self._failures)))
        failed = unnamed + sum(not test.endswith("*") for test in self._failures)
        self.running = None
        self._flush()
        self.summarise({"passed": max(0, ran - skipped - failed), "skipped": skipped})
        self.tally.unnamed["failed"] += unnamed

    def _flush(self) -> None:
        for test, message in self._failures.items():
            self.record(test, "failed", message)
        self._failures, self._headlines = {}, 0


def _name(method: str, place: str) -> str:
    """As `python -m unittest` takes it. Before Python 3.11, the place lacks the method."""
    if method.startswith(("setUp", "tearDown")):
        return f"{place}.*"
    if "_FailedTest" in place:
        return f"{place.partition('_FailedTest.')[2] or method}.*"
    return place if place.endswith(f".{method}") else f"{place}.{method}"


def _above(line: Line) -> str:
    return next((above.text.strip() for above in line.preceding(1)), "")


def _message_below(headline: Line) -> str:
    below = (line.text for line in headline.following(_DETAIL_LINES))
    body = itertools.islice(itertools.dropwhile(lambda text: _RULE not in text, below), 1, None)
    traceback = itertools.takewhile(lambda text: text.strip() not in (_RULE, "=" * 70), body)
    return message_of(causes.exception_in(list(traceback)))
