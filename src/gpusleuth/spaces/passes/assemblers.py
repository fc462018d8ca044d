"""Scripts that clang runs as its assembler, and that get each file's IR.

Flags are the same for every file of a build. Through these scripts they can still give each file
a limit of its own, or send the IR to another compiler.
"""

import hashlib
import os
import shlex
from collections.abc import Sequence

from gpusleuth import storage
from gpusleuth.spaces.passes import replay
from gpusleuth.spaces.passes.listing import Compilation

_ARGUMENTS = """#!/bin/sh
set -e
for word; do
    case $previous:$word in -o:*) object=$word ;; *.[sS]) input=$word ;; esac
    previous=$word
done
grep -q '^source_filename = ' "$input" || exec as "$@"
"""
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
    """The folder of the script."""
    return _written(_ARGUMENTS + _finishing(back_end))


def with_limits(limits: Sequence[tuple[Compilation, int]], back_end: Sequence[str]) -> str:
    """The script gets unoptimised IR, and runs the file's own compiler on it."""
    script = _ARGUMENTS + 'case $(grep -m 1 "^source_filename = " "$input") in\n'
    for compilation, limit in limits:
        words = replay.without_files(compilation.command, emit_ir=bool(back_end))
        command = _spelt([*words, "-mllvm", f"-opt-bisect-limit={limit}"])
        output = '"$input"' if back_end else '"$object"'
        script += f'{_spelt([_source_line(compilation)])}) {command} -x ir "$input" -o {output};;\n'
    # A build that crashed never came to its later files, so they were not listed.
    first = replay.without_files(limits[0][0].command, emit_ir=bool(back_end))
    script += f'*) {_spelt([*first, "-O0"])} -x ir "$input" -o {output};;\nesac\n'
    return _written(script + (_finishing(back_end) if back_end else ""))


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


def _written(script: str) -> str:
    content = os.fsencode(script)
    file = storage.home() / "assemblers" / hashlib.sha256(content).hexdigest()[:16] / "as"
    if not os.access(file, os.X_OK):
        storage.write_whole(file, content)
        file.chmod(0o755)
    return str(file.parent)
