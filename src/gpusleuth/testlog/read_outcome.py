"""Read the log of a test or a build into an outcome."""

import itertools
import math
import mmap
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal

from gpusleuth.formats.colour import strip_colour
from gpusleuth.process import Exit
from gpusleuth.testlog.masking import mask
from gpusleuth.testlog.model import TestLog, TestResult
from gpusleuth.testlog.outcome import ERROR_WORDS, FailedTest, Outcome
from gpusleuth.testlog.reader import read_log

#: What `git bisect run` scripts return for a commit that cannot be tested.
SKIP_STATUS = 125

_EDGE_BYTES = 128 << 10
_LINES_KEPT = 60
_MESSAGE_LINES = 12
_FAILURES_KEPT = 500
#: Statuses with which some runner says that its filter matched nothing.
_NOTHING_MATCHED = (0, 2, 4, 5, 8)
_COMMAND_MISSING = re.compile(
    r"^\S*(?:sh|env|timeout)(?:: line \d+|: \d+)?: (?!.*error while loading).*"
    r"(?:not found|No such file(?: or directory)?|Permission denied)$"
    r"|^\S*python[\d.]*: (?:can't open file|No module named) .*",
    re.MULTILINE,
)
_NOTHING_RAN = re.compile(
    r"\b(?:no tests? (?:were |was )?(?:ran|run|found|matched|to run)|(?:ran|running) 0 tests"
    r"|(?<![\d.,])0 tests? (?:ran|run|executed))\b",
    re.IGNORECASE,
)
_DIAGNOSTIC = (
    rb"^[^\n]{0,500}?(?:\berror\b(?: #?[\w-]+)? *:|CMake Error|undefined reference"
    rb"|multiple definition|\w+Error:)[^\n]{0,500}"
)
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded")


def read_test(
    log: Path,
    ended: Exit,
    *,
    expect: str | None = None,
    metric: str | None = None,
    watched: Collection[str] | None = None,
) -> Outcome:
    """Of the tests that did not fail, only the `watched` ones are kept, where that is given."""
    results = read_log(log, ended=ended)
    text = edges_of(log)
    tests = [test for test in results.tests if watched is None or test.name in watched]
    missing = _missing_command(text, ended) if not results.ran_any else None
    return Outcome(
        status=ended.status,
        seconds=ended.seconds,
        timed_out=ended.timed_out,
        signal=ended.signal_name,
        recognised=bool(results.runners),
        failing=tuple(_failures(results))[:_FAILURES_KEPT],
        passed=tuple(test.name for test in tests if test.outcome == "passed"),
        skipped=tuple(test.name for test in tests if test.outcome == "skipped"),
        unnamed_passes=results.unnamed_passes,
        lines=_telling_lines(text.splitlines()),
        not_run=missing or _why_nothing_ran(results, text, ended),
        command_missing=missing is not None,
        expected=matches(log, expect),
        metric=_last_number(log, metric) if metric else None,
        gpu_trouble=results.gpu_trouble,
        printed_seed=results.seed,
    )


def read_failed_build(log: Path, ended: Exit, root: Path, expect: str | None) -> Outcome:
    """Its `lines` are the diagnostics, in order; with none, the last line of the output."""
    found = re.finditer(_DIAGNOSTIC, _mapped(log), re.MULTILINE)
    diagnostics = [match[0] for match in itertools.islice(found, _LINES_KEPT)]
    text = edges_of(log).rpartition("== gpusleuth: ")[2].partition("\n")[2]
    lines = [strip_colour(line).decode(errors="replace") for line in diagnostics]
    if not lines:
        own = [line for line in text.splitlines() if not re.match(r"(g?make|ninja)\W", line)]
        lines = [line for line in own if ERROR_WORDS.search(line)] or own[-1:]
    missing = _missing_command(text, ended)
    return Outcome(
        status=ended.status,
        seconds=ended.seconds,
        lines=(missing,) if missing else _distinct(lines)[:_LINES_KEPT],
        diagnostic=missing or next((line.replace(f"{root}/", "") for line in lines), None),
        command_missing=missing is not None,
        expected=matches(log, expect),
    )


def mentions_full_disk(log: Path) -> bool:
    return _FULL_DISK.search(edges_of(log)) is not None


def edges_of(log: Path) -> str:
    """The start and the end of a log, which is all of most."""
    content = _mapped(log)
    if len(content) <= 2 * _EDGE_BYTES:
        kept = content[:]
    else:
        head, tail = content[:_EDGE_BYTES], content[-_EDGE_BYTES:]
        kept = head.rpartition(b"\n")[0] + b"\n" + tail.partition(b"\n")[2]
    return strip_colour(kept).decode(errors="replace").replace("\r\n", "\n")


def _mapped(log: Path) -> bytes | mmap.mmap:
    # Users delete old logs for the space, and a report must still open.
    if not log.exists() or not log.stat().st_size:
        return b""
    with log.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _failures(results: TestLog) -> Iterator[FailedTest]:
    for test in results.failing:
        if test.outcome == "timed-out":
            yield FailedTest(test.name, "timed-out")
        else:
            kind: Literal["failed", "crashed"] = "failed" if test.outcome == "failed" else "crashed"
            yield FailedTest(test.name, kind, _message_lines(test))


def _message_lines(test: TestResult) -> tuple[str, ...]:
    return _distinct(test.message.splitlines()[: 4 * _MESSAGE_LINES])[:_MESSAGE_LINES]


def _telling_lines(lines: list[str]) -> tuple[str, ...]:
    errors = [line for line in lines[:-_LINES_KEPT] if ERROR_WORDS.search(line)]
    return _distinct([*errors[:_LINES_KEPT], *lines[-_LINES_KEPT:]])


def _distinct(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(mask(line[:500]) for line in lines)))


def _missing_command(text: str, ended: Exit) -> str | None:
    found = _COMMAND_MISSING.search(text) if ended.status in (1, 2, 126, 127) else None
    # With a status that any failure has, the shell's complaint must be all that was printed.
    if found and (ended.status > 2 or found[0].strip() == text.strip()):
        return re.sub(r"^\S+: (?:line )?\d+: ", "", found[0])
    return None


def _why_nothing_ran(results: TestLog, text: str, ended: Exit) -> str | None:
    if ended.status == SKIP_STATUS:
        return f"the test asked to be skipped (exit status {SKIP_STATUS})"
    if results.ran_any or ended.status not in _NOTHING_MATCHED:
        return None
    if results.runners:
        return "every test was skipped" if results.tests else "no test ran"
    return "no test ran" if _NOTHING_RAN.search(text) else None


def matches(log: Path, pattern: str | None) -> bool:
    if pattern is None:
        return False
    in_bytes = re.search(pattern.encode(), _mapped(log), re.MULTILINE) is not None
    return in_bytes or re.search(pattern, edges_of(log), re.MULTILINE) is not None


def _last_number(log: Path, pattern: str) -> float | None:
    """In the pattern's first group, or else anywhere in its match."""
    last = deque(re.finditer(pattern.encode(), _mapped(log), re.MULTILINE), maxlen=1)
    matched = (last[0][1] if last[0].re.groups else last[0][0]) if last else None
    grouped = rb"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?"
    number = re.search(
        rb"(?<![\w.])-?(?:%s|(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)" % grouped, matched or b""
    )
    if number is None:
        return None
    comma = b"" if re.fullmatch(rb"-?(?!0)" + grouped, number[0]) else b"."
    value = float(number[0].replace(b",", comma))
    return value if math.isfinite(value) else None
