"""Lines that tell why output stops: a crash, a time limit, the job's end, or a cut."""

import re
from typing import Literal

from gpusleuth.testlog.reading import gpu

#: `exited` is a bad exit status: under it a test that has no result took its process down.
Ending = Literal["crashed", "timed-out", "exited", "cancelled", "cut"]

_CRASH_WORDS = (
    "Segmentation fault",
    "core dumped",
    "Bus error",
    "Illegal instruction",
    "Floating point exception",
    "terminate called ",
    "terminating due to uncaught",
    "Fatal Python error",
    "ERROR: AddressSanitizer",
    "LLVM ERROR: ",
    "stack smashing detected",
    "double free or corruption",
    "free(): ",
    "malloc(): ",
    "corrupted size vs. prev_size",
    "corrupted double-linked list",
    "process didn't terminate successfully",
    "' failed.",
    *gpu.FATAL_MESSAGES,
)
_TIME_LIMIT_WORDS = (
    "timed out on command",
    "FAIL timed out",
    "seconds without output",
    "command timed out",
    "exceeded the maximum execution time",
    "has timed out after",
    "Timeout has been exceeded",
    "Build timed out",
    "steps due to timeout",
    "execution took longer than",
    "minutes of inactivity",
    "+++ Timeout +++",
    "DUE TO TIME LIMIT",
    "The stop time has been passed",
    "reached timeout, skipping remaining",
)
_CANCEL_WORDS = ("The operation was canceled", "Finished: ABORTED", "received a shutdown signal")
_CUT_MARKS = ("<...>", "[...]", "<snip>", "[snip]", "(...)", "[…]", "<…>", "8<--")
_EXIT = (
    r"(?:Process completed with|script returned|program finished with|Job failed:) exit code "
    r"(?!0\b)(?P<status>-?\d+)|Error: The command exited with status [1-9]"
    r"|^\S+ +(?:FAIL|FLAKY) (?:non-zero exit status|stderr:|badpkg)"
    r"|^Finished: (?:FAILURE|UNSTABLE)|^autopkgtest \[.*ERROR: |^make(?:\[\d+\])?: \*\*\* "
    r"|^ninja: build stopped|^Errors while running CTest"
)
_SIGNAL = r"(?:^|sh: line \d+: +\d+ )(?:Aborted|Killed)(?:$|  )|^process killed by signal"

CUES = (
    *_CRASH_WORDS,
    *_TIME_LIMIT_WORDS,
    *_CANCEL_WORDS,
    *_CUT_MARKS,
    "Aborted",
    "Killed",
    "killed by signal",
    " exit code ",
    "command exited with",
    " FAIL ",
    " FLAKY ",
    "Finished: ",
    "]: ERROR: ",
    ": *** ",
    "build stopped",
    "while running CTest",
)

_IS_EXIT = re.compile(_EXIT)
_IS_SIGNAL = re.compile(_SIGNAL)
#: What `timeout` exits with.
_TIME_LIMIT_STATUS = "124"


def ending_in(text: str) -> Ending | None:
    text = text.strip()
    if text.startswith(_CUT_MARKS) or "--8<--" in text:
        return "cut"
    if any(words in text for words in _TIME_LIMIT_WORDS):
        return "timed-out"
    if any(words in text for words in _CANCEL_WORDS):
        return "cancelled"
    if exited := _IS_EXIT.search(text):
        return "timed-out" if exited["status"] == _TIME_LIMIT_STATUS else "exited"
    if _IS_SIGNAL.search(text) or any(words in text for words in _CRASH_WORDS):
        return "crashed"
    return None
