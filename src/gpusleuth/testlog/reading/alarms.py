"""Signs of failure that no known runner accounts for."""

import re

from gpusleuth.testlog import causes
from gpusleuth.testlog.reading.lines import Line

CUES = (
    "Sanitizer: ",
    "= ERROR SUMMARY",
    "========= Invalid ",
    "========= Uninitialized ",
    "========= RACECHECK SUMMARY",
    ": runtime error: ",
    "FAIL",
    "not ok ",
    " failed",
    " failure",
    "exit code",
    "exit status",
    "exited with",
    "Exited with",
    "EXIT CODE",
    "returned an error",
    "error(s)",
    "error:",
    "Error:",
    "ERROR:",
    "' not found",
    "Defects: ",
    "while loading shared libraries",
    "symbol lookup error",
    ": not found",
    "command not found",
    "sh: ",
    "Traceback (most recent call last)",
)

_SANITIZER = re.compile(
    r"(?:ERROR|WARNING): (?:Address|HWAddress|Leak|Memory|Thread)Sanitizer: (?!failed to|unexp)"
)
_COMPUTE_SANITIZER = re.compile(r"={9} (?:ERROR SUMMARY: [1-9]|RACECHECK SUMMARY: .*\([1-9])")
_TOLERATED = re.compile(
    r":\d+: runtime error: |^={9} (?:Invalid|Uninitialized) |^==\d+== ERROR SUMMARY: [1-9]"
    r"|MemCheck: #\d+: .* Defects: [1-9]"
)
_ALARM = re.compile(
    r"(?<![\w.=/-])FAIL(?:ED|URES?)?(?![\w=/-]|\.\w|:? +0(?!\.?\w))"
    r"|^not ok \d+(?!.*# (?:TODO|SKIP))"
    r"|(?<![\w.#-])[1-9]\d* (?:tests? |checks? |cases? )?failed\b(?! as expected|: 0)"
    r"|(?<![\w.#-])[1-9]\d* (?:failures? (?:is|are) detected|error\(s\) in tests)"
    r"|(?i:\b(?:exit(?:ed with)? (?:code|status)|non-zero status)\b)(?::? '?-?[1-9]|,)"
    r"|tests failed consistently|application returned an error|version `.+' not found"
    r"|error while loading shared libraries|symbol lookup error|^Traceback \(most recent"
    r"|^\S*sh: .*(?:not found|No such file or directory|Permission denied)$"
)
_NO_ALARM = re.compile(
    r"\b0 (?:tests? )?FAIL"
    # The closing lines of known runners.
    r"|\[ +FAILED +\]|\d FAILED TEST|tests FAILED:|% tests passed|^test cases:|^assertions:"
    r"|^\[doctest\]|^FAILED \((?:failures|errors|skipped|expected|unexpected)"
    r"|^INFO: Build completed"
)
_ERROR = re.compile(r"(?:^|[\s\]])(?:error|Error|ERROR): ")
_REPORT_LINES = 60


def sanitizer_report(line: Line) -> str | None:
    """The gist of the report that this line opens or closes."""
    if _SANITIZER.search(line.text):
        below = (following.text for following in line.following(_REPORT_LINES))
        return "\n".join(causes.gist([line.text], below))
    if _COMPUTE_SANITIZER.search(line.text):
        above = [earlier.text for earlier in line.preceding(10 * _REPORT_LINES)]
        own = [text for text in reversed(above) if text.startswith("=========")]
        return "\n".join([*causes.gist(own), line.text])
    return None


def is_tolerated_fault(text: str) -> bool:
    """These checkers let the program go on, so a test passes in spite of what they report."""
    return _TOLERATED.search(text) is not None


def is_error(text: str) -> bool:
    return _ERROR.search(text) is not None


def is_alarm(text: str) -> bool:
    return _ALARM.search(text) is not None and not _NO_ALARM.search(text)
