"""What every benchmark shares: measuring a command, and writing its section of the page."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

GPUSLEUTH = [sys.executable, "-m", "gpusleuth"]

#: Downloads that later runs reuse.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpusleuth-benchmarks"

# A child's peak memory starts from its parent's, so a process that holds nothing is the parent.
_METER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
with open(sys.argv[1], "w") as file:
    print(os.waitstatus_to_exitcode(status), wall, cpu, usage.ru_maxrss / 1024, file=file)
"""


@dataclass(frozen=True)
class Measured:
    status: int
    stdout: str
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(
    argv: Sequence[str | Path], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Measured:
    """CPU time covers the command and its children; the peak is that of the largest process."""
    with tempfile.TemporaryFile() as stdout, tempfile.NamedTemporaryFile("r") as readings:
        subprocess.run(
            [sys.executable, "-I", "-S", "-c", _METER, readings.name, *argv],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        stdout.seek(0)
        status, *figures = readings.read().split()
        return Measured(int(status), stdout.read().decode(errors="replace"), *map(float, figures))


@dataclass(frozen=True)
class Figure:
    """`met` is None for a figure that has no target."""

    what: str
    measured: str
    baseline: str = ""
    target: str = ""
    met: bool | None = None


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figures(rows: Sequence[Figure]) -> str:
    outcome = {True: ": met", False: ": **missed**", None: ""}
    return table(
        ["Figure", "gpusleuth", "Baseline", "Target"],
        [[row.what, row.measured, row.baseline, row.target + outcome[row.met]] for row in rows],
    )


def main(section: Callable[[Path], str]) -> None:
    """Run one benchmark in a scratch folder and print its Markdown."""
    with tempfile.TemporaryDirectory(prefix="gpusleuth-bench-") as scratch:
        # As when installed, the package is compiled once and not at every start.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["GPUSLEUTH_HOME"] = f"{scratch}/home"
        print(section(Path(scratch)))
