"""Run nvdisasm as seldom as possible: a launch costs as much as 25,000 instructions."""

import functools
import os
import re
import struct
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse
from pathlib import Path

from gpusleuth import process, tools
from gpusleuth.errors import InputError, MissingProgram
from gpusleuth.kernels.listing import Instruction, SourceLine
from gpusleuth.kernels.sass import instructions as sass
from gpusleuth.kernels.sass.instructions import INSTRUCTION_BYTES

#: A second launch pays for itself in elapsed time from this many instructions on.
_INSTRUCTIONS_PER_LAUNCH = 40_000
#: Bounds the memory that the disassembler and its output take.
_MOST_INSTRUCTIONS_AT_ONCE = 200_000
_LINE = re.compile(r"^\s*/\*([0-9a-f]+)\*/\s+(.*?)\s*;", re.MULTILINE)
_SOURCE_LINE = re.compile(r'File "([^"]*)", line (\d+)|inlined at "([^"]*)", line (\d+)')
_TOOLKIT_HEADER = re.compile(r"(cuda[^/]*|cu\d+|targets/[^/]+)/(bin/+\.\./+)?include/")
_SCHEDULES = struct.Struct("<12xI")


class Decoder:
    """Decodes each distinct instruction of one architecture once, whichever cubin it is in."""

    def __init__(self, arch: str) -> None:
        self._arch = arch
        self._known: dict[bytes, Instruction] = {}
        self._requested: list[memoryview] = []

    def request(self, code: memoryview) -> None:
        self._requested.append(code)

    def decode(self, code: memoryview) -> tuple[list[Instruction], list[int]]:
        """The instructions, and their scheduling bits."""
        keys = operation_keys(code)
        try:
            return list(map(self._known.__getitem__, keys)), schedules(code)
        except KeyError:
            self._learn([code, *self._requested])
            self._requested.clear()
            return self.decode(code)

    def _learn(self, codes: Sequence[memoryview]) -> None:
        words: dict[bytes, bytes] = {}
        for code in codes:
            keys = operation_keys(code)
            places = dict(zip(keys, range(0, len(code), INSTRUCTION_BYTES), strict=True))
            for key in filterfalse(self._known.__contains__, places):
                words[key] = bytes(code[places[key] : places[key] + INSTRUCTION_BYTES])
            if len(words) >= _MOST_INSTRUCTIONS_AT_ONCE:
                self._disassemble(words)
                words = {}
        if words:
            self._disassemble(words)

    def _disassemble(self, words: dict[bytes, bytes]) -> None:
        fresh = list(words)
        launches = min(len(fresh) // _INSTRUCTIONS_PER_LAUNCH + 1, len(os.sched_getaffinity(0)))
        shares = [fresh[start::launches] for start in range(launches)]
        with ThreadPoolExecutor(launches) as pool:
            outputs = pool.map(self._run, [b"".join(map(words.__getitem__, s)) for s in shares])
            for share, lines in zip(shares, outputs, strict=True):
                for key, (address, text) in zip(share, lines, strict=True):
                    self._known[key] = sass.parse(" ".join(text.split()), key, int(address, 16))

    def _run(self, code: bytes) -> list[tuple[str, str]]:
        output = _nvdisasm(code, "--binary", _option_value(self._arch), "--no-dataflow")
        lines = _LINE.findall(output.text)
        if output.status or len(lines) * INSTRUCTION_BYTES != len(code):
            reason = output.error_text.partition("\n")[0] or "it left out some instructions"
            raise InputError(
                f"nvdisasm cannot decode the {self._arch} code: {reason}",
                "The file is damaged, or newer than nvdisasm: build it again or upgrade nvdisasm.",
            )
        return lines


def operation_keys(code: bytes | memoryview) -> list[bytes]:
    """The last bit of an operation shares its byte with the scheduling bits."""
    masked = bytearray(code)
    masked[13::16] = masked[13::16].translate(b"\0\1" * 128)
    return [key for (key,) in struct.iter_unpack("14s2x", masked)]


def schedules(code: bytes | memoryview) -> list[int]:
    return [word >> 8 for (word,) in _SCHEDULES.iter_unpack(code)]


def require_support(arch: str) -> None:
    known = _known_targets(tools.require("nvdisasm"))
    if _option_value(arch) not in known:
        numbers = sorted({int(name[2:].rstrip("af")) for name in known})
        raise MissingProgram(
            f"{tools.require('nvdisasm')} is too old or too new for {arch}: "
            f"it reads {', '.join(f'sm_{number}' for number in numbers) or 'nothing'}.",
            "Install the nvdisasm of the toolkit that built the file, or narrow --arch.",
        )


def source_lines(
    cubin: memoryview, symbol_indices: Sequence[int]
) -> dict[str, dict[int, SourceLine]]:
    """By function and instruction. Code from the toolkit's headers gets its caller's line."""
    listing = _nvdisasm(cubin, "-c", "-gi", "-ndf", "-fun", ",".join(map(str, symbol_indices))).text
    _, *parts = re.split(r"\.section\s+\.text\.([^,\s]+)", listing)
    return {
        name: lines_in(text.splitlines())
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def lines_in(listing: Sequence[str]) -> dict[int, SourceLine]:
    lines = {}
    chain: list[SourceLine] = []
    current = None
    for text in listing:
        if "//##" in text:
            for found in _SOURCE_LINE.finditer(text):
                chain.append(SourceLine(found[1] or found[3] or "", int(found[2] or found[4])))
        elif instruction := _LINE.match(text):
            if chain:
                current = next(
                    (at for at in chain if not _TOOLKIT_HEADER.search(at.path)), chain[0]
                )
                chain = []
            if current:
                lines[int(instruction[1], 16) // INSTRUCTION_BYTES] = current
    return lines


def _nvdisasm(data: bytes | memoryview, *options: str) -> process.Output:
    with tempfile.NamedTemporaryFile(prefix="gpusleuth-") as file:
        file.write(data)
        file.flush()
        return process.capture([tools.require("nvdisasm"), *options, file.name], check=False)


def _option_value(arch: str) -> str:
    return arch.replace("sm_", "SM")


@functools.cache
def _known_targets(program: Path) -> set[str]:
    return set(re.findall(r"'(SM\d+[af]?)'", process.capture([program, "--help"]).text))
