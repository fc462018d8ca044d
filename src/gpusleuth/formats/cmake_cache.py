"""Read `CMakeCache.txt`."""

import re
from dataclasses import dataclass
from pathlib import Path

from gpusleuth.formats.paths import read_text_if_any

CACHE_FILE = "CMakeCache.txt"

_ENTRY = re.compile(r'(^//.*\n)?^("[^"\n]+"|[^#/\n:][^:\n]*):(\w+)=(.*)$', re.MULTILINE)
_UNDECLARED = "No help, variable specified on the command line."


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    value: str
    #: Given with -D and declared nowhere, so certainly the user's own choice.
    is_undeclared: bool


def read_cache(build_dir: str | Path) -> dict[str, CacheEntry]:
    """Empty for a folder that CMake did not make."""
    text = read_text_if_any(f"{build_dir}/{CACHE_FILE}")
    return {
        name.strip('"'): CacheEntry(kind, _unquoted(value), _is_undeclared(kind, comment))
        for comment, name, kind, value in _ENTRY.findall(text)
    }


def cache_values(build_dir: str | Path) -> dict[str, str]:
    return {name: entry.value for name, entry in read_cache(build_dir).items()}


def source_folder(build_dir: Path) -> Path | None:
    home = cache_values(build_dir).get("CMAKE_HOME_DIRECTORY")
    return Path(home).resolve() if home else None


def _is_undeclared(kind: str, comment: str) -> bool:
    """Newer versions of CMake put help of their own above the variables that they know."""
    return kind == "UNINITIALIZED" or _UNDECLARED in comment


def _unquoted(value: str) -> str:
    """CMake quotes a value only to protect blanks at its end."""
    return value[1:-1] if re.fullmatch(r"'.*\s'", value) else value
