"""Read `.ninja_log` and `.ninja_deps`."""

import os
import re
from dataclasses import dataclass

import numpy as np

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import absolute, read_bytes, read_text_if_any
from gpusleuth.stale.graph import HeaderTable, Ids

#: The versions of Ninja that write each format of `.ninja_log`.
LOG_WRITERS = {5: ("1.10", "1.11"), 6: ("1.12",), 7: ("1.13",)}

_DEPS_SIGNATURE = b"# ninjadeps\n"
_DEPS_VERSION = 4
_IS_DEPS_RECORD = 1 << 31
_LOG_HEADER = re.compile(r"# ninja log v(\d{1,9})\n")
_LOG_ENTRY = re.compile(r"^(\d{1,12})\t(\d{1,12})\t(\d{1,19})\t([^\t\n]++)\t\w++\n", re.M)
_REMEDY = "gpusleuth reads the logs of Ninja 1.10 to 1.13. Build the folder with one of those."


@dataclass(frozen=True)
class BuildLog:
    """The last entry of each output, as the manifest spells it. Times are in nanoseconds."""

    version: int | None
    times: dict[str, int]
    durations: dict[str, int]


def read_build_log(path: str) -> BuildLog:
    text = read_text_if_any(path)
    if not text:
        return BuildLog(None, {}, {})
    header = _LOG_HEADER.match(text)
    if not header or int(header[1]) not in LOG_WRITERS:
        first_line = text[:40].partition("\n")[0]
        raise InputError(f"{path} has the unknown format {first_line!r}.", _REMEDY)
    entries = _LOG_ENTRY.findall(text)
    times = {name: int(time) for _, _, time, name in entries}
    durations = {name: (int(end) - int(start)) * 10**6 for start, end, _, name in entries}
    return BuildLog(int(header[1]), times, durations)


def read_deps_log(path: str, root: str, table: HeaderTable) -> dict[str, Ids]:
    """What each output was last found to read."""
    data = read_bytes(path) if os.path.isfile(path) else b""
    if not data:
        return {}
    _check_deps_header(path, data)
    words = np.frombuffer(data, np.int32, len(data) // 4)
    names, spans = _records(data)
    paths = [absolute(root, name) for name in names]
    entries = [words[start:end] for start, end in spans.values()]
    listed = np.concatenate([np.array(list(spans), np.uint32).view(np.int32), *entries])
    is_in_range = not len(listed) or 0 <= listed.min() <= listed.max() < len(paths)
    if not is_in_range or "\0" in "".join(names):
        raise InputError(f"{path} is damaged.", "Build once more: Ninja will write it again.")
    # The log also names outputs, and headers that nothing reads any more.
    read = np.zeros(len(paths), bool)
    read[listed[len(spans) :]] = True
    ids = np.zeros(len(paths), np.int32)
    ids[read] = table.add(paths[index] for index in np.flatnonzero(read).tolist())
    renumbered = ids[listed]
    found, start = {}, len(spans)
    for output, entry in zip(spans, entries, strict=True):
        found[paths[output]] = renumbered[start : start + len(entry)]
        start += len(entry)
    return found


def _check_deps_header(path: str, data: bytes) -> None:
    if not data.startswith(_DEPS_SIGNATURE):
        raise InputError(f"{path} has the unknown format {data[:12]!r}.", _REMEDY)
    if (version := int.from_bytes(data[12:16], "little")) != _DEPS_VERSION:
        raise InputError(f"{path} has the unknown format 'ninjadeps v{version}'.", _REMEDY)


def _records(data: bytes) -> tuple[list[str], dict[int, tuple[int, int]]]:
    """The paths, and where each output's list lies. Like Ninja, it drops a torn last record."""
    words = memoryview(data)[: len(data) // 4 * 4].cast("I")
    names: list[str] = []
    spans: dict[int, tuple[int, int]] = {}
    at = 4
    while at < len(words):
        head = words[at]
        end = at + 1 + (head & ~_IS_DEPS_RECORD) // 4
        if end > len(words) or end < at + (4 if head & _IS_DEPS_RECORD else 3):
            break
        if head & _IS_DEPS_RECORD:
            spans[words[at + 1]] = (at + 4, end)
        else:
            name = data[at * 4 + 4 : end * 4 - 4].rstrip(b"\0")
            names.append(name.decode(errors="surrogateescape"))
        at = end
    return names, spans
