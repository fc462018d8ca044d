"""The `-D` options that CMake says it did not use. It says so once, when it first sees them."""

import re
from pathlib import Path

_WARNING = re.compile(
    r"Manually-specified variables were not used by the project:\s*\n((?: {4}\S+\r?\n)+)"
)


def named_in(log: Path, start: int) -> list[str]:
    """In the part of the log from the offset `start`."""
    with log.open("rb") as file:
        file.seek(start)
        output = file.read().decode(errors="replace")
    return [name for names in _WARNING.findall(output) for name in names.split()]
