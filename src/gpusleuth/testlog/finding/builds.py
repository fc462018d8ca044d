"""What a CMake build folder knows: which program each source goes into, and CTest's entries."""

import functools
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gpusleuth import process, tools
from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.formats import cmake_cache
from gpusleuth.formats.build_folders import CTEST_FILE, NINJA_FILE
from gpusleuth.formats.ninja_manifest import Manifest

_MAKE_OBJECT = re.compile(r'"([^"\n]+)" "([^"\n]+\.o)"')
_SUBDIRS = re.compile(r'(?m)^subdirs\("(.+)"\)')
_INCLUDE = re.compile(r'include\("(.+)"\)')


class _Property(msgspec.Struct):
    name: str
    value: object = None


class Entry(msgspec.Struct):
    name: str
    command: list[str] = msgspec.field(default_factory=list)
    properties: list[_Property] = msgspec.field(default_factory=list)

    @property
    def labels(self) -> str:
        return " ".join(str(item.value) for item in self.properties if item.name == "LABELS")


class _Entries(msgspec.Struct):
    tests: list[Entry]


@dataclass(frozen=True)
class BuildFolder:
    root: Path

    @functools.cached_property
    def source_folder(self) -> Path | None:
        return cmake_cache.source_folder(self.root)

    @functools.cached_property
    def programs(self) -> dict[Path, Path]:
        """By source file, from the link steps of Ninja or of Make."""
        if (self.root / NINJA_FILE).exists():
            sources, links = self._ninja_steps()
        else:
            sources, links = self._make_steps()
        return {
            sources[part].resolve(): program
            for program, parts in reversed(links)
            for part in parts
            if part in sources
        }

    def entries(self) -> list[Entry]:
        """CTest writes where it runs, so it is run on a copy of the files that define the tests."""
        if not (self.root / CTEST_FILE).exists():
            return []
        with tempfile.TemporaryDirectory(prefix="gpusleuth-tests-") as scratch:
            Path(scratch, CTEST_FILE).write_text(
                _definitions(self.root, set()), errors="surrogateescape"
            )
            shown = process.capture(
                [tools.require("ctest"), "--show-only=json-v1"], cwd=Path(scratch), timeout=120
            )
        try:
            return msgspec.json.decode(shown.text, type=_Entries).tests
        except msgspec.DecodeError as error:
            raise CommandFailed(f"CTest's list of tests cannot be read: {error}") from None

    def _ninja_steps(self) -> tuple[dict[Path, Path], list[tuple[Path, list[Path]]]]:
        try:
            edges = Manifest(str(self.root.absolute())).edges
        except InputError:
            # One damaged folder must not hide the tests that the sources and other folders show.
            return {}, []
        sources, links = {}, []
        for edge in edges:
            output, inputs = edge.outputs[0], edge.inputs[: edge.explicit_inputs]
            if "_EXECUTABLE_LINKER" in edge.rule_name:
                links.append((self.root / output, [self.root / name for name in inputs]))
            elif "_COMPILER" in edge.rule_name and inputs:
                sources[self.root / output] = self.root / inputs[0]
        return sources, links

    def _make_steps(self) -> tuple[dict[Path, Path], list[tuple[Path, list[Path]]]]:
        sources, links = {}, []
        for target in _text(self.root / "CMakeFiles" / "TargetDirectories.txt").splitlines():
            for source, part in _MAKE_OBJECT.findall(_text(Path(target, "DependInfo.cmake"))):
                sources[self.root / part] = Path(source)
            rules = _text(Path(target, "build.make"))
            if linked := re.search(r'Linking \w+ executable ([^"\n]+)', rules):
                parts = re.findall(r"(?m)^[^\s#][^:\n]*: (.+\.o)$", rules)
                program = Path(os.path.normpath(Path(target).parent.parent / linked[1]))
                links.append((program, [self.root / part.replace("\\ ", " ") for part in parts]))
        return sources, links


def _definitions(folder: Path, seen: set[Path]) -> str:
    if folder.resolve() in seen:
        return ""
    seen.add(folder.resolve())
    text = _INCLUDE.sub(_without_discovery, _text(folder / CTEST_FILE))
    return _SUBDIRS.sub(lambda subdir: _definitions(folder / subdir[1], seen), text)


def _without_discovery(include: re.Match[str]) -> str:
    """PRE_TEST discovery would run the program and write its list: read the last list instead."""
    script = _text(include[1])
    nested = _INCLUDE.findall(script)
    if not any("discover_tests_impl(" in text for text in [script, *map(_text, nested)]):
        return include[0]
    lists = dict.fromkeys(path for path in nested if path.endswith("_tests.cmake"))
    return "\n".join(f'include("{path}" OPTIONAL)' for path in lists)


def _text(file: Path | str) -> str:
    return Path(file).read_text(errors="surrogateescape") if os.path.isfile(file) else ""
