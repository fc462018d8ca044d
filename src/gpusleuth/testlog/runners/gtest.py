"""GoogleTest's console output."""

import itertools
import re
from collections import Counter

from gpusleuth.testlog.model import Seed, TestOutcome
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import MESSAGE_LINES, RunnerReader, message_of

START_AND_PASS = ("[ RUN ", " OK ]")

# Mail and web pages squeeze the spaces in a tag, and unfinished output may stand before it.
_EVENT = re.compile(
    r"\[ +(?P<tag>RUN|OK|FAILED|SKIPPED) +\] +(?P<name>[^ ,.]++\.[^ ,]++)(?P<rest>$|,| \()"
)
_PIECE = re.compile(r"([\w/.]+)(, ?(?:where.*)?| \(\d+.*)?")
_COUNT = re.compile(r"\[ +(PASSED|FAILED|SKIPPED) +\] (\d{1,12}) tests?[.,]")
_BANNER = re.compile(r"\[=+\] (Running )?(\d{1,12}) tests? from \d+ test (?:suite|case)")
_SUITE_FAILURE = re.compile(r"\[ +FAILED +\] (\S+): SetUpTestSuite or TearDownTestSuite")
_SUITE = re.compile(r"\[-{10}\] (?:(\d{1,12}) tests? from ([^\s,]+)(.* total\))?|Global test)")
_REASON = re.compile(r"(?:: Failure|: Skipped)$")
_FAILED_TESTS = re.compile(r"(\d{1,12}) FAILED TESTS?")
_SHUFFLE = re.compile(r"orders with a seed of (\d+)")
_TAG = re.compile(r"\[(?: +[A-Z]+ +|-{10}|={10})\]")
_HELP = "tests written using Google Test"
_OUTCOMES: dict[str, TestOutcome] = {
    "OK": "passed",
    "PASSED": "passed",
    "FAILED": "failed",
    "SKIPPED": "skipped",
}
_MAIL_WIDTHS = range(70, 81)


