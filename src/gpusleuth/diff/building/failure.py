"""Say why a side did not build."""

from pathlib import Path

from gpusleuth.diff.building.checkout import Side
from gpusleuth.errors import CommandFailed


def build_failure(side: Side, log: Path) -> CommandFailed:
    lines = log.read_text(errors="replace").strip().splitlines() or ["no output"]
    cause = next((line for line in lines if "error" in line.lower() and len(line) < 400), lines[-1])
    return CommandFailed(
        f"The build of {side.label} failed: {cause.strip()[:400]}", f"The whole output is in {log}."
    )
