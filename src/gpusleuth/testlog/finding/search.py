"""`gpusleuth tests`: find the tests that have to do with a keyword."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from gpusleuth.errors import GpusleuthError, InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.formats.build_folders import may_have_tests, with_tests
from gpusleuth.git import Repository
from gpusleuth.testlog.commands import selecting
from gpusleuth.testlog.finding import sources
from gpusleuth.testlog.finding.builds import BuildFolder
from gpusleuth.testlog.results import Candidate, FoundTests

MAX_SOURCE_BYTES = 8 * 10**6
_BEST_FIRST = ("name", "path", "body")
_PYTEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_ADD_TEST = re.compile(r'(?im)^[ \t]*add_test\s*\(\s*(?>(?:NAME\s+)?)"?([\w./+-]+)"?\s[^)]{0,2000}')
_LIT_CONFIGS = ("lit.cfg.py", "lit.cfg")
_UNKNOWN_PROGRAM = "./TEST_PROGRAM"


def find_tests(
    keyword: str,
    *,
    repo: str | Path | None = None,
    build_dirs: Sequence[str | Path] = (),
    listener: Listener = SILENT,
) -> FoundTests:
    """Find tests with `keyword`, in any case, in their name, their file's path or their body.

    It looks in the checkout's sources and at CTest's entries in `build_dirs`, which default to the
    CMake build folders in the checkout. No test is run, and nothing is written there.
    """
    if not keyword.strip():
        raise InputError("The keyword is empty.", "Give part of a test's or a function's name.")
    repository = Repository.around(repo)
    folders = [Path(folder).resolve() for folder in build_dirs]
    for folder in folders:
        if not may_have_tests(folder):
            raise InputError(f"{folder} is not a CMake build folder.", "Configure it first.")
    builds = [BuildFolder(folder) for folder in folders or with_tests(repository.root)]
    search, warnings = _Search(keyword.strip(), repository, builds), []
    found = list(search.in_sources())
    for build in builds:
        try:
            found = search.with_entries(found, build)
        except GpusleuthError as error:
            warnings.append(f"CTest's entries in {build.root} are left out: {error.message}")
            listener.warn(warnings[-1])
    return FoundTests(
        keyword=keyword,
        tests=sorted(found, key=lambda test: _BEST_FIRST.index(test.matched)),
        build_dirs=[str(build.root) for build in builds],
        warnings=warnings,
    )


@dataclass(frozen=True)
class _Search:
    keyword: str
    repository: Repository
    builds: list[BuildFolder]

    def in_sources(self) -> Iterator[Candidate]:
        for path in self._files():
            file = self.repository.root / path
            if not file.is_file() or file.stat().st_size > MAX_SOURCE_BYTES:
                continue
            data = file.read_bytes()
            if b"RUN:" in data and (suite := _lit_suite_around(file.parent, self.repository.root)):
                yield from self._lit_test(path, suite, data.decode(errors="replace"))
            elif _PYTEST_FILE.fullmatch(file.name):
                yield from self._matching(sources.in_python(data, path), path)
            elif file.name == "CMakeLists.txt" and not self.builds:
                yield from self._added_tests(path, data.decode(errors="replace"))
            elif file.suffix in sources.CPP_SUFFIXES:
                yield from self._matching(sources.in_cpp(data.decode(errors="replace")), path)

    def with_entries(self, found: list[Candidate], build: BuildFolder) -> list[Candidate]:
        """Where CTest knows a test, its command is the better one: it sets folder and variables."""
        positions = {test.name: position for position, test in enumerate(found) if test.path}
        merged = list(found)
        for entry in build.entries():
            command = _ctest_command(self._short(build.root), entry.name)
            words = " ".join(os.path.basename(word) for word in entry.command)
            position = positions.get(entry.name)
            if position is not None and (build is self.builds[0] or found[position].note):
                merged[position] = replace(found[position], command=command, note=None)
            elif matched := self._match(f"{entry.name} {entry.labels}", "", words):
                merged.append(Candidate(entry.name, "ctest", None, None, matched, command))
        return merged

    def _files(self) -> list[str]:
        """git narrows them down first, which keeps a large monorepo quick."""
        git = self.repository
        # In the source, the halves of `Suite.Name` stand apart.
        needle = max(self.keyword.split("."), key=len)
        holding: set[str] = set()
        for scope in ("--recurse-submodules", "--untracked"):
            grep = git.run("grep", scope, "-lzIiF", "-e", needle, check=False)
            holding.update(os.fsdecode(grep.stdout).split("\0"))
        listed = git.paths("ls-files", "-z", "--recurse-submodules")
        listed += git.paths("ls-files", "-z", "--others", "--exclude-standard")
        built = tuple(f"{self._short(build.root)}/" for build in self.builds)
        return [
            path
            for path in dict.fromkeys(listed)
            if (path in holding or self._is_in(path)) and not path.startswith(built)
        ]

    def _is_in(self, text: str) -> bool:
        return self.keyword.casefold() in text.casefold()

    def _match(self, name: str, path: str, body: str) -> Literal["name", "path", "body"] | None:
        if self._is_in(name):
            return "name"
        return "path" if self._is_in(path) else "body" if self._is_in(body) else None

    def _matching(self, declared: Iterator[sources.Declared], path: str) -> Iterator[Candidate]:
        for test in declared:
            if matched := self._match(
                f"{test.name.removeprefix(path)} {test.tags}", path, test.body
            ):
                program, note = ("pytest", None) if test.runner == "pytest" else self._program(path)
                command = shlex.join([program, *test.arguments])
                yield Candidate(test.name, test.runner, path, test.line, matched, command, note)

    def _added_tests(self, path: str, text: str) -> Iterator[Candidate]:
        """With no build folder to ask, the entries whose names are spelt out."""
        for call in _ADD_TEST.finditer(text):
            if matched := self._match(call[1], path, call[0]):
                line, note = text.count("\n", 0, call.start()) + 1, "Configure `build` first."
                command = _ctest_command("build", call[1])
                yield Candidate(call[1], "ctest", path, line, matched, command, note)

    def _program(self, path: str) -> tuple[str, str | None]:
        source = (self.repository.root / path).resolve()
        programs = [build.programs[source] for build in self.builds if source in build.programs]
        if not programs:
            return _UNKNOWN_PROGRAM, f"No build folder tells which program {_UNKNOWN_PROGRAM} is."
        program = max(programs, key=Path.exists)
        note = None if program.exists() else "The program has not been built yet."
        return os.path.join(".", self._short(program)), note

    def _lit_test(self, path: str, suite: Path, text: str) -> Iterator[Candidate]:
        file = self.repository.root / path
        if "Inputs" in file.parts or not (matched := self._match(file.name, path, text)):
            return
        lit, target = "lit", file
        for build in self.builds:
            # A suite that CMake configures is run from the build folder's copy of its layout.
            if build.source_folder and suite.is_relative_to(build.source_folder):
                configured = build.root / suite.relative_to(build.source_folder)
                if any(configured.glob("lit.site.cfg*")):
                    target = configured / file.relative_to(suite)
            if (build.root / "bin" / "llvm-lit").exists():
                lit, target = self._short(build.root / "bin" / "llvm-lit"), file
                break
        is_unconfigured = (lit, target) == ("lit", file) and any(suite.glob("lit.site.cfg*.in"))
        note = "The suite needs a configured build folder." if is_unconfigured else None
        line = text.count("\n", 0, text.index("RUN:")) + 1
        yield Candidate(
            path, "lit", path, line, matched, shlex.join([lit, "-v", self._short(target)]), note
        )

    def _short(self, path: Path) -> str:
        root = self.repository.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _ctest_command(folder: str, name: str) -> str:
    chosen = selecting.arguments("ctest", [name])
    return shlex.join(
        ["ctest", "--test-dir", folder, *chosen, "--output-on-failure", "--no-tests=error"]
    )


def _lit_suite_around(folder: Path, root: Path) -> Path | None:
    if any((folder / name).exists() for name in _LIT_CONFIGS):
        return folder
    return None if folder == root else _lit_suite_around(folder.parent, root)
