"""Bazel's own lines. The output of a target is read as its runner's, beside them."""

import itertools
import re

from gpusleuth.testlog import causes
from gpusleuth.testlog.model import TestOutcome
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import RunnerReader, message_of

_OUTCOMES: dict[str, TestOutcome] = {
    "PASSED": "passed",
    "FLAKY": "passed",
    "FAILED TO BUILD": "skipped",
    "FAILED": "failed",
    "TIMEOUT": "timed-out",
    "SKIPPED": "skipped",
    "NO STATUS": "unfinished",
    "INCOMPLETE": "unfinished",
}
_TARGET = r"(?:@[\w@.+~-]*)?//\S*:\S+"
_RESULT = re.compile(rf"({_TARGET}) +(?:\([^()]*\) +)?({'|'.join(_OUTCOMES)})\b")
_OUTPUT = re.compile(rf"={{20}} Test output for ({_TARGET})(?: \(.*\))?:$")
_TOTALS = re.compile(r"Executed (\d{1,12}) out of \d+ tests?: (.*)")
_COUNT = re.compile(r"(\d{1,12}) (?:tests? )?(pass|fail(?!s? to build)|was skipped|were skipped)")
_BUILD_FAILED = "All tests passed but there were other errors"
_OUTPUT_LINES = 600


class BazelReader(RunnerReader):
    name = "bazel"
    cues = (*(f" {word}" for word in _OUTCOMES), "= Test output for ", "Executed ", _BUILD_FAILED)

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._messages: dict[str, str] = {}

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if output := _OUTPUT.match(text):
            self.expect_summary()
            below = (following.text for following in line.following(_OUTPUT_LINES))
            own = itertools.takewhile(lambda later: later.strip() != "=" * 80, below)
            self._messages.setdefault(output[1], message_of(causes.gist(own)))
        elif result := _RESULT.match(text):
            self._on_result(*result.groups())
        elif totals := _TOTALS.match(text):
            counts: dict[TestOutcome, int] = {"passed": 0, "failed": 0, "skipped": 0}
            for number, word in _COUNT.findall(totals[2]):
                kinds: dict[str, TestOutcome] = {"pass": "passed", "fail": "failed"}
                counts[kinds.get(word, "skipped")] += int(number)
            self._messages = {}
            self.tally.has_cached_results |= counts["passed"] > int(totals[1])
            self.summarise(counts)
        elif text.startswith(_BUILD_FAILED):
            self.tally.note_stray(text)

    def _on_result(self, target: str, word: str) -> None:
        is_failure = word in ("FAILED", "TIMEOUT")
        self.record(target, _OUTCOMES[word], self._messages.get(target, "") if is_failure else "")
        if word == "FLAKY":
            self.tally.retried[target] = None
        elif word == "FAILED TO BUILD":
            self.tally.note_stray(f"Bazel could not build {target}.")
