"""What can be told of a test command without running it."""

import mmap
import os
import re
import shutil
from pathlib import Path

from gpusleuth import process
from gpusleuth.testlog.commands.commandline import CommandLine

_MARKS_IN_PROGRAM = {
    "gtest": (b"GTEST_SHARD_INDEX", b"InitGoogleTest", b"libgtest"),
    "catch2": (b"Randomness seeded to", b"libCatch2"),
}
_FIRST_CTEST_WITH_SEED = (4, 1)


def direct_runner(command: CommandLine, folder: Path) -> str | None:
    """The runner that gets the command's own arguments. Knowing it spares a run of every test."""
    if command.named_runner:
        return command.named_runner[0]
    if any(word.text.startswith("--gtest_") for word in command.words):
        return "gtest"
    # The program may follow a launcher, such as `timeout 60` or `compute-sanitizer`.
    words = [command.program, *(word.text for word in command.words if "/" in word.text)]
    programs = filter(None, (_find(word, command, folder) for word in dict.fromkeys(words)))
    return next(filter(None, map(_runner_in, programs)), None)


def ctest_takes_seed(command: CommandLine, folder: Path) -> bool:
    named = command.named_runner
    ctest = _find(command.words[named[1]].text, command, folder) if named else None
    text = process.capture([ctest, "--version"], check=False).text if ctest else ""
    return tuple(map(int, re.findall(r"\d+", text)[:2])) >= _FIRST_CTEST_WITH_SEED


def _find(program: str, command: CommandLine, folder: Path) -> Path | None:
    found = shutil.which(folder.joinpath(*command.folders, program) if "/" in program else program)
    return Path(found) if found and os.access(found, os.R_OK) else None


def _runner_in(program: Path) -> str | None:
    with program.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return None
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            for runner, marks in _MARKS_IN_PROGRAM.items():
                if any(data.find(mark) >= 0 for mark in marks):
                    return runner
    return None
