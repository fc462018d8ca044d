"""pytest's terminal output: quiet, plain or verbose, with xdist or without."""

import re
from collections import Counter

from gpusleuth.testlog.model import Seed, TestOutcome
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import RunnerReader, message_of

_OUTCOMES: dict[str, TestOutcome] = {
    "PASSED": "passed",
    "XPASS": "passed",
    "FAILED": "failed",
    "ERROR": "failed",
    "SKIPPED": "skipped",
    "XFAIL": "skipped",
}
_COUNTED: dict[str, TestOutcome] = {
    "passed": "passed",
    "xpassed": "passed",
    "failed": "failed",
    "error": "failed",
    "errors": "failed",
    "skipped": "skipped",
    "xfailed": "skipped",
}
_WORDS = "|".join(_OUTCOMES)
# Parameters may hold anything, so the closing bracket is known only by what follows it.
_ID = r"[^\s:\[]+(?: [^\s:\[]+){0,4}?\.py::[^\s\[]+(?:\[.*?\])?"
_PROGRESS = r"(?: \(.*\))?(?: +\[[^\[\]]*\]| +\d[\d.]*[mu]?s)*$"
_VERBOSE = re.compile(rf"^({_ID})(?: <- \S+)? ({_WORDS}){_PROGRESS}")
_STARTED = re.compile(rf"^({_ID})(?: |$)")
_BARE_RESULT = re.compile(rf"({_WORDS}){_PROGRESS}")
_LISTED = re.compile(
    rf"^(?:\[gw\d+\] (?:\[[^\[\]]*\] )?)?({_WORDS}) (?:\[[\d.]+s\] )?"
    rf"({_ID}|[^\s:]+\.py)(?: <- \S+)?(?: - (.*)| -)?$"
)
_SECTION = re.compile(r"^=+ ([^=]*[^= ])")
_TOTALS = re.compile(
    r"^(?:=+ )?((?:\d+ [a-z]+(?: [a-z]+)?, )*\d+ [a-z]+(?: [a-z]+)?|no tests ran)"
    r" in \d[\d.]*(?:s| seconds)(?: \([^()]*\))?(?: =+)?$"
)
_COUNT = re.compile(r"(\d{1,12}) ([a-z]+)(?:,|$)")
_MARKS = re.compile(r"^(?:\S+\.py ([.FEsxX]+)|([.FEsxX]+)(?= +\[ *\d+%\]))")
_HEADLINE = re.compile(r"^_+ (?:ERROR (?:at \w+ of|collecting) )?((?=.*[^_ ]).+) _+$")
_FRAME = re.compile(r'File "(.+\.py)", line \d+ in (test\w*)')
_SEED = re.compile(r"^Using (--randomly-seed|--random-order-seed)=(\d+)")
_NOT_FOUND = ("ERROR: not found: ", "ERROR: file or directory not found: ")
_QUOTING_SECTIONS = ("FAILURES", "ERRORS", "RERUNS", "PASSES", "XFAILURES", "warnings summary")
_DETAIL_LINES = 600