class GoogleTestReader(RunnerReader):
    name = "gtest"
    cues = (
        *START_AND_PASS,
        " FAILED ]",
        " FAILED  ]",
        " SKIPPED ]",
        " PASSED ]",
        " PASSED  ]",
        "[==========]",
        "[----------]",
        " FAILED TEST",
        ": Failure",
        ": Skipped",
        "orders with a seed",
        _HELP,
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._reason: Line | None = None
        self._in_summary = False
        #: The suite under way, for as long as none of its tests is named.
        self._terse_suite: tuple[str, Line] | None = None
        #: What the closing lines count, and how many of those have a name.
        self._counted: Counter[TestOutcome] = Counter()
        self._listed: dict[str, TestOutcome] = {}
        self._ran = self._in_ended_suites = 0

    def read(self, line: Line) -> None:
        if event := _EVENT.search(line.text):
            self._on_event(event, line)
        elif _REASON.search(line.text):
            if self._reason is None or self._reason.text.endswith("Skipped"):
                self._reason = line
        elif count := _COUNT.search(line.text):
            self._on_count(_OUTCOMES[count[1]], int(count[2]))
        elif banner := _BANNER.search(line.text):
            self._on_banner(line, int(banner[2]), is_start=bool(banner[1]))
        elif suite := _SUITE.search(line.text):
            self._on_suite(suite, line)
        elif suite := _SUITE_FAILURE.search(line.text):
            self._on_suite_failure(suite[1])
        elif listed := _FAILED_TESTS.fullmatch(line.text.strip()):
            self._on_count("failed", int(listed[1]))
        elif shuffle := _SHUFFLE.search(line.text):
            self.end_run(line)
            self.tally.use_seed(Seed(shuffle[1], "--gtest_random_seed"))
        elif _HELP in line.text:
            self.recognise()
        elif event := line.search(_EVENT):
            self._on_event(event, line)

    def read_passes(self, names: list[bytes], line: Line) -> None:
        self.abandon(line)
        self._begin_test()
        self.record_passes([name.decode(errors="replace") for name in names])

    def notice(self, ending: Ending, line: Line) -> None:
        # A program that names only its failures shows no more than the suite in which it died.
        if self.running is None and self._terse_suite and ending in ("crashed", "timed-out"):
            self.start(f"{self._terse_suite[0]}.*", self._terse_suite[1])
        super().notice(ending, line)

    def end_run(self, line: Line) -> None:
        self._close_books()
        self._note_stray_failure()
        if self.is_busy:
            self.summarise({"passed": self._in_ended_suites - len(self._listed)})
            self.expect_summary()
        self._terse_suite, self._listed, self._in_ended_suites = None, {}, 0
        super().end_run(line)

    def _begin_test(self) -> None:
        if self._in_summary:
            self._close_books()
        if self._reason:
            self._note_stray_failure()
        self._terse_suite = None

    def _on_event(self, event: re.Match[str], line: Line) -> None:
        tag, name, rest = event.groups()
        if not rest and line.width in _MAIL_WIDTHS:
            name += _rest_of_name(line)
        if tag == "RUN":
            self._begin_test()
            self.start(name, line)
            return
        if self._in_summary and tag != "OK":
            self.tally.record(name, _OUTCOMES[tag], self.name)
        else:
            reason, self._reason = self._reason, None
            self._close_books()
            self._leave_terse_suite()
            if name != self.running:
                self.abandon(line)
            self.record(name, _OUTCOMES[tag], _message(reason) if reason and tag != "OK" else "")
        if tag != "OK":
            self._listed[name] = _OUTCOMES[tag]

    def _on_banner(self, line: Line, tests: int, *, is_start: bool) -> None:
        if is_start:
            self.begin_run(line)
        else:
            self._close_books()
            self._leave_terse_suite()
            self.abandon(line)
            self.expect_summary()
            self._note_stray_failure()
            self._ran, self._terse_suite = tests, None
            if not tests:
                self.summarise({})

    def _on_suite(self, suite: re.Match[str], line: Line) -> None:
        self._leave_terse_suite()
        if self.running is None:
            self._note_stray_failure()
        self._terse_suite = (suite[2], line) if suite[2] and not suite[3] else None
        self._in_ended_suites += int(suite[1]) if suite[3] else 0

    def _leave_terse_suite(self) -> None:
        """The program goes on, so what looked like its death was not."""
        if self.running and self.running.endswith(".*"):
            self.running = None

    def _on_suite_failure(self, suite: str) -> None:
        message = "\n".join(["SetUpTestSuite or TearDownTestSuite failed", *self.tally.strays[-1:]])
        del self.tally.strays[-1:]
        self.tally.record(f"{suite}.*", "failed", self.name, message)
        self._listed[f"{suite}.*"] = "crashed"

    def _on_count(self, outcome: TestOutcome, count: int) -> None:
        if outcome == "passed":
            # Without the total before it, this may be the last line of a run that failed.
            self.tally.stops_early |= not self._ran and count > self.named_count("passed")
            self.summarise({"passed": count})
        self.recognise()
        self._counted[outcome] = count
        self._in_summary = True

    def _close_books(self) -> None:
        """Failed and skipped tests are listed after their counts, if at all."""
        if not self._in_summary:
            return
        counted, listed = self._counted, Counter(self._listed.values())
        if counted.get("failed") == 0 and not self.tally.strays and not listed["crashed"]:
            self.tally.note_stray("GoogleTest says that the run failed, though no test did.")
        if "passed" in counted and counted.total() < self._ran and "failed" not in counted:
            # Under --gtest_brief the failures are not counted. Otherwise the list was cut off.
            unlisted = self._ran - counted.total() - listed["failed"]
            self.tally.stops_early |= unlisted > 0
        del counted["passed"]
        self.tally.unnamed += counted - listed
        self._counted, self._listed, self._in_summary = Counter(), {}, False
        self._ran = self._in_ended_suites = 0

    def _note_stray_failure(self) -> None:
        """One outside every test: in a global environment, or in a suite's set-up."""
        reason, self._reason = self._reason, None
        if reason and reason.text.endswith("Failure") and self.running is None and self.is_busy:
            self.tally.note_stray(_message(reason))


def _message(reason: Line) -> str:
    lines = (line.text for line in reason.following(4 * MESSAGE_LINES))
    body = itertools.takewhile(lambda t: not _TAG.search(t) and not _REASON.search(t), lines)
    return message_of([reason.text, *body])


def _rest_of_name(line: Line) -> str:
    """Mail may break a long name. Only among time-stamped lines can its pieces be told."""
    rest = ""
    for below in line.following(4):
        piece = _PIECE.fullmatch(below.text.strip())
        if not line.is_stamped or below.is_stamped or not piece:
            break
        rest += piece[1]
        if piece[2] or below.width < line.width:
            break
    return rest
