"""Read any test log."""

import itertools
import re
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.process import Exit
from gpusleuth.testlog.model import TestLog
from gpusleuth.testlog.reading import cleaning, reports, source, transcript
from gpusleuth.testlog.runners import checkers

_HEAD_BYTES = 4096


def read_log(
    path: str | Path,
    *,
    seed_pattern: str | None = None,
    line_format: str | None = None,
    ended: Exit | None = None,
) -> TestLog:
    """Output that is empty or from an unknown runner gives a log without `runners`.

    `path` may be `-` or an http(s) address, as a string. `seed_pattern` is a regular expression
    for the program's own seed line, whose first group is the seed. `line_format` is one for a
    project's own result lines. `ended` is how the command that has just written the log ended: it
    makes a test without a result `crashed` or `timed-out`.
    """
    seed_line = _compile(seed_pattern) if seed_pattern else None
    own_line = checkers.compile_line_format(line_format) if line_format else None
    rest = source.chunks(path)
    first = next(rest, b"")
    chunks = itertools.chain([first], rest)
    head = cleaning.without_padding(first[:_HEAD_BYTES])
    try:
        if reports.is_junit(head):
            return reports.read_junit(map(cleaning.without_padding, chunks))
        if reports.is_gtest_json(head):
            return reports.read_gtest_json(map(cleaning.without_padding, chunks))
    except InputError:
        # A command may print a report and then more; its exit status still has to be judged.
        if ended is None:
            raise
        return TestLog()
    return transcript.read(cleaning.blocks(chunks), seed_line, own_line, ended)


def _compile(seed_pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(seed_pattern)
    except re.error as error:
        raise InputError(
            f"The seed pattern is not a regular expression: {error}.",
            r"Write it like 'RNG state: (\d+)'.",
        ) from None
