"""Scripts that clang runs as its assembler, and that get each file's IR.

Flags are the same for every file of a build. Through these scripts they can still give each file
a limit of its own, or send the IR to another compiler.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec

from gpusleuth import storage
from gpusleuth.spaces.passes import replay
from gpusleuth.spaces.passes.listing import Compilation

GCC = "gcc"

_ARGUMENTS = """#!/bin/sh
set -e
for word; do
    case $previous:$word in -o:*) object=$word ;; *.[sS]) input=$word ;; esac
    previous=$word
done
grep -q '^source_filename = ' "$input" || exec as "$@"
"""
_BY_SOURCE = 'case $(grep -m 1 "^source_filename = " "$input") in\n'
#: The options of `clang -cc1` that say what the source means, and that GCC spells alike.
_WITH_A_VALUE = {"-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-x"}
_ALONE = re.compile(r"-std=.*|-pthread|-f(wrapv|no-signed-char|no-rtti|openmp|short-enums)")
#: What newer releases add to the IR, and older ones refuse. Each only allows more optimisation.
_NEWER_SYNTAX = (
    r"/^ *#dbg_/d",
    r"s/ (nneg|disjoint|samesign|nusw|writable|dead_on_unwind|dead_on_return)\b//g",
    r"s/(trunc|getelementptr|getelementptr inbounds)( nuw| nsw)+/\1/g",
    r"s/ initializes\((\([-0-9, ]*\)(, )?)*\)//g",
    r"s/ (range|captures|nofpclass|inrange)\([^()]*\)//g",
    r"s/, (errnomem|target_mem[0-9]): [a-z]+//g",
    r"s/ nocreateundeforpoison\b//g",
    r"/^target datalayout/d",
)


def with_back_end(back_end: Sequence[str]) -> str:
    return _ARGUMENTS + _finishing(back_end)


def with_limits(limits: Sequence[tuple[Compilation, int]], back_end: Sequence[str]) -> str:
    """The script gets unoptimised IR, and runs the file's own compiler on it."""
    script = _ARGUMENTS + _BY_SOURCE
    for compilation, limit in limits:
        words = replay.without_files(compilation.command, emit_ir=bool(back_end))
        command = _spelt([*words, "-mllvm", f"-opt-bisect-limit={limit}"])
        output = '"$input"' if back_end else '"$object"'
        script += f'{_spelt([_source_line(compilation)])}) {command} -x ir "$input" -o {output};;\n'
    # A build that crashed never came to its later files, so they were not listed.
    first = replay.without_files(limits[0][0].command, emit_ir=bool(back_end))
    script += f'*) {_spelt([*first, "-O0"])} -x ir "$input" -o {output};;\nesac\n'
    return script + (_finishing(back_end) if back_end else "")


def with_gcc(compilations: Sequence[Compilation], gcc: Sequence[str]) -> str:
    """The script learns from the IR which file is meant, and has GCC compile its source."""
    script = _ARGUMENTS + _BY_SOURCE
    # Aliasing and rounding have a check of their own.
    usual = [*gcc, "-w", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off", "-c"]
    for each in compilations:
        command = _spelt([*usual, *_for_gcc(each.command), each.source])
        script += f'{_spelt([_source_line(each)])}) {command} -o "$object";;\n'
    return script + "*) exit 1;;\nesac\n"


def _for_gcc(command: Sequence[str]) -> Iterator[str]:
    for word, following in pairwise(command):
        if word in _WITH_A_VALUE:
            yield from (word, following)
        elif _ALONE.fullmatch(word):
            yield word
        elif word == "-target-cpu" and following.startswith("x86-64"):
            yield f"-march={following}"
        elif word == "-target-feature" and re.match(r"\+(sse|ssse|avx|fma|bmi|f16c)", following):
            yield f"-m{following[1:]}"


def _source_line(compilation: Compilation) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
        for byte in os.fsencode(compilation.source)
    )
    return f'source_filename = "{escaped}"'


def _finishing(back_end: Sequence[str]) -> str:
    edits = [word for edit in _NEWER_SYNTAX for word in ("-e", edit)]
    compiler = shlex.join([*back_end, "-w", "-fPIC", "-c", "-x", "ir", "-"])
    return f'sed -E {shlex.join(edits)} "$input" | {compiler} -o "$object"\n'


def _spelt(words: Sequence[str]) -> str:
    """The mark has a word quoted, so the variable goes between two quoted parts."""
    return shlex.join(words).replace(replay.SLOT, """'"${GPUSLEUTH_PREFIX%/*}"'""")


def folder_for(compilations: Sequence[Compilation]) -> Path:
    """Holds the scripts of one search."""
    return storage.home() / "assemblers" / _digest(msgspec.json.encode(compilations))


def written(script: str, folder: Path) -> Path:
    """Returns the folder in which clang must look for it."""
    content = os.fsencode(script)
    file = folder / _digest(content) / "as"
    if not os.access(file, os.X_OK):
        storage.write_whole(file, content)
        file.chmod(0o755)
    return file.parent


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
