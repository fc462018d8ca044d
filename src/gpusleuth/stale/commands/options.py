"""Pick files and folders out of the arguments of a compiler, a linker or a program like them."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Literal

from gpusleuth.formats.paths import SOURCE, absolute, read_text
from gpusleuth.stale.commands.includes import SearchPath

_NAMES_OUTPUT = re.compile(r"-o|-d|-M[FTQ]|--?(out\w*|dep\w*|Map|soname|header|log)(-\w+)?|-h")
_NAMES_SCRIPT = re.compile(r"-T|--?(script|version-script|dynamic-list|retain-symbols-file)")
PATH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_INCLUDE = re.compile(r'^[ \t]*INCLUDE\s+"?([^\s";]+)', re.M)
_SCRATCH_SUFFIXES = (".d", ".log", ".tmp", ".stamp")


def values(arguments: list[str], flag: str) -> list[str]:
    """The values of an option given as `-Ix`, `-I=x` or `-I x`."""
    return [
        following if word == flag else word[len(flag) :].removeprefix("=")
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False)
        if word.startswith(flag)
    ]


def defines(arguments: list[str]) -> frozenset[str]:
    return frozenset(value.partition("=")[0] for value in values(arguments, "-D"))


def search_path(cwd: str, arguments: list[str], variables: Mapping[str, str]) -> SearchPath:
    def folders(*flags: str) -> tuple[str, ...]:
        return tuple(absolute(cwd, name) for flag in flags for name in values(arguments, flag))

    system = folders("-isystem", "-idirafter")
    ordinary = tuple(folder for folder in folders("-I", "--include-path") if folder not in system)
    lists = (variables.get(name, os.environ.get(name, "")) for name in PATH_VARIABLES)
    inherited = tuple(absolute(cwd, name) for names in lists for name in names.split(":") if name)
    return SearchPath(cwd, ordinary + system + inherited, folders("-iquote"))


def _pieces(arguments: list[str]) -> Iterator[str]:
    """Options and their values apart, however they were joined."""
    for word in arguments:
        if not word.startswith("-"):
            yield word
        elif word != "-Xlinker":
            for part in word.removeprefix("-Wl,").split(","):
                joined_script = part.startswith("-T") and "=" not in part
                yield from filter(None, ("-T", part[2:]) if joined_script else part.split("=", 1))


def sources(cwd: str, arguments: list[str]) -> list[str]:
    operands = [
        absolute(cwd, word)
        for before, word in zip(["", *arguments], arguments, strict=False)
        if not word.startswith("-") and not _NAMES_OUTPUT.fullmatch(before)
    ]
    by_suffix = list(filter(SOURCE.fullmatch, operands))
    if by_suffix or {"-x", "-E", "-c"}.isdisjoint(arguments):
        return by_suffix
    return list(filter(os.path.isfile, operands))[-1:]


def named_files(
    cwd: str, arguments: list[str]
) -> Iterator[tuple[str, Literal["written", "linker-script", "macro", "other"]]]:
    """Each output and each existing file, with what the option before it says that it is."""
    before = ""
    for piece in _pieces(arguments):
        if not piece.startswith("-"):
            path = absolute(cwd, piece)
            if _NAMES_OUTPUT.fullmatch(before) or path.endswith(_SCRATCH_SUFFIXES):
                yield path, "written"
            elif os.path.isfile(path):
                is_script = _NAMES_SCRIPT.fullmatch(before) or path.endswith((".ld", ".lds"))
                usual: Literal["macro", "other"] = "macro" if before.startswith("-D") else "other"
                yield path, "linker-script" if is_script else usual
        before = piece


def included_scripts(cwd: str, arguments: list[str], script: str) -> list[str]:
    """What a linker script pulls in with INCLUDE, at any depth."""
    folders = [cwd, *(absolute(cwd, name) for name in values(list(_pieces(arguments)), "-L"))]
    scripts = [script]
    for path in scripts:
        for name in _INCLUDE.findall(read_text(path)):
            found = next(filter(os.path.isfile, (absolute(f, name) for f in folders)), None)
            if found and found not in scripts:
                scripts.append(found)
    return scripts[1:]


def static_libraries(cwd: str, arguments: list[str]) -> Iterator[str]:
    """The archives that `-l` finds in the `-L` folders."""
    folders = [absolute(cwd, folder) for folder in values(arguments, "-L")]
    for name in values(arguments, "-l"):
        files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        candidates = (f"{folder}/{file}" for folder in folders for file in files)
        if (found := next(filter(os.path.isfile, candidates), "")).endswith(".a"):
            yield found
