"""Programs that print one line for each case: ggml's test-backend-ops, or a project's own."""

import re

from gpusleuth.errors import InputError
from gpusleuth.testlog.model import TestOutcome
from gpusleuth.testlog.reading.lines import Line
from gpusleuth.testlog.reading.tally import Tally
from gpusleuth.testlog.runners.base import RunnerReader

_CASE = re.compile(
    r"(?P<before>.*?)\b(?P<name>[A-Z][A-Z0-9_]*\((?:\w+=.*?)?\)): (?P<after>.*?)"
    r"(?P<result>OK|FAIL|not supported \[.*\])$"
)
#: Older versions print the name first, so what the case prints comes between it and the result.
_STARTED = re.compile(r"(?P<name>[A-Z][A-Z0-9_]*\(type\w*=.*?\)):(?! +\d+ runs)(?P<said>.*)")
_TOTALS = re.compile(r"(\d{1,12})/(\d{1,12}) (tests|backends) passed$")
_LINE_OUTCOMES: tuple[TestOutcome, ...] = ("failed", "skipped", "passed")


class GgmlReader(RunnerReader):
    name = "test-backend-ops"
    cues = ("OK\n", "FAIL", "(type", "): not supported [", "s passed\n", "Backend 1/")

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._awaits_backends = False

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if "): " in text and (case := _CASE.match(text)):
            if case["result"] == "FAIL":
                self.record(case["name"], "failed", (case["before"] + case["after"]).strip())
            else:
                self.record(case["name"], "passed" if case["result"] == "OK" else "skipped")
        elif re.match(r"Backend 1/\d+: ", text):
            self.begin_run(line)
            self._awaits_backends = True
        elif self.is_busy and (started := _STARTED.match(text)):
            self.start(started["name"], line, said=started["said"].strip())
        elif self.running and text.endswith(("OK", "FAIL")):
            said = text.removesuffix("FAIL").strip() or self._said
            if text.endswith("OK"):
                self.record(self.running, "passed")
            else:
                self.record(self.running, "failed", said)
        elif self.is_busy and (totals := _TOTALS.match(text)):
            self.abandon(line)
            # A run is over only when every backend has had its turn.
            if totals[3] == "backends" or not self._awaits_backends:
                has_failed = totals[1] != totals[2]
                self.summarise({"failed": int(has_failed and not self.named_count("failed"))})
                self._awaits_backends = False
            elif totals[1] != totals[2] and not self.named_count("failed"):
                self.summarise({"failed": 1})


def compile_line_format(pattern: str) -> re.Pattern[str]:
    remedy = r"Write it like '(?P<name>\S+) \.\.\. (?:(?P<passed>good)|(?P<failed>BAD))'."
    try:
        line_format = re.compile(pattern)
    except re.error as error:
        raise InputError(f"The line format is not a regular expression: {error}.", remedy) from None
    if not {"name", "passed", "failed"} <= line_format.groupindex.keys():
        raise InputError("The line format needs groups called name, passed and failed.", remedy)
    return line_format


def read_own_line(line_format: re.Pattern[str], line: Line, tally: Tally) -> bool:
    """Whether the line is a result."""
    found = line_format.search(line.text)
    if not found or not found["name"]:
        return False
    groups = found.groupdict()
    matched = [kind for kind in _LINE_OUTCOMES if groups.get(kind) is not None]
    outcome: TestOutcome = matched[0] if matched else "unfinished"
    message = groups.get("message") or ""
    tally.record(found["name"].strip(), outcome, "line-format", message.strip())
    return True
