"""Catch2's console output, versions 2 and 3, and its own XML, which it writes as it goes."""

import html
import itertools
import re

from gpusleuth.testlog.model import Seed, TestOutcome
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import MESSAGE_LINES, RunnerReader, last_words, message_of

SEED_OPTION = "--rng-seed"

_DOTS = "." * 75
_DASHES = "-" * 75
_LINE_WIDTH = 79
_FATAL = "due to a fatal error condition"
_VERDICT = re.compile(r"[:)] (FAILED|SKIPPED):$")
_DURATION = re.compile(r"\d+\.\d{3} s: (.+)")
_SEED = re.compile(r"(?:Randomness seeded to|^RNG seed): (\d+)")
_TOTALS = re.compile(r"^test cases: +(\d.*|- none -)")
_TOTAL = re.compile(r"(\d{1,12}) (passed|failed as expected|failed|skipped)")
_ALL_PASSED = re.compile(
    r"All tests passed \(\d+ assertions? in (\d{1,12}) test cases?\)"
    r"|^Passed (?:all |both )?(\d{1,12}) test cases? "
)
_COMPACT_FAILED = re.compile(r"^Failed (?:all |both )?(\d{1,12}) test cases?, ")
_NOTHING_RAN = ("No tests ran", "No test cases matched")


