"""CTest's own lines. What its entries print is read as their runner's output."""

import re
from dataclasses import dataclass

from gpusleuth.testlog.model import TestOutcome
from gpusleuth.testlog.reading.lines import Line

CUES = (
    " Test #",
    " Test  ",
    "  Start ",
    "Test project ",
    "No tests were found",
    "% tests passed",
    "The following tests FAILED:",
    "Test command: ",
)

_START = re.compile(r"^\s+Start +(\d+): (.+)$")
_RESULT = re.compile(
    r"(?:/\d+ +|^)Test +#(\d+): (.+?) ?(?<!\.)\.{2,}+"
    r"(?: *\*\*\*| *)([A-Z].{0,200}?) +\d+\.\d+ sec"
)
_LISTED = re.compile(r"^\s*\d+ - (.+) \(([A-Z][\w ]*)\)(?: +\S.*)?$")
_SUMMARY = re.compile(r"\d+% tests passed|No tests were found")
_FAILED_COUNT = re.compile(r"% tests passed, (\d{1,12}) tests? failed")
_BOUNDARY = re.compile(r"Test +#\d+: |^\s+Start +\d+: |% tests passed|^test \d+$")
_PREAMBLE = ("Test command: ", "Working Directory: ", "Test timeout computed", "Environment var")
_OUTPUT_LINES = 1000
_MOST_LISTED = 100_000


@dataclass(frozen=True)
class Started:
    number: str
    name: str


@dataclass(frozen=True)
class Ended:
    number: str
    name: str
    #: CTest's own words, such as `Exception: SegFault`.
    status: str


def event_in(line: Line) -> Started | Ended | None:
    if started := _START.match(line.text):
        return Started(*started.groups())
    if "#" in line.text and (ended := line.search(_RESULT)):
        number, name, status = ended.groups()
        return Ended(number, name, status.removesuffix("***Exception:"))
    return None


def is_summary(line: Line) -> bool:
    return _SUMMARY.match(line.text.strip()) is not None


def failures_counted(summary: Line) -> int:
    counted = _FAILED_COUNT.search(summary.text)
    return int(counted[1]) if counted else 0


def could_not_run(status: str) -> bool:
    """Its program is missing, or a test that it needs has failed. CTest counts it as failed."""
    return status.startswith("Not Run") and "Disabled" not in status


def listed_failures(heading: Line) -> list[tuple[str, str]]:
    """Names and statuses from the closing list, which may be all that an excerpt holds."""
    failures = []
    for line in heading.following(_MOST_LISTED):
        if not (listed := _LISTED.match(line.text)):
            break
        failures.append((listed[1], listed[2]))
    return failures


def outcome_of(status: str) -> TestOutcome:
    if status.startswith("Passed"):
        return "passed"
    if status.startswith(("Skipped", "Not Run", "Disabled")):
        return "skipped"
    if status.startswith("Timeout"):
        return "timed-out"
    return "failed" if status.startswith("Failed") else "crashed"


def output_of(ended: Ended, line: Line) -> list[str]:
    """With -V an entry's output comes before its result, with --output-on-failure after it."""
    before = [above.text for above in line.preceding(_OUTPUT_LINES) if above.entry == ended.number]
    if before:
        return [text for text in reversed(before) if text and not text.startswith(_PREAMBLE)]
    after = []
    for below in line.following(_OUTPUT_LINES):
        if _BOUNDARY.search(below.text):
            break
        after.append(below.text)
    return [text for text in after if text]
