"""pytest's terminal output: quiet, plain or verbose, with xdist or without."""

import itertools
import re
from collections import Counter

from gpusleuth.testlog import causes
from gpusleuth.testlog.model import Seed, TestOutcome
from gpusleuth.testlog.reading.endings import Ending
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import CRASH_LINES, RUNNERS_OWN, RunnerReader, message_of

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
_SUBTEST = r"(?:\[.*?\])? ?(?:\(.*?\))?"
# Parameters may hold anything, so the closing bracket is known only by what follows it.
_ID = r"[^\s:\[]+(?: [^\s:\[]+){0,4}?\.py::[^\s\[]+(?:\[.*?\])?"
_PROGRESS = r"(?: \[[\d.]+s\])?(?: \(.*\))?(?: +\[[^\[\]]*\]| +\d[\d.]*[mu]?s)*$"
_VERBOSE = re.compile(rf"^({_ID})(?: <- \S+)? ({_WORDS}){_PROGRESS}")
_STARTED = re.compile(rf"^({_ID})(?: |$)")
_BARE_RESULT = re.compile(rf"({_WORDS}){_PROGRESS}")
_LISTED = re.compile(
    rf"^(?:\[gw\d+\] (?:\[[^\[\]]*\] )?)?({_WORDS}) (?:\[[\d.]+s\] )?"
    rf"({_ID}|[^\s:]+\.py)(?: <- \S+)?(?: - (.*)| -)?$"
)
_SUBTEST_FAILED = re.compile(
    rf"^(?:\[gw\d+\] (?:\[[^\[\]]*\] )?)?{_SUBTEST} ?SUBFAIL(?:ED)?{_SUBTEST} ({_ID})(?: - (.*))?$"
    rf"|^({_ID}) {_SUBTEST} ?SUBFAIL"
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
_LOW_COVERAGE = "FAIL Required test coverage"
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
        " !\n",
        "!!\n",
        _LOW_COVERAGE,
        "INTERNALERROR> ",
        " rerun in ",
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._section = self._root = ""
        self._marks: Counter[str] = Counter()
        self._failures: dict[str, str] = {}
        self._details: dict[str, tuple[str, str]] = {}
        #: How many failures the short summary lists, and how many have their details shown.
        self._listed = self._detailed = 0
        #: Tests that a fatal signal's traceback names, without class or parameters, and its gist.
        self._fatal: dict[str, str] = {}
        self._retried: dict[str, None] = {}

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if totals := _TOTALS.match(text):
            self._on_totals(line, totals[1])
        elif section := _SECTION.match(text):
            self._on_section(line, section[1])
        elif text.startswith("INTERNALERROR> "):
            self._on_internal_error(line)
        elif re.fullmatch("!+ .+ !+", text):
            self._on_interruption(line, text.strip("! "))
        elif text.startswith(_LOW_COVERAGE):
            self.tally.note_stray(text)
        elif self.is_quoting:
            if self._section in ("FAILURES", "ERRORS") and (headline := _HEADLINE.match(text)):
                self._detailed += 1
                title = re.sub(rf"(?<=[\w\]]) {_SUBTEST}$", "", headline[1])
                self._details.setdefault(title, _detail_below(line))
        elif "SUBFAIL" in text and (subtest := _SUBTEST_FAILED.match(text)):
            self._on_result(subtest[1] or subtest[3], "FAILED", subtest[2] or "")
        elif "RERUN" in text and (
            retried := re.search(_ID, text.rpartition("] RERUN ")[2].removeprefix("RERUN "))
        ):
            self._retried[retried[0]] = self.running = None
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
        else:
            self._on_partial_line(line, text)

    def notice(self, ending: Ending, line: Line) -> None:
        # Without -v, only the traceback of a fatal signal names the test.
        if self.running is None and not self.is_quoting and "Fatal Python error" in line.text:
            above = (earlier.text for earlier in line.preceding(CRASH_LINES))
            said = itertools.takewhile(lambda text: text and not RUNNERS_OWN.match(text), above)
            below = [later.text for later in line.following(CRASH_LINES)]
            traceback = "\n".join(below)
            if (frame := _FRAME.search(traceback)) and "_pytest" in traceback:
                fatal = line.text[line.text.index("Fatal Python error") :]
                test = f"{frame[1].removeprefix(self._root)}::{frame[2]}"
                self._fatal[test] = message_of(causes.gist([*[*said][::-1], fatal], below))
        super().notice(ending, line)

    def end_run(self, line: Line) -> None:
        # Without its totals, a session's progress marks are all that counts its tests.
        if self._marks and "pytest" in self.tally.runners:
            self.tally.unnamed["passed"] += self._marks["."] + self._marks["X"]
            if not (self._failures or self._details):
                self.tally.unnamed["failed"] += self._marks["F"] + self._marks["E"]
        self._flush()
        super().end_run(line)

    def _on_internal_error(self, line: Line) -> None:
        if not any("INTERNALERROR> " in below.text for below in line.following(1)):
            self.recognise()
            self.tally.note_stray(line.text.strip())

    def _on_interruption(self, line: Line, reason: str) -> None:
        if re.match(r"KeyboardInterrupt|_pytest\.outcomes\.Exit|Interrupted(?!: \d+ err)", reason):
            self.notice("cancelled", line)
            self.tally.note_alarm(line.text)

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
            self.start(started[1], line, said=text[started.end() :])
            if result := _BARE_RESULT.search(text, started.end()):
                self._on_result(started[1], result[1])

    def _on_result(self, test: str, word: str, summary: str = "") -> None:
        if _OUTCOMES[word] != "failed":
            self.record(test, _OUTCOMES[word])
            return
        self._failures[test] = self._failures.get(test) or summary
        self._listed += self._section == "short test summary info"
        # This keeps the test's place in the order of the run.
        self.record(test, "unfinished")

    def _on_totals(self, line: Line, totals: str) -> None:
        self.abandon(line)
        counts: Counter[TestOutcome] = Counter()
        for number, word in _COUNT.findall(totals):
            if word in _COUNTED:
                counts[_COUNTED[word]] += int(number)
            elif word == "rerun" and not self._retried:
                self.tally.unnamed_retries += int(number)
        # One test can be counted several times: for its subtests, and for its tear-down.
        failed, told = counts.pop("failed", 0), max(self._listed, self._detailed)
        unnamed = 0 if self._failures and not told else max(0, failed - told)
        self._flush()
        self.summarise(counts)
        self.tally.unnamed["failed"] += unnamed

    def _flush(self) -> None:
        headlines = {test: _headline_of(test) for test in self._failures}
        shared = {title for title, uses in Counter(headlines.values()).items() if uses > 1}
        for test, summary in self._failures.items():
            detail = self._details.get(headlines[test], ("", ""))[1]
            message = (summary or detail) if headlines[test] in shared else (detail or summary)
            self._record_failure(test, message)
        if not self._failures or 0 < self._listed < self._detailed:
            for headline in (title for title in self._details if title not in headlines.values()):
                file, message = self._details[headline]
                self._record_failure(_id_of(headline, file), message)
        for test, message in self._fatal.items():
            self.record(test, "crashed", message)
        self.tally.retried |= self._retried
        self._section, self._failures, self._details = "", {}, {}
        self._fatal, self._retried, self._listed, self._detailed = {}, {}, 0, 0
        self._marks.clear()

    def _record_failure(self, test: str, message: str) -> None:
        outcome = _kind_of_failure(message)
        if outcome == "crashed":
            # xdist names the test in full, and its worker's traceback says where it died.
            named = re.search(r"crashed while running '(.+)'", message)
            test = named[1] if named else test
            function = test.partition("[")[0].rpartition("::")[2]
            fatal = next((name for name in self._fatal if name.endswith(f"::{function}")), "")
            message = self._fatal.pop(fatal, message)
        self.record(test, outcome, message)


def _detail_below(headline: Line) -> tuple[str, str]:
    """The test's file, and what was raised where."""
    below = (line.text for line in headline.following(_DETAIL_LINES))
    lines = list(itertools.takewhile(lambda text: not _ends_detail(text.strip()), below))
    file, function = "", None
    raised, frames = [], []
    for text in map(str.strip, lines):
        if text.startswith("E  ") or text == "E":
            raised.append(text[1:])
        elif place := re.match(r"(\S+\.py):\d+:(?: in (\S+))?", text):
            # The long form shows a frame's source, and names its function only there.
            frames.append(f"{place[0].partition(' in ')[0]} in {place[2] or function or 'test'}")
            file, function = file or place[1], None
        elif defined := re.match(r"(?:async )?def (\w+)", text):
            function = function or defined[1]
    if raised:
        return file, message_of(causes.with_stack(raised, frames))
    return file, message_of(causes.exception_in(lines) or [*filter(None, lines)][-1:])


def _ends_detail(text: str) -> bool:
    return bool(_HEADLINE.match(text) or re.match("=== |={4}|-+ Captured ", text))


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
