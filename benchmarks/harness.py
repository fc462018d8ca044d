"""What every benchmark shares: measuring a command, and writing its section of the page."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

GPUSLEUTH = [sys.executable, "-m", "gpusleuth"]

#: Downloads that later runs reuse.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpusleuth-benchmarks"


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
    with tempfile.TemporaryFile() as stdout:
        started = time.perf_counter()
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdout=stdout,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        text = stdout.read().decode(errors="replace")
    cpu = usage.ru_utime + usage.ru_stime
    return Measured(child.returncode, text, wall, cpu, usage.ru_maxrss / 1024)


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
