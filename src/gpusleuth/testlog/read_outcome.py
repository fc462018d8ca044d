"""Read the log of a test or a build into an outcome."""

import itertools
import math
import mmap
import re
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal

from gpusleuth.formats.colour import strip_colour
from gpusleuth.process import Exit
from gpusleuth.testlog import causes, stacks
from gpusleuth.testlog.masking import mask
from gpusleuth.testlog.model import TestLog, TestResult
from gpusleuth.testlog.outcome import ERROR_WORDS, FailedTest, Outcome
from gpusleuth.testlog.reader import read_log
from gpusleuth.testlog.reading.streams import SKIP_MARK

#: What `git bisect run` scripts return for a commit that cannot be tested.
SKIP_STATUS = 125

_EDGE_BYTES = 128 << 10
_LINES_KEPT = 60
_MESSAGE_LINES = 12
_FAILURES_KEPT = 500
#: Statuses with which some runner says that its filter matched nothing.
_NOTHING_MATCHED = (0, 2, 4, 5, 8)
#: The reason is in the user's language, so a shell's complaint is known by its shape.
_COMMAND_MISSING = re.compile(
    r"^(?:\S*/)?(?:[a-z]{0,2}sh|env|timeout|\S+\.sh)\s?[:\uff1a]"
    r"(?!.*(?:error while loading|symbol lookup)).*"
    r"[:\uff1a] ?(?P<reason>[^:\n]+)$"
    r"|^\S*python[\d.]*: (?:can't open file|No module named) .*",
    re.MULTILINE,
)
_ENGLISH_REASON = re.compile(r"not found|No such file|Permission denied")
_SIGNALS = {
    "SIGABRT": re.compile(r"SIGABRT|\bAborted\b|(?:Subprocess|Child) aborted|status: -6\b"),
    "SIGSEGV": re.compile(r"SIGSEGV|Segmentation fault|SegFault|SEGFAULT|status: -11\b"),
}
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
    line_format: str | None = None,
) -> Outcome:
    """Of the tests that did not fail, only the `watched` ones are kept, where that is given."""
    results = read_log(log, line_format=line_format, ended=ended)
    text = edges_of(log)
    missing = _missing_command(text, ended) if not results.ran_any else None
    failing, other_failures = _failures(results, ended)
    output = text.splitlines()
    lines = _telling_lines(output)
    is_nameless = not failing and bool(other_failures or not ended.ok)
    closed = [
        t for t in results.tests if t.runner == "ctest" and not (t.is_wrapper or t.has_no_runner)
    ]
    return Outcome(
        status=ended.status,
        seconds=ended.seconds,
        timed_out=ended.timed_out,
        signal=ended.signal_name,
        recognised=bool(results.runners),
        failing=tuple(_failed_test(test, ended) for test in failing[:_FAILURES_KEPT]),
        passed=_names(results.tests, "passed", watched),
        skipped=_names(results.tests, "skipped", watched),
        # The counts of a run that was cut short say nothing of the tests that it never reached.
        unnamed_passes=0 if results.stops_early else results.unnamed_passes,
        unnamed_skips=results.unnamed_skips,
        named_skips=sum(test.outcome == "skipped" for test in results.tests),
        other_failures=other_failures,
        tests_run=results.passed_count + len(failing) + results.unnamed_failures,
        closed_entries=_names(closed, "passed", watched),
        lines=tuple(lines),
        printed=tuple(lines.values()) if is_nameless else (),
        last_line=_last_line(output) if is_nameless else None,
        frames=tuple(stacks.top_frames(output).values()) if is_nameless else (),
        not_run=missing or why_nothing_ran(results, text, ended),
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


def _failures(results: TestLog, ended: Exit) -> tuple[list[TestResult], int]:
    """The failing tests, and how many other failures there are."""
    if ended.ok and results.runners[:1] == ("pytest",):
        # A passing test may run a program that is meant to fail.
        return [
            test for test in results.failing if test.runner == "pytest"
        ], results.unnamed_failures
    return results.failing, results.unnamed_failures + len(results.stray_failures)


def _names(
    tests: Iterable[TestResult], outcome: str, watched: Collection[str] | None
) -> tuple[str, ...]:
    chosen = [test for test in tests if test.outcome == outcome]
    if watched is None:
        return tuple(test.full_name for test in chosen)
    # Stored runs may watch a test by its bare name.
    names = dict.fromkeys(name for test in chosen for name in (test.full_name, test.name))
    return tuple(name for name in names if name in watched)


def _failed_test(test: TestResult, ended: Exit) -> FailedTest:
    entry = test.name if test.runner == "ctest" else test.entry
    if test.outcome == "timed-out":
        return FailedTest(test.name, "timed-out", entry=entry)
    printed = test.message.splitlines()
    lines = _distinct(causes.without_stacks(printed))[:_MESSAGE_LINES]
    signal = next((name for name, words in _SIGNALS.items() if words.search(test.message)), None)
    if test.outcome == "crashed":
        signal = signal or ended.signal_name
    if test.outcome == "crashed" or test.runner in ("ctest", "bazel"):
        lines = _without_chatter(lines, signal)
    frames = tuple(stacks.top_frames(printed).values())
    said = [text for text in causes.without_stacks(printed) if mask(text[:500]) in lines]
    message = " ".join(itertools.dropwhile(lambda text: causes.is_vague(mask(text)), said))
    kind: Literal["failed", "crashed"] = "failed" if test.outcome == "failed" else "crashed"
    return FailedTest(test.name, kind, lines, entry, signal, frames, message[:500])


def _without_chatter(lines: Sequence[str], signal: str | None) -> tuple[str, ...]:
    """A program that aborts says why last, in words of its own."""
    said = [line for line in lines if not causes.is_vague(line)]
    errors = list(filter(causes.is_specific, said))
    if not errors and signal != "SIGABRT":
        return tuple(said)
    return tuple(dict.fromkeys(errors + said[-1:] * (signal == "SIGABRT")))


def _telling_lines(output: list[str]) -> dict[str, str]:
    """Each masked, and as it was printed."""
    errors = [line for line in output[:-_LINES_KEPT] if ERROR_WORDS.search(line)]
    kept = [*errors[:_LINES_KEPT], *output[-_LINES_KEPT:]]
    lines = {mask(line[:500]): line[:500].strip() for line in causes.without_stacks(kept)}
    return {masked: line for masked, line in lines.items() if masked}


def _last_line(output: list[str]) -> str | None:
    said = (mask(line[:500]) for line in reversed(causes.without_stacks(output[-_LINES_KEPT:])))
    return next(itertools.filterfalse(causes.is_vague, said), None)


def _distinct(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(mask(line[:500]) for line in lines)))


def _missing_command(text: str, ended: Exit) -> str | None:
    for found in _COMMAND_MISSING.finditer(text) if ended.status in (1, 2, 126, 127) else ():
        # With a status that any failure has, the shell's complaint must be all that was printed.
        is_sure = _ENGLISH_REASON.search(found["reason"] or "not found")
        if ended.status > 2 or (is_sure and found[0].strip() == text.strip()):
            return re.sub(r"^\S+: (?:\S+ )?\d+\s?: ", "", found[0])
    return None


def why_nothing_ran(results: TestLog, text: str, ended: Exit) -> str | None:
    # Catch2 2 exits with the number of its failed assertions.
    is_a_count = "catch2" in results.runners and re.search(r"\b125 (?:failed|assertions)", text)
    if ended.status == SKIP_STATUS and not is_a_count:
        return f"the test asked to be skipped (exit status {SKIP_STATUS})"
    if SKIP_MARK in text.splitlines() and ended.ok and not results.runners:
        return "every test was skipped"
    if results.stray_failures and "ctest" not in results.runners:
        return None
    if results.ran_any or ended.status not in _NOTHING_MATCHED:
        return None
    if results.runners:
        return "every test was skipped" if results.tests or results.unnamed_skips else "no test ran"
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
