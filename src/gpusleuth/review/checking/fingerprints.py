"""Names for findings that do not depend on line numbers or commit ids.

A fingerprint has two halves: one for the offending line and one for the lines around it. The first
outlasts a move, and the second an edit of the line itself.
"""

import hashlib
import itertools
from collections.abc import Iterable, Sequence

PATTERN = r"[0-9a-f]{8}-[0-9a-f]{6}"
#: The second half for a finding about a file, a commit or the description.
NO_SURROUNDINGS = "000000"


def of_line(rule: str, lines: Sequence[bytes], number: int) -> str:
    above = _first_written(lines[index] for index in range(min(number - 1, len(lines)))[::-1])
    below = _first_written(lines[index] for index in range(number, len(lines)))
    return f"{_digest(rule, *lines[number - 1 : number])[:8]}-{_digest(rule, above, below)[:6]}"


def of_subject(rule: str, subject: str) -> str:
    return f"{_digest(rule, subject.encode())[:8]}-{NO_SURROUNDINGS}"


def _first_written(lines: Iterable[bytes]) -> bytes:
    return next(filter(bytes.strip, itertools.islice(lines, 10)), b"")


def _digest(rule: str, *lines: bytes) -> str:
    unspaced = (b"".join(line[:2000].split()) for line in lines)
    return hashlib.sha256(b"\n".join([rule.encode(), *unspaced])).hexdigest()
