"""Run the benchmarks and write docs/benchmarks.md. Arguments choose scripts by how they start."""

import os
import platform
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
COMMAND_ORDER = ("bisect", "diff", "logs", "flake", "stale", "review", "html", "strain")

INTRODUCTION = """\
# Benchmarks

`make bench` writes this page. Each baseline is measured in the same run as the figure beside it,
and a missed target is shown as **missed**. Nothing here ran on a GPU.

Machine, unless a section names another: {}.
"""


class Section(NamedTuple):
    text: str
    machine: str


def scripts() -> list[Path]:
    return [script for name in COMMAND_ORDER for script in sorted(HERE.glob(f"{name}_*.py"))]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}"
    )


def sections_on_page() -> dict[str, Section]:
    page = PAGE.read_text() if PAGE.exists() else ""
    usual = "".join(re.findall(r"(?m)^Machine, unless .*?: (.*)\.$", page))
    pattern = r"(?ms)^(## .*?)\n\n(?:Machine: ([^\n]*)\.\n)?Command: `make bench ONLY=(\w+)`$"
    return {name: Section(text, own or usual) for text, own, name in re.findall(pattern, page)}


def write_page(sections: dict[str, Section]) -> None:
    """Sections are rerun one at a time, so they may come from different machines."""
    usual = statistics.mode(section.machine for section in sections.values())
    parts = [INTRODUCTION.format(usual)]
    for name in (script.stem for script in scripts() if script.stem in sections):
        text, own = sections[name]
        other_machine = "" if own == usual else f"Machine: {own}.\n"
        parts.append(f"{text}\n\n{other_machine}Command: `make bench ONLY={name}`\n")
    PAGE.write_text("\n".join(parts))


def main(prefixes: tuple[str, ...]) -> None:
    for script in scripts():
        if script.stem.startswith(prefixes or ("",)):
            print(f"Running {script.name}", file=sys.stderr)
            printed = subprocess.check_output([sys.executable, script], text=True).strip()
            write_page(sections_on_page() | {script.stem: Section(printed, machine())})


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
