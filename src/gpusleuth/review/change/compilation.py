"""How a file is compiled. What a rule needs is taken to hold until something shows otherwise."""

import functools
import os
import posixpath
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.records import Record
from gpusleuth.review.change.includes import Includes, names_in
from gpusleuth.review.change.pull_request import PullRequest
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.profile import Need, Profile

_DATABASE = "compile_commands.json"
_LLVM_HEADER = re.compile(r"(?:llvm|mlir|clang|lld)/")
_LLVM_FLAG = re.compile(r"(?i)llvm|mlir")
#: Their headers throw and use `typeid`, so no file that includes one is built without.
_THROWING_HEADER = re.compile(
    r"(?:pybind11|nanobind|torch|ATen|c10|boost/python|mlir/Bindings/Python)[/.]"
)
_ONLY_CPP = re.compile(rb"::|\b(?:namespace|class)\s+\w|\btemplate\s*<")
_FEATURE_IN_CODE = {
    "exceptions": re.compile(rb"\bthrow\b(?!\s*\(\s*\))|\btry\s*\{"),
    "rtti": re.compile(rb"\b(?:dynamic_cast|typeid)\b"),
}
_FEATURE_IN_CMAKE = {
    "exceptions": re.compile(rb"-fexceptions|LLVM_REQUIRES_EH\s+(?:ON|TRUE|1)"),
    "rtti": re.compile(rb"-frtti|LLVM_REQUIRES_RTTI\s+(?:ON|TRUE|1)"),
}


class _Command(Record, frozen=True):
    directory: str
    file: str
    command: str = ""
    arguments: tuple[str, ...] = ()

    @property
    def flags(self) -> list[str]:
        return list(self.arguments or shlex.split(self.command))[1:]


class Compilation:
    def __init__(self, pull: PullRequest, profile: Profile) -> None:
        self._pull = pull
        self._root = pull.head.repository.root
        self._includes = Includes(pull.head, [tree.prefix for tree in profile.vendored])
        self._has_checklist = bool(profile.checklist.path)
        self._known: dict[tuple[str, Need], bool] = {}

    def meets(self, file: SourceFile, needs: Iterable[Need]) -> bool:
        return not file.is_cpp or all(self._holds(file, need) for need in needs)

    def _holds(self, file: SourceFile, need: Need) -> bool:
        key = (file.path, need)
        if key not in self._known:
            if need == "c++":
                self._known[key] = not self._is_read_as_c(file)
            elif need == "llvm":
                self._known[key] = self._has_llvm(file)
            else:
                self._known[key] = self._is_built_without(file, need.removeprefix("no-"))
        return self._known[key]

    def _is_read_as_c(self, file: SourceFile) -> bool:
        if not file.is_header:
            return self._is_c_unit(file.path)
        is_guarded = b"__cplusplus" in file.lexed.code
        if _ONLY_CPP.search(file.lexed.code) and not is_guarded:
            return False
        # Such a header is for C programs too, even if the repository has none.
        if is_guarded and b'extern "C"' in file.lexed.uncommented:
            return True
        return any(map(self._is_c_unit, self._includes.users_of(file.path)))

    def _is_c_unit(self, path: str) -> bool:
        for command in self._commands.get(path, ()):
            if language := re.search(r"(?:^| )-x ?(\S+)", " ".join(command.flags)):
                return language[1] == "c"
        return path.endswith(".c")

    def _has_llvm(self, file: SourceFile) -> bool:
        if any(map(_LLVM_HEADER.match, names_in(file.lexed.uncommented))):
            return True
        if self._reaches([file.path], _LLVM_HEADER):
            return True
        if commands := self._commands_for(file):
            return all(map(self._names_llvm, commands))
        if not self._includes.names.get(file.path):
            return True
        folder = posixpath.dirname(file.path)
        beside = [path for path in self._includes.names if posixpath.dirname(path) == folder]
        # Bindings often sit beside code that links LLVM, and do not link it themselves.
        if self._reaches(beside, _LLVM_HEADER) and not self._reaches(beside, _THROWING_HEADER):
            return True
        # A part that does without LLVM shows only against a part that uses it.
        return not self._include_any(self._includes.names, _LLVM_HEADER)

    def _names_llvm(self, command: _Command) -> bool:
        """The checkout's own name, which may well be `torch-mlir`, says nothing."""
        flags = (flag.replace(str(self._root), "") for flag in command.flags)
        return any(_LLVM_FLAG.search(flag) for flag in flags if not flag.endswith(".o"))

    def _is_built_without(self, file: SourceFile, feature: str) -> bool:
        if commands := self._commands_for(file):
            return any(_switches_off(command, feature) for command in commands)
        before = SourceFile(file.path, self._pull.files[file.path].old_text)
        # Under a written checklist, an earlier use is only an earlier breach.
        if not self._has_checklist and _FEATURE_IN_CODE[feature].search(before.syntax.code):
            return False
        lists = posixpath.join(posixpath.dirname(file.path), "CMakeLists.txt")
        cmake = SourceFile(lists, self._pull.head.read(lists) or b"")
        if _FEATURE_IN_CMAKE[feature].search(cmake.lexed.uncommented):
            return False
        if self._reaches([file.path], _THROWING_HEADER):
            return False
        includers = self._includes.users_of(file.path) - {file.path}
        if includers and all(self._reaches([path], _THROWING_HEADER) for path in includers):
            return False
        return self._holds(file, "llvm")

    def _reaches(self, paths: Iterable[str], header: re.Pattern[str]) -> bool:
        return self._include_any(self._includes.reached_from(paths), header)

    def _include_any(self, paths: Iterable[str], header: re.Pattern[str]) -> bool:
        names = self._includes.names
        return any(header.match(name) for path in paths for name in names.get(path, ()))

    def _commands_for(self, file: SourceFile) -> list[_Command]:
        if not self._commands or not file.is_header:
            return self._commands.get(file.path, [])
        users = self._includes.users_of(file.path)
        return [command for path in users for command in self._commands.get(path, ())]

    @functools.cached_property
    def _commands(self) -> dict[str, list[_Command]]:
        """By the source's path in the repository. A pull request may not bring the database."""
        for database in (self._root / _DATABASE, *sorted(self._root.glob(f"*/{_DATABASE}"))):
            is_brought = database.relative_to(self._root).as_posix() in self._pull.touched
            if database.is_file() and not is_brought:
                return self._read(database)
        return {}

    def _read(self, database: Path) -> dict[str, list[_Command]]:
        try:
            listed = msgspec.json.decode(database.read_text("utf-8-sig"), type=list[_Command])
        except ValueError as error:
            remedy = "Configure the build again, or remove the file."
            raise InputError(f"{database} cannot be read: {error}", remedy) from None
        commands: dict[str, list[_Command]] = {}
        for command in listed:
            source = os.path.realpath(database.parent / command.directory / command.file)
            commands.setdefault(os.path.relpath(source, self._root), []).append(command)
        return commands


def _switches_off(command: _Command, feature: str) -> bool:
    switches = re.findall(rf"-f(no-)?{feature}\b", " ".join(command.flags))
    return switches[-1:] == ["no-"]
