"""Read an existing CMake build folder, without changing it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpusleuth.errors import InputError

_ENTRY = re.compile(r'((?:^//.*\n)*)^("[^"\n]+"|[^#/\n:][^:\n]*):(\w+)=(.*)$', re.MULTILINE)
_UNDECLARED = "No help, variable specified on the command line."
_GENERATED_FILES = ("build.ninja", "CMakeFiles/Makefile.cmake", "**/flags.make", "**/build.make")


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    value: str
    #: Given with -D and declared nowhere, so certainly the user's own choice.
    is_undeclared: bool


def read_cache(folder: Path) -> dict[str, CacheEntry]:
    file = folder / "CMakeCache.txt"
    text = file.read_text(errors="replace") if file.exists() else ""
    return {
        name.strip('"'): CacheEntry(kind, _unquoted(value), _UNDECLARED in comment)
        for comment, name, kind, value in _ENTRY.findall(text)
    }


def _unquoted(value: str) -> str:
    """CMake quotes a value only to protect blanks at its end."""
    return value[1:-1] if re.fullmatch(r"'.*\s'", value) else value


class CMakeFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.cache = read_cache(self.path)
        if "CMAKE_HOME_DIRECTORY" not in self.cache:
            raise InputError(
                f"{path} is not a CMake build folder: it has no CMakeCache.txt.",
                "Configure the project with CMake first, and pass that folder.",
            )
        self.source = Path(self.value("CMAKE_HOME_DIRECTORY")).resolve()
        self.generator = self.value("CMAKE_GENERATOR")
        self.prefix = self.value("CMAKE_INSTALL_PREFIX").rstrip("/")
        self.project = self.value("CMAKE_PROJECT_NAME") or self.source.name

    def value(self, name: str) -> str:
        return self.cache[name].value if name in self.cache else ""

    @cached_property
    def settings(self) -> dict[str, CacheEntry]:
        """The entries that a user can set."""
        return {n: e for n, e in self.cache.items() if e.kind not in ("INTERNAL", "STATIC")}

    @cached_property
    def rules(self) -> str:
        """The generated build rules, in which every path that the build uses is spelt out."""
        text = self._read(*_GENERATED_FILES, "**/link.txt")
        return text.replace("$ ", " ").replace("\\ ", " ")

    @cached_property
    def install_rules(self) -> str:
        return self._read("**/cmake_install.cmake")

    @cached_property
    def installed_files(self) -> list[str]:
        """What the last install from this folder wrote."""
        return self._read("install_manifest.txt").splitlines()

    def has_target(self, name: str) -> bool:
        rules = self._read("build.ninja", "Makefile")
        return re.search(rf"(?m)^(?:build )?{re.escape(name)} ?:", rules) is not None

    def _read(self, *patterns: str) -> str:
        files = [file for pattern in patterns for file in sorted(self.path.glob(pattern))]
        return "\n".join(file.read_text(errors="replace") for file in files)