class PytestReader(RunnerReader):
    """Results wait for the end of the session: the details of a failure come after its line."""

    name = "pytest"
    cues = (
        ".py::",
        *_OUTCOMES,
        "%]",
        *(f".py {mark}" for mark in ".FEsx"),
        " ==",
        "_ ",
        *(f" {word}{after}" for word in _COUNTED for after in (" in ", ", ")),
        " deselected in ",
        "no tests ran",
        "Using --random",
        "rootdir: ",
        "KeyboardInterrupt !",
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._section = self._root = ""
        self._marks: Counter[str] = Counter()
        self._failures: dict[str, str] = {}
        self._details: dict[str, tuple[str, str]] = {}

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if totals := _TOTALS.match(text):
            self._on_totals(line, totals[1])
        elif section := _SECTION.match(text):
            self._on_section(line, section[1])
        elif self.is_quoting:
            if self._section in ("FAILURES", "ERRORS") and (headline := _HEADLINE.match(text)):
                self._details.setdefault(headline[1], _detail_below(line))
        elif listed := _LISTED.match(text):
            self._on_result(listed[2], listed[1], listed[3] or "")
        elif verbose := _VERBOSE.match(text):
            self._on_result(verbose[1], verbose[2])
        elif marks := _MARKS.match(text):
            self._marks.update(marks[1] or marks[2])
        elif seed := _SEED.match(text):
            self.tally.use_seed(Seed(seed[2], seed[1]))
        elif text.startswith("rootdir: "):
            self._root = text.removeprefix("rootdir: ").partition(", ")[0] + "/"
        elif text.startswith(_NOT_FOUND):
            self.recognise()
        elif "! KeyboardInterrupt !" in text:
            self.notice("cancelled", line)
        else:
            self._on_partial_line(line, text)

    def notice(self, ending: Ending, line: Line) -> None:
        # Without -v, only the traceback of a fatal signal names the test.
        if self.running is None and not self.is_quoting and "Fatal Python error" in line.text:
            traceback = "\n".join(below.text for below in line.following(100))
            if (frame := _FRAME.search(traceback)) and "_pytest" in traceback:
                self.start(f"{frame[1].removeprefix(self._root)}::{frame[2]}", line)
        super().notice(ending, line)

    def end_run(self, line: Line) -> None:
        # Without its totals, a session's progress marks are all that counts its tests.
        if self._marks and "pytest" in self.tally.runners:
            self.tally.unnamed["passed"] += self._marks["."] + self._marks["X"]
            if not (self._failures or self._details):
                self.tally.unnamed["failed"] += self._marks["F"] + self._marks["E"]
        self._flush()
        super().end_run(line)

    def _on_section(self, line: Line, title: str) -> None:
        if title[0].isdigit() and (totals := line.search(_TOTALS)):
            self._on_totals(line, totals[1])
        elif title == "test session starts":
            self.begin_run(line)
        elif title in _QUOTING_SECTIONS or title == "short test summary info":
            self.abandon(line)
            self._section, self.is_quoting = title, title in _QUOTING_SECTIONS

    def _on_partial_line(self, line: Line, text: str) -> None:
        """With -s a test's output stands between its name and its result; mail wraps both."""
        if self.running and (result := _BARE_RESULT.search(text)) and not _STARTED.match(text):
            self._on_result(self.running, result[1])
        elif text in _OUTCOMES and (listed := line.search(_LISTED)):
            self._on_result(listed[2], listed[1], listed[3] or "")
        elif (started := _STARTED.match(text)) and not self._section and "RERUN" not in text:
            self.start(started[1], line)
            if result := _BARE_RESULT.search(text, started.end()):
                self._on_result(started[1], result[1])

    def _on_result(self, test: str, word: str, summary: str = "") -> None:
        if _OUTCOMES[word] != "failed":
            self.record(test, _OUTCOMES[word])
            return
        self._failures[test] = self._failures.get(test) or summary
        # This keeps the test's place in the order of the run.
        self.record(test, "unfinished")

    def _on_totals(self, line: Line, totals: str) -> None:
        self.abandon(line)
        counts: Counter[TestOutcome] = Counter()
        for number, word in _COUNT.findall(totals):
            if word in _COUNTED:
                counts[_COUNTED[word]] += int(number)
        # A test that fails, and then errs in its teardown, is counted twice.
        counts["failed"] *= not (self._failures or self._details)
        self._flush()
        self.summarise(counts)

    def _flush(self) -> None:
        headlines = {test: _headline_of(test) for test in self._failures}
        shared = {title for title, uses in Counter(headlines.values()).items() if uses > 1}
        for test, summary in self._failures.items():
            detail = self._details.get(headlines[test], ("", ""))[1]
            message = (summary or detail) if headlines[test] in shared else (detail or summary)
            self.record(test, _kind_of_failure(message), message)
        if not self._failures:
            for headline, (file, message) in self._details.items():
                self.record(_id_of(headline, file), _kind_of_failure(message), message)
        self._section, self._failures, self._details = "", {}, {}
        self._marks.clear()


def _detail_below(headline: Line) -> tuple[str, str]:
    """The test's file, and what was raised."""
    file, last_line = "", ""
    raised = []
    for line in headline.following(_DETAIL_LINES):
        text = line.text.strip()
        if _HEADLINE.match(text) or re.match("=== |={4}|-+ Captured ", text):
            break
        place = re.match(r"(\S+\.py):\d+:", text)
        if place and not file:
            file = place[1]
        if text.startswith("E  "):
            raised.append(text[1:])
        last_line = text or last_line
    if not raised and last_line:
        raised.append(last_line)
    return file, message_of(raised)


def _headline_of(test: str) -> str:
    path, bracket, parameters = test.partition("[")
    return (".".join(path.split("::")[1:]) or path) + bracket + parameters


def _id_of(headline: str, file: str) -> str:
    if headline.endswith(".py") or not file:
        return headline
    path, bracket, parameters = headline.partition("[")
    return f"{file}::{path.replace('.', '::')}{bracket}{parameters}"


def _kind_of_failure(message: str) -> TestOutcome:
    if re.match(r"Failed: Timeout [>(]", message):
        return "timed-out"
    return "crashed" if "crashed while running" in message else "failed"
