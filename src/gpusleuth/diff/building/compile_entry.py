"""One entry of compile_commands.json, rewritten to compile in another checkout."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.kernels.malformed import MAX_NESTING

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
# Outputs go where the user's build keeps them, so each is dropped, with its value if it has one.
_OUTPUT_OPTIONS = re.compile(
    r"-(o|MF|MT|MQ|MJ|odir|keep-dir)|--(output-file|output-directory|dependency-output|keep-dir"
    r"|dependency-target-name|serialize-diagnostics)"
)
_OUTPUT_FLAGS = re.compile(
    r"-(MM?D|MP|MF.+|o.+\.o(bj)?|Wp,-MM?D,.*)|--?(keep|save-temps(=.*)?)"
    r"|--generate-(nonsystem-)?dependencies-with-compile"
)
_ARCH_OPTIONS = re.compile(
    r"-(arch|code|gencode|mcpu)|--(generate-code|gpu-architecture|gpu-code|offload-arch"
    r"|cuda-gpu-arch|amdgpu-target)"
)
_SEARCH_OPTION = re.compile(
    r"(-I=?|-(?:isystem|iquote|idirafter|include|imacros)=?"
    r"|--(?:include-path|system-include|pre-include)=)(.+)"
)
_TAKES_PATH = re.compile(
    r"-(I|isystem|iquote|idirafter|include|imacros)|--(include-path|system-include|pre-include)"
)


class _Stored(msgspec.Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


@dataclass(frozen=True)
class Entry:
    """`file` and `arguments` are spelt as in the database, with response files read in."""

    directory: Path
    file: Path
    arguments: list[str]


def entries_for(database: Path, source: Path) -> list[Entry]:
    try:
        stored = msgspec.json.decode(database.read_text(encoding="utf-8-sig"), type=list[_Stored])
        return [
            _entry(database.parent / item.directory, item)
            for item in stored
            if Path(item.file).name == source.name
            and (database.parent / item.directory / item.file).resolve() == source.resolve()
        ]
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(
            f"Cannot read {database}: {error}.", "Configure the build again."
        ) from None


def _entry(directory: Path, stored: _Stored) -> Entry:
    arguments = stored.arguments or shlex.split(stored.command)
    while arguments and Path(arguments[0]).name in _LAUNCHERS:
        arguments = arguments[1:]
    if not arguments:
        raise ValueError(f"the entry for {stored.file} has no command")
    return Entry(directory, directory / stored.file, list(_expanded(arguments, directory, 0)))


def _expanded(arguments: Sequence[str], directory: Path, depth: int) -> Iterator[str]:
    """CMake's Makefiles hand nvcc its include folders in a response file."""
    if depth > MAX_NESTING:
        raise ValueError("its response files include one another")
    remaining = iter(arguments)
    for argument in remaining:
        option, _, value = argument.partition("=")
        if option in ("--options-file", "-optf") or argument.startswith("@"):
            file = argument[1:] if argument.startswith("@") else value or next(remaining, "")
            words = shlex.split((directory / file).read_text(encoding="utf-8-sig"))
            yield from _expanded(words, directory, depth + 1)
        else:
            yield argument


class Relocation:
    """Moves paths from the user's checkout into ours, except those in `foreign` folders."""

    def __init__(self, theirs: Path, ours: Path, foreign: Sequence[Path]) -> None:
        self._theirs, self._ours, self._foreign = theirs, ours, foreign

    def is_source(self, resolved: Path) -> bool:
        is_inside = resolved.is_relative_to(self._theirs)
        return is_inside and not any(map(resolved.is_relative_to, self._foreign))

    def path(self, path: Path) -> str:
        resolved = path.resolve()
        if not self.is_source(resolved):
            return str(path)
        return str(self._ours / resolved.relative_to(self._theirs))

    def arguments(self, entry: Entry) -> list[str]:
        """Every path is made absolute, since the compiler runs in a folder of ours."""
        program, *rest = _without(entry.arguments, _OUTPUT_OPTIONS, _OUTPUT_FLAGS)
        moved = [str(entry.directory / program) if "/" in program else program]
        for previous, argument in zip(["", *rest], rest, strict=False):
            is_file = not argument.startswith("-") and os.path.exists(entry.directory / argument)
            if _TAKES_PATH.fullmatch(previous) or (is_file and previous != "-x"):
                moved.append(self._listed_paths(argument, entry))
            elif not _TAKES_PATH.fullmatch(argument) and (
                found := _SEARCH_OPTION.fullmatch(argument)
            ):
                moved.append(found[1] + self._listed_paths(found[2], entry))
            else:
                moved.append(self._inside_text(argument, entry))
        return moved

    def _listed_paths(self, value: str, entry: Entry) -> str:
        """nvcc takes several paths with commas between them."""
        paths = [value] if (entry.directory / value).exists() else value.split(",")
        return ",".join(self.path(entry.directory / path) for path in paths)

    def _inside_text(self, argument: str, entry: Entry) -> str:
        """The database may spell the checkout through a symbolic link."""
        spellings = {self._theirs, *(p for p in entry.file.parents if p.resolve() == self._theirs)}
        pattern = "|".join(re.escape(str(root)) for root in spellings)
        return re.sub(
            rf"(?:{pattern})(?![\w.-])[^,;:=\"']*",
            lambda found: self.path(Path(found[0])) + "/" * found[0].endswith("/"),
            argument,
        )


def for_architectures(arguments: Sequence[str], names: Sequence[str]) -> list[list[str]]:
    """The commands that compile for just these architectures."""
    kept = _without(arguments, _ARCH_OPTIONS, re.compile("$^"))
    if "nvcc" in Path(arguments[0]).name:
        virtual = {name: name.replace("sm_", "compute_") for name in names}
        return [[*kept, *(f"-gencode=arch={v},code=[{v},{n}]" for n, v in virtual.items())]]
    if any(argument.startswith("-mcpu=gfx") for argument in arguments):
        return [[*kept, f"-mcpu={name}"] for name in names]
    return [[*kept, *(f"--offload-arch={name}" for name in names)]]


def _without(
    arguments: Sequence[str], options: re.Pattern[str], flags: re.Pattern[str]
) -> list[str]:
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        if options.fullmatch(argument):
            next(remaining, None)
        elif not flags.fullmatch(argument) and not options.fullmatch(argument.partition("=")[0]):
            kept.append(argument)
    return kept
