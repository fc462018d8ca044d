"""GoogleTest's console output."""

import itertools
import re

from gpusleuth.testlog.model import Seed, TestOutcome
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
_REASON = re.compile(r"(?:: Failure|: Skipped)$")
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
        ": Failure",
        ": Skipped",
        "orders with a seed",
        _HELP,
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._reason: Line | None = None
        self._in_summary = False

    def read(self, line: Line) -> None:
        if event := _EVENT.search(line.text):
            self._on_event(event, line)
        elif _REASON.search(line.text):
            self._reason = self._reason or line
        elif count := _COUNT.search(line.text):
            self._on_count(_OUTCOMES[count[1]], int(count[2]))
        elif banner := _BANNER.search(line.text):
            self._on_banner(line, is_start=bool(banner[1]))
        elif suite := _SUITE_FAILURE.search(line.text):
            self.record(f"{suite[1]}.*", "failed", "SetUpTestSuite or TearDownTestSuite failed")
        elif shuffle := _SHUFFLE.search(line.text):
            self.end_run(line)
            self.tally.use_seed(Seed(shuffle[1], "--gtest_random_seed"))
        elif _HELP in line.text:
            self.recognise()
        elif event := line.search(_EVENT):
            self._on_event(event, line)

    def read_passes(self, names: list[bytes], line: Line) -> None:
        self.abandon(line)
        self._reason, self._in_summary = None, False
        self.record_passes([name.decode(errors="replace") for name in names])

    def _on_event(self, event: re.Match[str], line: Line) -> None:
        tag, name, rest = event.groups()
        if not rest and line.width in _MAIL_WIDTHS:
            name += _rest_of_name(line)
        reason, self._reason = self._reason, None
        if tag == "RUN":
            self._in_summary = False
            self.start(name, line)
        elif self._in_summary and tag != "OK":
            self.tally.record(name, _OUTCOMES[tag], self.name)
        else:
            if name != self.running:
                self.abandon(line)
            self._in_summary = False
            self.record(name, _OUTCOMES[tag], _message(reason) if reason and tag != "OK" else "")

    def _on_banner(self, line: Line, *, is_start: bool) -> None:
        self._reason, self._in_summary = None, False
        if is_start:
            self.begin_run(line)
        else:
            self.abandon(line)
            self.recognise()

    def _on_count(self, outcome: TestOutcome, count: int) -> None:
        # Failed and skipped tests are listed after their counts; only passes can go unnamed.
        if outcome == "passed":
            self.summarise({"passed": count})
        self._in_summary = True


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
