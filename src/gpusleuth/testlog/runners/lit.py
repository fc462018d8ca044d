"""The output of LLVM's lit."""

import itertools
import re

from gpusleuth.testlog import causes
from gpusleuth.testlog.model import TestOutcome
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import RunnerReader, message_of

#: Each result code, with the label that the summary gives it.
_KINDS: list[tuple[str, str, TestOutcome]] = [
    ("PASS", "Passed", "passed"),
    ("FLAKYPASS", "Passed With Retry", "passed"),
    ("FIXED", "Passed After Update", "passed"),
    ("XFAIL", "Expectedly Failed", "skipped"),
    ("UNSUPPORTED", "Unsupported", "skipped"),
    ("SKIPPED", "Skipped", "skipped"),
    ("FAIL", "Failed", "failed"),
    ("XPASS", "Unexpectedly Passed", "failed"),
    ("UNRESOLVED", "Unresolved", "failed"),
    ("TIMEOUT", "Timed Out", "timed-out"),
]
_BY_CODE = {code: outcome for code, _, outcome in _KINDS}
_BY_LABEL = {label: outcome for _, label, outcome in _KINDS}
_CODES, _LABELS = "|".join(_BY_CODE), "|".join(_BY_LABEL)

_RESULT = re.compile(rf"\b({_CODES}): ((?>\S.{{0,200}}? :: ).{{1,999}}) \(\d+ of [^()]*\)$")
_DETAIL = re.compile(r"\*{20} TEST '(.+)' FAILED \*{20}")
_LIST = re.compile(rf"^({_LABELS}) Tests \((\d{{1,12}})\):$")
_COUNT = re.compile(rf" *({_LABELS}) *: +(\d{{1,12}})\b")
_SUMMARY = re.compile(r"Testing Time: |Total Discovered Tests: ")
_TESTING = re.compile(r"-- Testing: (\d{0,12})")
_DISCOVERED = re.compile(r"Total Discovered Tests: (\d{1,12})")
_NOTHING_RAN = ("did not discover any tests", "filter did not match any tests")
_RULE = "*" * 20
#: A GoogleTest program runs in numbered shards; the summary names the tests that failed in them.
_SHARD = re.compile(r"-Unit :: .*/\d+/\d+$")
_DETAIL_LINES = 400


class LitReader(RunnerReader):
    name = "lit"
    cues = (
        *(f"{code}: " for code in _BY_CODE),
        _RULE,
        "-- Testing: ",
        " Tests (",
        "Testing Time: ",
        "Total Discovered Tests",
        *_NOTHING_RAN,
    )

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._has_counts = False
        self._selected = 0

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if text == _RULE:
            self.is_quoting = False
        elif _DETAIL.search(text):
            self.is_quoting = True
        elif testing := _TESTING.match(text):
            self._has_counts, self._selected = False, int(testing[1] or 0)
            self.begin_run(line)
        elif listed := _LIST.search(text):
            self._on_list(line, listed[1], int(listed[2]))
        elif _SUMMARY.match(text):
            self._on_summary(line)
        elif any(words in text for words in _NOTHING_RAN):
            self.recognise()
        elif result := line.search(_RESULT):
            self._on_result(line, result[1], result[2])

    def _on_result(self, line: Line, code: str, test: str) -> None:
        self.is_quoting = self._has_counts = False
        outcome = _BY_CODE[code]
        if _SHARD.search(test):
            return
        if code == "FLAKYPASS":
            self.tally.retried[test] = None
        if code == "XPASS":
            self.record(test, outcome, "passed, but is marked as expected to fail")
        else:
            is_failure = outcome in ("failed", "timed-out")
            self.record(test, outcome, _message_below(line) if is_failure else "")

    def _on_list(self, line: Line, label: str, count: int) -> None:
        self.is_quoting = False
        for listed in line.following(count):
            if " :: " not in listed.text:
                break
            if not listed.text.endswith(" ::"):
                self.record(listed.text.strip(), _BY_LABEL[label])
            if label == "Passed With Retry":
                self.tally.retried[listed.text.strip()] = None

    def _on_summary(self, line: Line) -> None:
        if self._has_counts:
            return
        self._has_counts = True
        counts: dict[TestOutcome, int] = {"passed": 0, "failed": 0, "skipped": 0}
        lines = [line.text, *(below.text for below in line.following(len(_KINDS) + 4))]
        for count in filter(None, map(_COUNT.match, lines)):
            outcome = _BY_LABEL[count[1]]
            counts["failed" if outcome == "timed-out" else outcome] += int(count[2])
            if count[1] == "Passed With Retry":
                self.tally.unnamed_retries += max(0, int(count[2]) - len(self.tally.retried))
        if "Testing Time" not in line.text and not counts["passed"] + counts["skipped"]:
            # With -q only failures are counted.
            discovered = _DISCOVERED.search(line.text)
            others = (self._selected or int(discovered[1] if discovered else 0)) - counts["failed"]
            unnamed = max(0, others - self.named_count("passed") - self.named_count("skipped"))
            counts["passed"] = self.named_count("passed") + unnamed
            self.tally.may_hide_skips |= unnamed > 0
        if sum(counts.values()) >= min(self._selected, 1):
            self.summarise(counts)
        elif self.named_count("skipped") == self._selected:
            self.summarise({})


def _message_below(result: Line) -> str:
    """What the failing command printed, without lit's own echo of the script."""
    below = (line.text.strip() for line in result.following(_DETAIL_LINES))
    if not _DETAIL.search(next(below, "")):
        return ""
    detail = list(itertools.takewhile(lambda text: text != _RULE, below))
    starts = [i for i, text in enumerate(detail) if text.startswith(("# executed com", "+ ", "$ "))]
    outputs = [detail[start + 1 : end] for start, end in itertools.pairwise([*starts, len(detail)])]
    # In a pipeline the first command to fail has the cause, and the checker only an empty input.
    step = max((i for i, text in enumerate(detail) if text.startswith("# RUN: ")), default=0)
    failed = [
        output
        for start, output in zip(starts, outputs, strict=True)
        if start > step and any("error: command failed" in text for text in output)
    ]
    output = failed[0] if failed else outputs[-1] if outputs else detail
    kept = [re.sub(r"^# \| ?", "", text) for text in output if not re.match(r"# [.`]-|--$", text)]
    has_crashed = any(re.search(r"Stack dump|Sanitizer: |^Traceback|status: -", t) for t in kept)
    return message_of(causes.gist(kept) if has_crashed else kept) or message_of(detail[:1])
