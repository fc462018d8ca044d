"""`gpusleuth stale` beside `ninja -n` on a large graph, and an audit beside its generators."""

import json
import random
import struct
import subprocess
import sys
import time
from pathlib import Path

import harness
from harness import Figure

from gpusleuth import tools

TARGETS, OBJECTS_PER_TARGET, GENERATED_PER_TARGET = 300, 90, 9
HEADERS, HEADERS_PER_OBJECT = 12_000, 186
GENERATORS = 40
REPEATS = 3

RULES = """
rule CXX_COMPILER
  depfile = $DEP_FILE
  deps = gcc
  command = /usr/bin/c++ $DEFINES $INCLUDES $FLAGS -MD -MT $out -MF $DEP_FILE -o $out -c $in
  description = Building CXX object $out
rule CXX_STATIC_LIBRARY_LINKER
  command = /usr/bin/ar qc $out $in && /usr/bin/ranlib $out
rule CUSTOM_COMMAND
  command = $COMMAND
  description = $DESC
"""
FLAGS = "-fPIC -fno-semantic-interposition -Wall -Wextra -Wno-unused-parameter -O3 -std=c++17"


def write(path: Path, text: str = "") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def large_folder(root: Path, scale: int = 1) -> tuple[Path, int, int]:
    """A folder laid out as CMake lays out LLVM's, with its edges and header dependencies."""
    source, build, chance = root / "src", root / "build", random.Random(1)
    headers = [f"{source}/include/lib/part{n % 100}/Header{n}.h" for n in range(HEADERS)]
    write(source / "include/Base.td", "class Base;\n")
    for header in headers:
        write(Path(header))
    statements, outputs, deps = [RULES], [], {}
    for target in range(TARGETS * scale):
        folder, here = f"lib/T{target}", source / f"lib/T{target}"
        generated = [f"{folder}/T{target}Gen{n}.inc" for n in range(GENERATED_PER_TARGET)]
        write(here / "T.td", 'include "Base.td"\n')
        statements += [
            f"build {name}: CUSTOM_COMMAND {here}/T.td {source}/include/Base.td\n"
            f"  COMMAND = cd {build} && llvm-tblgen -I {source}/include {here}/T.td -o {name}\n"
            f"  DESC = Building {name}...\n  restat = 1"
            for name in generated
        ]
        statements.append(f"build order_{target}: phony || {' '.join(generated)}")
        objects = [f"{folder}/CMakeFiles/T.dir/F{n}.cpp.o" for n in range(OBJECTS_PER_TARGET)]
        for number, name in enumerate(objects):
            write(here / f"F{number}.cpp")
            statements.append(
                f"build {name}: CXX_COMPILER {here}/F{number}.cpp || order_{target}\n"
                f"  DEFINES = -D_GNU_SOURCE -DT{target}\n  DEP_FILE = {name}.d\n  FLAGS = {FLAGS}\n"
                f"  INCLUDES = -I{build}/{folder} -I{here} -I{source}/include\n"
                f"  OBJECT_DIR = {folder}/CMakeFiles/T.dir"
            )
            read = chance.sample(headers, HEADERS_PER_OBJECT - 4) + chance.sample(generated, 3)
            deps[name] = [f"{here}/F{number}.cpp", *read]
        statements.append(
            f"build lib/libT{target}.a: CXX_STATIC_LIBRARY_LINKER {' '.join(objects)}"
        )
        outputs += [*generated, *objects, f"lib/libT{target}.a"]
    write(build / "build.ninja", "\n".join(statements) + "\n")
    time.sleep(0.1)
    for name in outputs:
        write(build / name)
    write_logs(build, outputs, deps)
    return build, len(outputs), sum(map(len, deps.values()))


def write_logs(build: Path, outputs: list[str], deps: dict[str, list[str]]) -> None:
    """The logs that Ninja 1.11 would have left, which saves compiling 27,000 files."""
    listed = subprocess.check_output(["/usr/bin/ninja", "-t", "compdb"], cwd=build)
    commands = {entry["output"]: entry["command"] for entry in json.loads(listed)}
    mtimes = {name: (build / name).stat().st_mtime_ns for name in outputs}
    entries = [f"0\t1\t{mtimes[name]}\t{name}\t{murmur(commands[name]):x}\n" for name in outputs]
    write(build / ".ninja_log", "# ninja log v5\n" + "".join(entries))
    ids: dict[str, int] = {}
    with (build / ".ninja_deps").open("wb") as log:
        log.write(b"# ninjadeps\n" + struct.pack("<i", 4))
        for output, read in deps.items():
            for name in (name for name in (output, *read) if name not in ids):
                padded = name.encode() + bytes(-len(name) % 4)
                log.write(struct.pack(f"<I{len(padded)}si", len(padded) + 4, padded, ~len(ids)))
                ids[name] = len(ids)
            head = 1 << 31 | 4 * (3 + len(read))
            numbers = map(ids.get, read)
            log.write(struct.pack(f"<Iiq{len(read)}i", head, ids[output], mtimes[output], *numbers))


