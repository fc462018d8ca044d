"""What a step reads and writes, as far as its command line and its sources tell."""

import functools
import glob
import os
import re
import shutil
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from gpusleuth.stale import options, shell
from gpusleuth.stale.graph import Step
from gpusleuth.stale.includes import Scanner, SearchPath
from gpusleuth.stale.paths import SOURCE, absolute, read_text
from gpusleuth.stale.shell import Invocation

Role = Literal["compile", "link", "generator", "sub-build"]
Via = Literal["program", "include", "argument", "linker-script", "depfile", "rules", "trace"]

_COMPILER = re.compile(
    r"(.*-)?(cc|c\+\+|gcc|g\+\+|(amd)?clang(\+\+)?|nvcc|nvc\+\+|hipcc|icp?x|cpp|as|ld(\.\w+)?)"
    r"(-[\d.]+)?"
)
_TABLEGEN = re.compile(r".*tblgen(-[\d.]+)?")
_ARCHIVER = re.compile(r"(.*-)?(ar|ranlib|strip)(-[\d.]+)?")
_INTERPRETER = re.compile(r"(ba|da)?sh|python[\d.]*|perl|ruby|node")
_BUILD_TOOLS = {"make", "gmake", "ninja"}
_READS_NOTHING = {
    *(":", "true", "echo", "printf", "touch", "mkdir", "rm", "chmod", "ln", "test", "[", "set"),
    *("echo_append", "make_directory", "remove", "remove_directory", "touch_nocreate", "sleep"),
    *("create_symlink", "cmake_symlink_library", "cmake_symlink_executable", "tr"),
    *("cmake_transform_depfile", "cmake_echo_color", "cmake_ninja_dyndep"),
}
_COPIES = {"cp", "mv", "copy", "copy_if_different", "rename"}
_READS_ARGUMENTS = {"cat", "cmp", "compare_files", "head", "tail", "od", "cut", "wc", "sort"}
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_EXTERNAL_PROJECT = re.compile(r"-stamp/.*-(\w+)$")
_ANOTHER_BUILD = "it runs another build; check that build's folder too"


@dataclass(frozen=True)
class Read:
    path: str
    via: Via
    certain: bool = True


@dataclass
class Reads:
    role: Role = "generator"
    files: dict[str, Read] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    #: The folders in which its programs run.
    folders: list[str] = field(default_factory=list)
    search: SearchPath | None = None
    #: Why there may be reads beyond `files`; empty when there are none.
    unknown: str = ""

    def add(self, path: str, via: Via, certain: bool = True) -> None:
        if path not in self.written and not (path in self.files and self.files[path].certain):
            self.files[path] = Read(path, via, certain)


