"""Run the benchmarks and write docs/benchmarks.md. Arguments choose scripts by how they start."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
COMMAND_ORDER = ("bisect", "diff", "logs", "flake", "stale", "review", "html", "strain")

INTRODUCTION = """\
# Benchmarks

`make bench` writes this page. Each baseline is measured in the same run as the figure beside it,
and a missed target is shown as **missed**. Nothing here ran on a GPU.
"""


def scripts() -> list[Path]:
    return [script for name in COMMAND_ORDER for script in sorted(HERE.glob(f"{name}_*.py"))]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}"
    )


def sections_on_page() -> dict[str, str]:
    text = PAGE.read_text() if PAGE.exists() else ""
    found = re.findall(r"(?ms)^(## .*?^Command: `make bench ONLY=(\w+)`)$", text)
    return {name: section for section, name in found}


def main(prefixes: tuple[str, ...]) -> None:
    for script in scripts():
        if script.stem.startswith(prefixes or ("",)):
            print(f"Running {script.name}", file=sys.stderr)
            printed = subprocess.check_output([sys.executable, script], text=True).strip()
            sections = sections_on_page()
            # Sections are rerun one at a time, so each names its own machine.
            sections[script.stem] = (
                f"{printed}\n\nMachine: {machine()}.\nCommand: `make bench ONLY={script.stem}`"
            )
            ordered = [sections[s.stem] for s in scripts() if s.stem in sections]
            PAGE.write_text("\n".join([INTRODUCTION, *(f"{section}\n" for section in ordered)]))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
