"""Read which compiler processes a build started, and which passes each of them ran."""

import re
import shlex
from collections.abc import Iterable, Sequence

from gpusleuth.records import Record

HOST = "host"
#: The passes that a linker runs, with LTO or relocatable device code.
HOST_LINK, DEVICE_LINK = "link", "device link"

_PASS = re.compile(r"BISECT: (NOT )?running pass \((\d+)\) (.*)")
_CLANG_STEP = re.compile(r' "/[^"]*" +\S')
_NVCC_STEP = re.compile(r'#\$ +"?\S*\bcicc"? ')
_CLANG_VERSION = re.compile(r".*\bclang version \d.*")
_NVCC_VERSION = re.compile(r"VER_MAJOR__=(\d+) \S+VER_MINOR__=(\d+) \S+VER_BUILD__=(\d+)")
_PTXAS = re.compile(r'^(#\$ +| ")\S*\bptxas"? ')
#: The old pass manager names the kind of unit, and the new one mostly does not.
_UNIT = re.compile(
    r"(?P<name>.*?) on (?:"
    r"(?P<module>\[module\]|module \(.*\)|region|SCC \(<<null function>>\))"
    r"|(?:loop|basic block).* in function \(?(?P<owner>[^\s()]+)\)?"
    r"|(?:function |SCC )?\((?P<listed>.*)\)"
    r"|(?P<loop>loop\b.*|.*<unnamed loop>|Loop at .*|Parallel Loop .*)"
    r"|(?P<function>\S+))"
)
_LOOP_PASS = re.compile(
    r"LICMPass|IndVarSimplifyPass|SimpleLoopUnswitchPass|Loop(InstSimplify|SimplifyCFG|Rotate"
    r"|IdiomRecognize|Deletion|FullUnroll|Flatten|Interchange)Pass"
)


class PassRun(Record, frozen=True, array_like=True):
    name: str
    #: As in the symbol table. None for a pass on the whole module.
    function: str | None
    is_in_back_end: bool


class Compilation(Record, frozen=True):
    """One compiler process. Each counts its passes from 1."""

    #: `host`, an architecture, or one of the links.
    target: str
    source: str
    command: tuple[str, ...]
    passes: tuple[PassRun, ...]

    @property
    def is_device(self) -> bool:
        return self.target not in (HOST, HOST_LINK)


class Listing(Record, frozen=True):
    version: str
    compilations: tuple[Compilation, ...]
    has_ptxas: bool
    has_skipped: bool


def read_listing(lines: Iterable[str]) -> Listing:
    """From the log of a build with `-v`, and with no limit on its passes."""
    version, has_ptxas, has_skipped = "", False, False
    command = ""
    started: list[tuple[str, list[PassRun]]] = []
    for line in lines:
        if run := _PASS.search(line):
            if run[2] == "1" or not started:
                started.append((command, []))
            has_skipped |= bool(run[1])
            passes = started[-1][1]
            passes.append(_pass_run(run[3].strip(), passes))
        elif _CLANG_STEP.match(line) or _NVCC_STEP.match(line):
            command = line
        elif release := _NVCC_VERSION.search(line):
            version = f"nvcc {'.'.join(release.groups())}"
        elif not version and _CLANG_VERSION.match(line):
            version = line.strip()
        has_ptxas |= bool(_PTXAS.match(line))
    compilations = tuple(_compilation(*each) for each in started)
    return Listing(version, compilations, has_ptxas, has_skipped)


def is_interleaved(lines: Iterable[str]) -> bool:
    """Whether several compilers wrote to the log at once, so that their passes are mixed up."""
    last = 0
    for line in lines:
        if run := _PASS.search(line):
            if int(run[2]) not in (1, last + 1):
                return True
            last = int(run[2])
    return False


def last_pass_line(lines: Iterable[str]) -> tuple[int, bool] | None:
    """The number of the last pass that the compiler came to, and whether it ran that one."""
    runs = [run for line in lines if (run := _PASS.search(line))]
    return (int(runs[-1][2]), not runs[-1][1]) if runs else None


def value_after(command: Sequence[str], option: str) -> str:
    return command[command.index(option) + 1] if option in command[:-1] else ""


def _pass_run(text: str, earlier: Sequence[PassRun]) -> PassRun:
    parts = _UNIT.fullmatch(text)
    # clang's optimiser has the new pass manager, and its code generator the old one.
    is_late = bool(re.search(r" on (function|module) \(", text))
    is_late |= bool(earlier) and earlier[-1].is_in_back_end
    if parts is None:
        return PassRun(text.rpartition(" on ")[0] or text, None, is_late)
    name = parts["name"]
    if parts["loop"] or (parts["function"] and _LOOP_PASS.fullmatch(name)):
        # Older releases name only the loop. Its function's passes ran just before.
        return PassRun(name, earlier[-1].function if earlier else None, is_late)
    return PassRun(name, parts["owner"] or parts["listed"] or parts["function"], is_late)


def _compilation(line: str, passes: list[PassRun]) -> Compilation:
    words = tuple(shlex.split(line.removeprefix("#$")))
    if _NVCC_STEP.match(line):
        arch = value_after(words, "-arch").replace("compute_", "sm_")
        return Compilation(arch, value_after(words, "--orig_src_file_name"), (), tuple(passes))
    if words and "-cc1" not in words:
        is_device = "amdgpu" in line or "nvptx" in line
        return Compilation(DEVICE_LINK if is_device else HOST_LINK, "", (), tuple(passes))
    return Compilation(_target(words), words[-1] if words else "", words, tuple(passes))


def _target(words: Sequence[str]) -> str:
    if not value_after(words, "-triple").startswith(("amdgcn", "nvptx", "spirv")):
        return HOST
    # `-Xarch_` wants the whole target id, such as gfx942:xnack-.
    features = sorted(f":{w[1:]}{w[0]}" for w in words if re.fullmatch("[+-](sramecc|xnack)", w))
    return (value_after(words, "-target-cpu") or "device") + "".join(features)