class CommandReader:
    def __init__(self, root: str, compilers: Collection[str]) -> None:
        self._root, self._compilers = root, compilers
        self._known: dict[Hashable, Reads] = {}
        self._which = functools.cache(shutil.which)
        self.scanner = Scanner()

    def reads(self, step: Step) -> Reads:
        """Compiles of one shape share their answer, which leaves out their own sources."""
        if step not in self._known:
            shape = step.shape if len(step.discovered) else None
            found = self._known[step] = self._known.get(shape) or self._read_command(step)
            if shape and found.role == "compile":
                self._known[shape] = found
        return self._known[step]

    def embedded(self, step: Step) -> list[Read]:
        """What a compile's inline `.incbin` pulls in, such as a code object. No depfile has it."""
        search = self.reads(step).search
        source = next(filter(SOURCE.fullmatch, step.inputs), None)
        if not source or not search or not step.recipe or not _mentions_incbin(source):
            return []
        spelled = [name for word, name in self.scanner.directives(source) if word == ".incbin"]
        # The name often comes from a macro.
        defines = options.values(shell.split_words(step.recipe.command), "-D")
        spelled += [value for _, _, value in (d.partition("=") for d in defines) if '"' in value]
        candidates = (search.candidates(".incbin", name, source) for name in spelled)
        found = (next(filter(os.path.isfile, paths), None) for paths in candidates)
        return [Read(path, "include") for path in found if path]

    def _read_command(self, step: Step) -> Reads:
        assert step.recipe
        if stage := _EXTERNAL_PROJECT.search(step.output):
            return Reads("sub-build", unknown=_ANOTHER_BUILD if stage[1] == "build" else "")
        reads = Reads()
        roles = set()
        for call in shell.invocations(step.recipe.command, self._root):
            reads.folders.append(call.cwd)
            reads.written.update(call.redirected_out)
            for path in call.redirected_in:
                reads.add(path, "argument")
            roles.add(self._read_call(call, step, reads))
            if call.computed:
                reads.unknown = reads.unknown or "the shell computes a part of its command"
        ranked: tuple[Role, ...] = ("sub-build", "generator", "compile", "link")
        reads.role = next((role for role in ranked if role in roles), "generator")
        if reads.role == "compile":
            reads.unknown = ""
            # Files named after the object, such as its module map, are not those of its shape.
            reads.files = {p: r for p, r in reads.files.items() if not p.startswith(step.output)}
        return reads

    def _read_call(self, call: Invocation, step: Step, reads: Reads) -> Role | None:
        """Return the role that the call gives its step: None for mere file handling."""
        name, arguments = call.program, call.arguments
        if name == "cmake" and arguments[:1] == ["-E"] and len(arguments) > 1:
            name, arguments = arguments[1], arguments[2:]
        if name in _BUILD_TOOLS or (name == "cmake" and "--build" in arguments):
            reads.unknown = _ANOTHER_BUILD
            return "sub-build"
        if name in _READS_NOTHING or "".join(arguments[-1:]).endswith("/cmake_clean_target.cmake"):
            return None
        if name in _COPIES or name in _READS_ARGUMENTS:
            _read_operands(call.cwd, arguments, reads, last_is_written=name in _COPIES)
            return None
        if _ARCHIVER.fullmatch(name):
            return "link"
        self._add_program(call.words[0], call.cwd, reads)
        if _TABLEGEN.fullmatch(name):
            return self._read_tablegen(call, reads)
        lists_headers = "-c" in arguments and not {"-MD", "-MMD"}.isdisjoint(arguments)
        if lists_headers or _COMPILER.fullmatch(name) or call.words[0] in self._compilers:
            return self._read_compiler(call, step, reads)
        if _INTERPRETER.fullmatch(name) or "-P" in arguments:
            self._add_script(call, reads)
        for path, use in options.named_files(call.cwd, arguments):
            if use == "written":
                reads.written.add(path)
            else:
                reads.add(path, "argument", certain=False)
        reads.unknown = reads.unknown or f"what {name} reads cannot be told without running it"
        return "generator"

    def _add_program(self, word: str, cwd: str, reads: Reads) -> None:
        path = absolute(cwd, word) if "/" in word else self._which(word)
        if path and word.rpartition("/")[2] not in shell.SHELLS:
            reads.add(path, "program")

    def _add_script(self, call: Invocation, reads: Reads) -> None:
        arguments = call.arguments
        start = arguments.index("-P") if "-P" in arguments else 0
        script = next((word for word in arguments[start:] if not word.startswith("-")), "")
        if os.path.isfile(path := absolute(call.cwd, script)):
            reads.add(path, "program")

    def _read_tablegen(self, call: Invocation, reads: Reads) -> Role:
        arguments = call.arguments
        folders = tuple(absolute(call.cwd, folder) for folder in options.values(arguments, "-I"))
        sources = [absolute(call.cwd, word) for word in arguments if word.endswith(".td")]
        search = SearchPath(call.cwd, folders, is_tablegen=True)
        self._scan(sources + call.redirected_in, search, arguments, reads)
        reads.written.update(absolute(call.cwd, name) for name in options.values(arguments, "-o"))
        return "generator"

    def _read_compiler(self, call: Invocation, step: Step, reads: Reads) -> Role:
        arguments = list(_with_response_files(call, reads))
        _read_compiler_options(call.cwd, arguments, reads)
        sources = options.sources(call.cwd, arguments)
        if not sources:
            return "link"
        reads.search = options.search_path(call.cwd, arguments)
        if _depfile_suffices(arguments, sources, step):
            for source in sources:
                reads.files.pop(source, None)
            return "compile"
        forced = [absolute(call.cwd, name) for name in options.values(arguments, "-include")]
        self._scan([*filter(os.path.isfile, forced), *sources], reads.search, arguments, reads)
        return "generator"

    def _scan(self, sources: list[str], search: SearchPath, words: list[str], reads: Reads) -> None:
        defines = {value.partition("=")[0] for value in options.values(words, "-D")}
        scan = self.scanner.scan(sources, search, defines)
        for source in sources:
            reads.add(source, "argument")
        for path, certain in scan.found.items():
            reads.add(path, "include", certain)
        reads.absent |= scan.absent
        if not scan.complete:
            reads.unknown = "a macro names one of its includes"
        elif not sources or not all(map(os.path.isfile, sources)):
            reads.unknown = "its source is not there to be scanned"


def _mentions_incbin(source: str) -> bool:
    try:
        with open(source, "rb", buffering=0) as file:
            return b".incbin" in file.readall()
    except OSError:
        return False


def _read_compiler_options(cwd: str, arguments: list[str], reads: Reads) -> None:
    is_link = "-c" not in arguments
    for path, use in options.named_files(cwd, arguments):
        if use == "written":
            reads.written.add(path)
        # A shared library is not copied into the output, so a change to it needs no new link.
        elif use != "macro" and not (is_link and _SHARED_LIBRARY.search(path)):
            reads.add(path, "linker-script" if use == "linker-script" else "argument")
    for path in options.static_libraries(cwd, arguments) if is_link else ():
        reads.add(path, "argument")


def _depfile_suffices(arguments: list[str], sources: list[str], step: Step) -> bool:
    """Whether the compiler lists all that it reads, and the build tool takes up that list."""
    # No depfile has what the assembler pulls in, and -MMD leaves out -isystem folders.
    if any(source.endswith((".s", ".S")) for source in sources):
        return False
    lists_all = any(word == "-MD" or word.startswith("-Wp,-MD") for word in arguments)
    lists_own = "-MMD" in arguments and not options.values(arguments, "-isystem")
    is_taken_up = len(step.discovered) > 0 or not os.path.exists(step.output)
    return (lists_all or lists_own) and is_taken_up


def _with_response_files(call: Invocation, reads: Reads) -> Iterator[str]:
    for before, word in zip(call.words, call.arguments, strict=False):
        names_options = word.startswith("@") or before == "--options-file"
        if names_options and os.path.isfile(path := absolute(call.cwd, word.removeprefix("@"))):
            reads.add(path, "argument")
            yield from shell.split_words(read_text(path))
        else:
            yield word


def _read_operands(cwd: str, arguments: list[str], reads: Reads, *, last_is_written: bool) -> None:
    paths = [absolute(cwd, word) for word in arguments if not word.startswith("-")]
    written = paths.pop() if last_is_written and paths else None
    for path in paths:
        for match in glob.glob(path) if "*" in path else [path]:
            if os.path.isdir(match):
                reads.unknown = "it reads a whole folder"
            elif os.path.isfile(match):
                reads.add(match, "argument")
    reads.written.update([written] if written else [])
