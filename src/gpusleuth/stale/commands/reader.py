"""Work out what a step reads and writes, from its command line and its sources."""

import functools
import os
import re
import shutil
from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Literal

from gpusleuth.formats.paths import SOURCE, absolute, is_under, name_of, read_text
from gpusleuth.stale.commands import options, shell, toolchain
from gpusleuth.stale.commands.includes import Scanner, SearchPath
from gpusleuth.stale.commands.reads import Reads, Role
from gpusleuth.stale.commands.shell import Invocation
from gpusleuth.stale.commands.utilities import read_operands, read_utility
from gpusleuth.stale.graph import Step

_COMPILER = re.compile(
    r"(.*-)?(cc|c\+\+|gcc|g\+\+|(amd)?clang(\+\+)?|nvcc|nvc\+\+|hipcc|icp?x|cpp|as|ld(\.\w+)?)"
    r"(-[\d.]+)?"
)
_TABLEGEN = re.compile(r".*tblgen(-[\d.]+)?")
ARCHIVER = re.compile(r"(.*-)?(ar|ranlib|strip)(-[\d.]+)?")
_INTERPRETER = re.compile(r"(ba|da)?sh|python[\d.]*|perl|ruby|node")
_SCANNABLE = re.compile(rf"{SOURCE.pattern}|.*\.(h|hh|hpp|cuh|ptx|ll|bc)")
_OFFLOADING = ("--offload-arch", "--cuda-gpu-arch", "--amdgpu-target", "-fopenmp-targets", "-fsycl")
_BUILD_TOOLS = {"make", "gmake", "ninja"}
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_EXTERNAL_PROJECT = re.compile(r"-stamp/.*-(\w+)$")
_ANOTHER_BUILD = "it runs another build; check that build's folder too"


