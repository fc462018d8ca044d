"""Read an existing CMake build folder, without changing it."""

import re
from functools import cached_property
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.formats.cmake_cache import CacheEntry, cache_values, read_cache
from gpusleuth.formats.ninja_configurations import built_configurations

#: With several configurations, the rules of each are in a file of their own.
_NINJA_FILES = ("build*.ninja", "CMakeFiles/impl-*.ninja", "CMakeFiles/common.ninja")
_GENERATED_FILES = (*_NINJA_FILES, "CMakeFiles/Makefile.cmake", "**/flags.make", "**/build.make")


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
    def configuration(self) -> str | None:
        """Of a folder that has several, the one that was built last, or else the default one."""
        if self.generator != "Ninja Multi-Config":
            return None
        built = built_configurations(str(self.path), cache_values(self.path))
        default = re.search(r"impl-(.+)\.ninja", self._read("build.ninja"))
        return next(iter(built), default[1] if default else None)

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
        rules = self._read(*_NINJA_FILES, "Makefile")
        return re.search(rf"(?m)^(?:build )?{re.escape(name)} ?:", rules) is not None

    def _read(self, *patterns: str) -> str:
        files = [file for pattern in patterns for file in sorted(self.path.glob(pattern))]
        return "\n".join(file.read_text(errors="replace") for file in files)
