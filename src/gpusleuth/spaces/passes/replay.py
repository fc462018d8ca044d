"""Run one of clang's own processes again, to see the code before and after a pass."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpusleuth import process
from gpusleuth.spaces.passes.listing import Compilation

#: In a stored command, this stands for the folder of the build that runs it.
SLOT = "<slot>"

_WITH_A_FILE = {"-o", "-dependency-file", "-MT", "-split-dwarf-output", "-split-dwarf-file", "-x"}
_WITH_A_FILE |= {"-fcuda-include-gpubinary", "-opt-record-file", "-serialize-diagnostic-file"}
_ACTIONS = {"-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"}
_ALONE = re.compile(r"-v|-sys-header-deps|-MP|-ftime-trace=.*")
_DUMP = re.compile(r"^(?:[#;] )?\*\*\* IR Dump (?:Before|After) .*\n", re.M)


def without_files(command: Sequence[str], *, emit_ir: bool) -> list[str]:
    """A `-cc1` command less its input, its outputs and its limit."""
    kept: list[str] = []
    words = iter(command[:-1])
    for word in words:
        if word in _WITH_A_FILE:
            next(words, None)
        elif word.startswith("-opt-bisect-limit="):
            kept.pop()
        elif word in _ACTIONS and emit_ir:
            kept.append("-emit-llvm")
        elif not _ALONE.fullmatch(word):
            kept.append(word)
    return kept


def code_around(compilation: Compilation, number: int, slot: Path) -> tuple[str, str]:
    """The module's IR or, for a pass on machine code, the function's. Empty where it crashes."""
    run = compilation.passes[number - 1]
    if not run.is_in_back_end:
        before, after = (_run(compilation, limit, slot).text for limit in (number - 1, number))
        return before, after
    only = [f"-filter-print-funcs={run.function}"] if run.function else []
    printed = _run(compilation, number, slot, "-print-after-all", *only).error_text
    before, after, option = _dumps_around(printed, number)
    if option and not after.startswith("# Machine code"):
        # The whole module can be compiled, which one function or one loop cannot.
        printing = (f"-print-before={option}", f"-print-after={option}", "-print-module-scope")
        printed = _run(compilation, number, slot, *printing, *only).error_text
        before, after, _ = _dumps_around(printed, number)
    return before, after


def _dumps_around(printed: str, number: int) -> tuple[str, str, str]:
    """The dumps on either side of that pass's line, and the name that options give the pass."""
    earlier, _, later = printed.partition(f"BISECT: running pass ({number}) ")
    before, after = "".join(_DUMP.split(earlier)[1:][-1:]), "".join(_DUMP.split(later)[1:2])
    option = re.search(r"IR Dump After .*\(([\w-]+)\) \*\*\*", later)
    return (
        before.partition("BISECT: ")[0],
        after.partition("BISECT: ")[0],
        option[1] if option else "",
    )


def _run(compilation: Compilation, limit: int, slot: Path, *printing: str) -> process.Output:
    command = [word.replace(SLOT, str(slot)) for word in compilation.command]
    words = without_files(command, emit_ir=not printing)
    for option in (f"-opt-bisect-limit={limit}", *printing):
        words += ["-mllvm", option]
    words += ["-o", "/dev/null" if printing else "-", *command[-3:]]
    folders = (w.partition("=")[2] for w in command if re.match(r"-f\w+-compilation-dir=/", w))
    return process.capture(words, cwd=Path(next(folders, ".")), check=False)