class Catch2Reader(RunnerReader):
    """Results wait for the totals, which alone tell an expected failure from a real one."""

    name = "catch2"
    cues = (
        _DOTS,
        " FAILED:",
        " SKIPPED:",
        " s: ",
        "host application.",
        "Randomness seeded to",
        "RNG seed: ",
        "test case",
        "No tests ran",
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._case: str | None = None
        self._results: dict[str, tuple[TestOutcome, str]] = {}
        self._timed: dict[str, str] = {}
        self._heading: Line | None = None
        #: Tests that said that they skip: how many, and the names that `-d yes` gave them.
        self._own_skips, self._awaits_name = 0, False

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if text.startswith(_DOTS) and not text.strip("."):
            self._case = _name_above(line)
            rules = (above for above in line.preceding(60) if above.text.endswith(_DASHES))
            self._heading = next(itertools.islice(rules, 1, None), None)
        elif verdict := _VERDICT.search(text):
            self._on_verdict(line, is_failure=verdict[1] == "FAILED")
        elif timed := _DURATION.fullmatch(text):
            self._timed[_squeezed(timed[1])] = timed[1]
            if self._awaits_name:
                self._results.setdefault(timed[1], ("skipped", ""))
            self._awaits_name = False
        elif seed := _SEED.search(text):
            self._flush()
            self.tally.use_seed(Seed(seed[1], SEED_OPTION))
        elif text.endswith("host application.") and " is a Catch" in text:
            self.begin_run(line)
        elif (counts := _totals(text)) is not None:
            self._on_totals(counts)

    def notice_skip(self) -> None:
        self._own_skips += 1
        self._awaits_name = True

    def end_run(self, line: Line) -> None:
        self._flush()
        super().end_run(line)

    def _on_verdict(self, line: Line, *, is_failure: bool) -> None:
        if self._case is None:
            return
        below = (following.text for following in line.following(4 * MESSAGE_LINES))
        message = message_of([line.text, *itertools.takewhile(bool, below)])
        if _FATAL in message and self._heading:
            said = last_words(line) or last_words(self._heading)
            message = message_of([*said, *message.splitlines()])
        outcome: TestOutcome = (
            "crashed" if _FATAL in message else "failed" if is_failure else "skipped"
        )
        # Catch2 catches the signal with which a time limit ends it, and calls that a failure.
        if outcome == "crashed" and re.search("SIGTERM|SIGINT", message):
            outcome = "timed-out" if "SIGTERM" in message else "unfinished"
        if self._results.get(self._case, ("skipped",))[0] == "skipped":
            self._results[self._case] = (outcome, message)

    def _on_totals(self, counts: dict[TestOutcome, int]) -> None:
        skips = min(self._own_skips, counts.get("passed", 0))
        if skips:
            counts["passed"] -= skips
            counts["skipped"] = counts.get("skipped", 0) + skips
        self._own_skips, self._awaits_name = 0, False
        if not counts.get("failed"):
            self._results = {name: ("skipped", text) for name, (_, text) in self._results.items()}
        # Sections are timed just as test cases are, so the names are safe only where none is.
        passed = self._timed.keys() - map(_squeezed, self._results)
        if len(passed) == counts.get("passed"):
            results = {_squeezed(name): result for name, result in self._results.items()}
            for key, name in self._timed.items():
                self.record(name, *results.get(key, ("passed", "")))
        self._flush()
        self.summarise(counts)

    def _flush(self) -> None:
        for name, (outcome, message) in self._results.items():
            self.record(self._timed.get(_squeezed(name), name), outcome, message)
        if self._results or self.name in self.tally.runners:
            self._case, self._results, self._timed = None, {}, {}
        elif len(self._timed) > 1_000_000:
            self._timed = {}


def _totals(text: str) -> dict[TestOutcome, int] | None:
    if text.startswith(_NOTHING_RAN):
        return {}
    if passed := _ALL_PASSED.search(text):
        return {"passed": int(passed[1] or passed[2])}
    if failed := _COMPACT_FAILED.search(text):
        return {"failed": int(failed[1])}
    if totals := _TOTALS.search(text):
        counts = {kind: int(number) for number, kind in _TOTAL.findall(totals[1])}
        return {
            "passed": counts.get("passed", 0),
            "failed": counts.get("failed", 0),
            "skipped": counts.get("skipped", 0) + counts.get("failed as expected", 0),
        }
    return None


def _name_above(dots: Line) -> str | None:
    """The header is the wrapped name, then the indented sections, between two rules."""
    above = [line.text for line in dots.preceding(60)]
    rules = [index for index, text in enumerate(above) if text.endswith(_DASHES)]
    if len(rules) < 2 or rules[1] - rules[0] < 2:
        return None
    margin = _indent(dots.text)
    first, *rest = [
        text[min(margin, _indent(text)) :] for text in above[rules[1] - 1 : rules[0] : -1]
    ]
    # A name such as `Scenario: ...` goes on below its colon.
    hanging = first.find(": ") + 2 if ": " in first else 0
    name = previous = first
    for text in rest:
        has_room = len(previous) + 1 + len(text.strip().partition(" ")[0]) < _LINE_WIDTH
        if _indent(text) not in (0, hanging) or (_indent(text) and has_room):
            break
        name, previous = _rejoined(name, previous, text.strip()), text
    return name.strip()


def _rejoined(name: str, last_line: str, more: str) -> str:
    """Catch2 breaks at spaces and punctuation, and with a hyphen where it finds neither."""
    if re.fullmatch(r" *\w{40,}-", last_line) and len(last_line) == _LINE_WIDTH:
        return name[:-1] + more
    is_glued = re.search(r"(?:\S[-/\\.=+*&]|::)$", name) or more[:1] in "<>,.:;)]"
    return name + more if is_glued else f"{name} {more}"


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _squeezed(name: str) -> str:
    """Wrapping loses track of spaces, so names are compared without them."""
    return "".join(name.split())


_XML_START = re.compile(r'<TestCase name="([^"]*)"')
_XML_RESULT = re.compile(r'<OverallResult success="(true|false)"(?: skips="(\d+)")?')
_XML_FAILURE = re.compile(r'<(?:Expression success="false"|Exception|Failure|FatalErrorCondition)')
_XML_FAILURE_END = re.compile(r"</(?:Expression|Exception|Failure|FatalErrorCondition)>")
_XML_TOTALS = re.compile(r'<OverallResults(?:Cases)? successes="\d+" failures="(\d+)"')
_XML_SEED = re.compile(r'(?:<Randomness seed| rng-seed)="(\d+)"')


class Catch2XmlReader(RunnerReader):
    name = "catch2"
    cues = (
        "<Catch",
        "</Catch",
        "<Randomness ",
        "<TestCase name=",
        "<OverallResult",
        '<Expression success="false"',
        "<Exception ",
        "<Failure ",
        "<FatalErrorCondition ",
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._failure: Line | None = None
        #: What the latest totals say. Those of the whole run come last.
        self._has_failed: bool | None = None

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if text.startswith(("<Catch name=", "<Catch2TestRun ")):
            self.begin_run(line)
        if seed := _XML_SEED.search(text):
            self.tally.use_seed(Seed(seed[1], SEED_OPTION))
        elif start := _XML_START.search(text):
            self._failure = self._has_failed = None
            self.start(html.unescape(start[1]), line)
        elif _XML_FAILURE.search(text):
            self._failure = self._failure or line
        elif (result := _XML_RESULT.search(text)) and self.running is not None:
            self._on_result(self.running, result)
        elif totals := _XML_TOTALS.search(text):
            self._has_failed = totals[1] != "0"
        elif text in ("</Catch>", "</Catch2TestRun>") and self._has_failed is not None:
            self.summarise({"failed": int(self._has_failed)})

    def _on_result(self, test: str, result: re.Match[str]) -> None:
        if result[1] == "true":
            self.record(test, "passed" if result[2] in (None, "0") else "skipped")
        elif self._failure is None:
            self.record(test, "failed")
        else:
            below = (line.text for line in self._failure.following(4 * MESSAGE_LINES))
            body = itertools.takewhile(lambda text: not _XML_FAILURE_END.search(text), below)
            message = message_of(html.unescape(re.sub("<[^<>]*>", "", text)) for text in body)
            is_fatal = "<FatalErrorCondition" in self._failure.text
            if is_fatal:
                message = message_of([*last_words(self._failure), message])
            self.record(test, "crashed" if is_fatal else "failed", message)