def murmur(command: str) -> int:
    """MurmurHash64A with Ninja's seed."""
    data, factor, mask = command.encode(), 0xC6A4A7935BD1E995, 2**64 - 1
    digest = 0xDECAFBADDECAFBAD ^ (len(data) * factor & mask)
    for word in struct.unpack_from(f"<{len(data) // 8}Q", data):
        word = word * factor & mask
        digest = (digest ^ ((word ^ word >> 47) * factor & mask)) * factor & mask
    if tail := data[len(data) // 8 * 8 :]:
        digest = (digest ^ int.from_bytes(tail, "little")) * factor & mask
    digest = (digest ^ digest >> 47) * factor & mask
    return digest ^ digest >> 47


def fastest(argv: list[str], cwd: Path, before=lambda: None) -> harness.Measured:
    runs = []
    for _ in range(REPEATS):
        before()
        runs.append(harness.measure(argv, cwd=cwd))
    return min(runs, key=lambda run: run.cpu_seconds)


def check_figures(scratch: Path) -> list[Figure]:
    # In a process of its own: a child's peak memory starts at that of its parent.
    described = subprocess.check_output([sys.executable, __file__, scratch], text=True)
    build = scratch / "build"
    ninja = fastest(["/usr/bin/ninja", "-n"], build)
    ours = fastest([*harness.GPUSLEUTH, "stale", ".", "--json"], build)
    assert "no work to do" in ninja.stdout and json.loads(ours.stdout)["status"] == "clean"
    ratio = ours.cpu_seconds / ninja.cpu_seconds
    return [
        Figure(
            f"Check of {described.strip()}",
            f"{ours.cpu_seconds:.2f} s ({ratio:.1f}x)",
            f"`ninja -n` {ninja.cpu_seconds:.2f} s",
            "at most 4x",
            ratio <= 4,
        ),
        Figure(
            "Its peak memory",
            f"{ours.peak_megabytes:.0f} MB",
            f"{ninja.peak_megabytes:.0f} MB",
            "under 1 GB",
            ours.peak_megabytes < 1000,
        ),
    ]


def audit_figure(root: Path) -> Figure:
    work = "import sys, time\nwhile time.process_time() < 0.1: sum(range(10000))\nprint(sys.argv)\n"
    write(root / "gen.py", work)
    builds = "".join(f"build out/{n}.h: gen gen.py\n" for n in range(GENERATORS))
    write(root / "build.ninja", f"rule gen\n  command = {sys.executable} $in > $out\n{builds}")
    ninja = str(tools.require("ninja"))
    alone = fastest([ninja], root, lambda: harness.measure([ninja, "-t", "clean"], cwd=root))
    ours = fastest([*harness.GPUSLEUTH, "stale", ".", "--audit", "--json"], root)
    assert json.loads(ours.stdout)["status"] == "clean"
    ratio = ours.cpu_seconds / alone.cpu_seconds
    return Figure(
        f"Audit of {GENERATORS} generators of 0.1 s each",
        f"{ours.cpu_seconds:.2f} s ({ratio:.2f}x)",
        f"`ninja` runs them in {alone.cpu_seconds:.2f} s",
        "at most 1.5x",
        ratio <= 1.5,
    )


def section(scratch: Path) -> str:
    rows = [*check_figures(scratch / "large"), audit_figure(scratch / "audit")]
    return (
        "## stale: speed\n\n"
        "The large folder is synthetic and laid out like LLVM's: 300 libraries, each of 90 objects"
        " and 9 TableGen outputs, with logs that Ninja 1.11 accepts as up to date. The generators"
        " are Python scripts that compute for 0.1 s, run on all cores by both programs. Times are"
        f" CPU times of the whole command, the best of {REPEATS}.\n\n" + harness.figures(rows)
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        _, edges, dependencies = large_folder(Path(sys.argv[1]), *map(int, sys.argv[2:]))
        print(f"{edges:,} edges with {dependencies / 1e6:.1f} million header dependencies")
    else:
        harness.main(section)
