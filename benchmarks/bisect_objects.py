"""How many links and compiles `bisect objects` needs."""

import json
import subprocess
import sys
from pathlib import Path

import harness
from harness import GPUSLEUTH, Figure, measure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from compiler_cases import CALLER, MISCOMPILED, cmake_build, cmake_project


def search(good: Path, bad: Path) -> tuple[list[str], Path, float]:
    words = ["bisect", "objects", good, bad, "--test", "{build}/app", "--json"]
    measured = measure([*GPUSLEUTH, *words], cwd=good.parent)
    result = json.loads(measured.stdout)
    return [link["name"] for link in result["chain"]], Path(result["folder"]), measured.cpu_seconds


def builds_in(folder: Path) -> int:
    return len(list(folder.glob("logs/*-build.log")))


def two_compilers(scratch: Path) -> list[Figure]:
    files = {f"f{n}.c": f"int f{n}(int x) {{ return x * {n}; }}" for n in range(29)}
    names = [*files]
    names.insert(20, "edge.c")
    targets = f"""
        add_library(first STATIC {" ".join(names[:15])})
        add_library(second SHARED {" ".join(names[15:])})
        add_executable(app main.c)
        target_link_libraries(app first second)
    """
    files |= {"edge.c": MISCOMPILED, "main.c": CALLER}
    source = cmake_project(scratch / "source", targets, files)
    good, bad = (
        cmake_build(source, scratch / name, f"-DCMAKE_C_COMPILER={name}", "-DCMAKE_C_FLAGS=-O2")
        for name in ("clang-16", "clang-19")
    )
    chain, folder, seconds = search(good, bad)
    assert chain == ["edge.c", "ConstraintEliminationPass"]
    # One build lists the passes, and two compiles give the IR.
    links, compiles = builds_in(folder), builds_in(folder / "further" / "1") + 3
    return [
        Figure(
            "31 objects, clang-16 and clang-19: mixes linked", str(links), "", "14", links <= 14
        ),
        Figure(
            "Then compiles, to name and check the pass", str(compiles), "", "26", compiles <= 26
        ),
        Figure("CPU time for both", f"{seconds:.0f} s"),
    ]


def write_builds(scratch: Path, objects: int) -> None:
    """The objects are assembled, which is quick. Only `v617` is read."""
    for side, value in (("good", 0), ("bad", 1)):
        folder = scratch / side
        folder.mkdir()
        lines = ["rule as\n command = as $in -o $out", "rule cc\n command = cc -c $in -o $out"]
        lines += ["rule link\n command = cc -z noexecstack $in -o $out", "build main.o: cc main.c"]
        for n in range(objects):
            (folder / f"v{n}.s").write_text(f".data\n.globl v{n}\nv{n}: .long {value}\n")
            lines.append(f"build v{n}.o: as v{n}.s")
        lines.append(f"build app: link main.o {' '.join(f'v{n}.o' for n in range(objects))}\n")
        (folder / "main.c").write_text("extern int v617;\nint main(void) { return v617; }\n")
        (folder / "build.ninja").write_text("\n".join(lines))
        subprocess.run(["ninja", "-j1", "-C", folder], check=True, capture_output=True)


def thousand_objects(scratch: Path) -> list[Figure]:
    write_builds(scratch, 1000)
    chain, folder, seconds = search(scratch / "good", scratch / "bad")
    assert chain == ["v617.s"]
    links = builds_in(folder)
    return [
        Figure("1,000 objects that all differ: mixes linked", str(links), "", "20", links <= 20),
        Figure("CPU time for that", f"{seconds:.0f} s"),
    ]


def section(scratch: Path) -> str:
    return f"""## bisect: objects and passes

The counts include both ends, the proof and the cross-checks. The 31 objects lie in a static and a
shared library, and clang-19 miscompiles one of them. It needs Debian's clang-16 and clang-19.

{harness.figures([*two_compilers(scratch), *thousand_objects(scratch)])}"""


if __name__ == "__main__":
    harness.main(section)