class CommandReader:
    def __init__(self, root: str, compilers: Collection[str]) -> None:
        self._root, self._compilers = root, compilers
        self._known: dict[Hashable, Reads] = {}
        self._which = functools.cache(shutil.which)
        self._is_script = functools.cache(_is_script)
        self._resolved = functools.cache(os.path.realpath)
        self.scanner = Scanner()

    def reads(self, step: Step) -> Reads:
        """Compiles of one shape share their answer, which leaves out their own sources."""
        if step not in self._known:
            shape = step.shape if len(step.discovered) else None
            found = self._known[step] = self._known.get(shape) or self._read_command(step)
            if shape and found.role == "compile":
                self._known[shape] = found
        return self._known[step]

    def compiler_calls(self, step: Step) -> Iterator[Invocation]:
        """With their response files spelled out."""
        for call in shell.invocations(step.recipe.command if step.recipe else "", self._root):
            if self._is_compiler(call):
                yield replace(call, words=[call.words[0], *with_response_files(call, Reads())])

    def _read_command(self, step: Step) -> Reads:
        assert step.recipe
        if stage := _EXTERNAL_PROJECT.search(step.output):
            return Reads("sub-build", unknown=_ANOTHER_BUILD if stage[1] == "build" else "")
        reads = Reads()
        roles, is_computed = set(), False
        for call in shell.invocations(step.recipe.command, self._root):
            reads.folders.append(call.cwd)
            reads.written.update(call.redirected_out)
            for path in call.redirected_in:
                reads.add(path, "argument")
            roles.add(self._read_call(call, step, reads))
            is_computed |= call.computed
        ranked: tuple[Role, ...] = ("sub-build", "generator", "compile", "link")
        reads.role = next((role for role in ranked if role in roles), "generator")
        if reads.role in ("compile", "link"):
            reads.unknown = ""
        if is_computed:
            reads.unknown = reads.unknown or "the shell computes a part of its command"
        if reads.role == "compile":
            # Files named after the object, such as its module map, are not those of its shape.
            reads.files = {p: r for p, r in reads.files.items() if not p.startswith(step.output)}
        return reads

    def _read_call(self, call: Invocation, step: Step, reads: Reads) -> Role | None:
        """Return the role that the call gives its step: None for mere file handling."""
        name, arguments = call.program, call.arguments
        if name in _BUILD_TOOLS or (name == "cmake" and "--build" in arguments):
            reads.unknown = _ANOTHER_BUILD
            return "sub-build"
        if read_utility(call, reads):
            return None
        if ARCHIVER.fullmatch(name):
            declared = set(step.inputs)
            others = [word for word in arguments if absolute(call.cwd, word) not in declared]
            read_operands(call.cwd, others, reads, last_is_written=False)
            return "link"
        self._add_program(call, reads)
        if _TABLEGEN.fullmatch(name):
            return self._read_tablegen(call, reads)
        if self._is_compiler(call):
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

    def _is_compiler(self, call: Invocation) -> bool:
        lists_headers = "-c" in call.words and not {"-MD", "-MMD"}.isdisjoint(call.words)
        return lists_headers or any(map(self._names_compiler, call.words[:1]))

    def _names_compiler(self, word: str) -> bool:
        return word in self._compilers or bool(_COMPILER.fullmatch(name_of(word)))

    def _path_of(self, call: Invocation) -> str:
        word = call.words[0]
        return absolute(call.cwd, word) if "/" in word else self._which(word) or ""

    def _launcher(self, call: Invocation) -> str:
        """ccache may also be a link that bears the compiler's name."""
        names = map(name_of, [*call.launchers, self._resolved(self._path_of(call))])
        operands = takewhile(lambda word: word != "-c", call.arguments)
        is_launcher = not self._names_compiler(call.words[0]) and any(
            self._names_compiler(word) for word in operands if not word.startswith("-")
        )
        return next((n for n in names if n in shell.CACHES), call.program if is_launcher else "")

    def _add_program(self, call: Invocation, reads: Reads) -> None:
        if (path := self._path_of(call)) and call.program not in shell.SHELLS:
            reads.add(path, "program")
            # A wrapper may bear the name of a program whose reads are known, and read more.
            if self._is_script(path):
                reads.unknown = f"what {name_of(path)} reads cannot be told without running it"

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
        arguments = list(with_response_files(call, reads))
        _read_compiler_options(call.cwd, arguments, reads)
        sources = options.sources(call.cwd, arguments)
        if not sources:
            return "link"
        compiler = self._path_of(call)
        reads.search = options.search_path(call.cwd, arguments, call.variables)
        reads.defines = options.defines(arguments)
        reads.launcher = reads.launcher or self._launcher(call)
        reads.wrapper = compiler if self._is_script(compiler) else ""
        reads.device_passes = reads.device_passes or _device_passes(call, arguments, sources)
        if is_under(call.cwd, self._root) and _depfile_suffices(arguments, sources, step):
            for source in sources:
                reads.files.pop(source, None)
            return "compile"
        forced = [absolute(call.cwd, name) for name in options.values(arguments, "-include")]
        scanned = [*filter(os.path.isfile, forced), *sources]
        self._scan(scanned, reads.search, arguments, reads, compiler)
        if not all(map(_SCANNABLE.fullmatch, sources)) and {"-x", "-E"}.isdisjoint(arguments):
            reads.unknown = "it has no depfile, and its language is not one that can be scanned"
        return "generator"

    def _scan(
        self,
        sources: list[str],
        search: SearchPath,
        words: list[str],
        reads: Reads,
        compiler: str = "",
    ) -> None:
        scan = self.scanner.scan(sources, search, options.defines(words))
        for source in sources:
            reads.add(source, "argument")
        for path, certain in scan.found.items():
            reads.add(path, "include", certain)
        reads.absent |= scan.absent
        if not scan.complete:
            reads.unknown = "a macro names one of its includes"
        elif not sources or not all(map(os.path.isfile, sources)):
            reads.unknown = "its source is not there to be scanned"
        for spelled, certain in scan.unresolved.items():
            # A system header under a condition, such as <windows.h>, is another platform's.
            is_needed = certain or spelled.startswith('"')
            name = spelled.strip('"<>')
            if is_needed and not (compiler and toolchain.has_header(compiler, name)):
                reads.unknown = reads.unknown or f"it includes {name}, which was not found"


def _is_script(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


def _device_passes(
    call: Invocation, arguments: list[str], sources: list[str]
) -> Literal["", "clang", "nvcc"]:
    if any(name_of(word) == "nvcc" for word in call.words):
        return "nvcc"
    is_gpu_source = any(source.endswith((".hip", ".cu")) for source in sources)
    is_offloaded = any(word.startswith(_OFFLOADING) for word in arguments)
    is_gpu_language = not {"hip", "cuda"}.isdisjoint(options.values(arguments, "-x"))
    is_gpu = is_gpu_source or is_offloaded or is_gpu_language or call.program == "hipcc"
    return "clang" if is_gpu else ""


def _read_compiler_options(cwd: str, arguments: list[str], reads: Reads) -> None:
    is_link = "-c" not in arguments
    for path, use in options.named_files(cwd, arguments):
        if use == "written":
            reads.written.add(path)
        # A shared library is not copied into the output, so a change to it needs no new link.
        elif use != "macro" and not (is_link and _SHARED_LIBRARY.search(path)):
            reads.add(path, "linker-script" if use == "linker-script" else "argument")
        if use == "linker-script":
            for script in options.included_scripts(cwd, arguments, path):
                reads.add(script, "linker-script")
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


def with_response_files(call: Invocation, reads: Reads) -> Iterator[str]:
    for before, word in zip(call.words, call.arguments, strict=False):
        names_options = word.startswith("@") or before == "--options-file"
        if names_options and os.path.isfile(path := absolute(call.cwd, word.removeprefix("@"))):
            reads.add(path, "argument")
            yield from shell.split_words(read_text(path))
        else:
            yield word
