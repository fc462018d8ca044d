"""Searches of packages: what a search of 200 costs, and real regressions between releases."""

import json
import os
import random
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
from harness import GPUSLEUTH, Figure, measure
from package_index import Index

from gpusleuth import tools

PROGRAMS = Path(__file__).with_name("regressions")
NAMES = [f"p{number:03}" for number in range(200)]

#: The swap that a probe makes, in a process of its own so that the index's time is not counted.
SWAP = """
import os, sys, time
from pathlib import Path
from gpusleuth import storage
from gpusleuth.spaces.packages.request import python_sources
from gpusleuth.workspace.installing import logins, under_test
from gpusleuth.workspace.installing.installer import Installer
from gpusleuth.workspace.installing.packages import Packages
folder = storage.home() / "swap"
folder.mkdir()
sources = python_sources([sys.argv[1]], None, False)
for file in sys.argv[2:]:
    packages = Packages(sources, pins=tuple(Path(file).read_text().split()))
    started = sum(os.times()[:4])
    under_test.make(Installer(folder, folder / "log", logins.NO_LOGINS), packages, "")
    print(sum(os.times()[:4]) - started)
"""

ENVIRONMENTS = {
    "good.txt": "triton==3.5.1 numpy==2.3.3 filelock==3.18.0 packaging==24.2 setuptools==79.0.1",
    "bad.txt": "triton==3.6.0 numpy==2.4.2 filelock==3.20.0 packaging==25.0 setuptools==80.9.0",
}
#: Each public report, the words of the search, and the known first bad release.
REAL = {
    "triton-lang/triton issue 9171": (
        ["envs", "good.txt", "bad.txt", "--test", f"python {PROGRAMS}/triton_loop.py"],
        "numpy 2.4.0",
    ),
    "triton-lang/triton issue 4321": (
        [
            *("versions", "triton", "--good", "2.3.0", "--bad", "3.1.0", "--with", "setuptools"),
            *("--with", "numpy"),
            *("--test", f"python {PROGRAMS}/triton_constexpr.py"),
        ],
        "triton 3.0.0",
    ),
    "llvm/llvm-project issue 140481": (
        [
            *("versions", "clang", "--conda", "--good", "16.0.6", "--bad", "18.1.8"),
            *("--build", f"clang -O2 {PROGRAMS}/clang_ranges.c -o {{build}}/check"),
            *("--test", "{build}/check"),
        ],
        "clang 17.0.6",
    ),
    "python-jsonschema/jsonschema issue 853, a slowdown": (
        [
            *("versions", "jsonschema", "--good", "3.1.1", "--bad", "4.2.1"),
            *("--test", f"python {PROGRAMS}/jsonschema_references.py"),
            *("--metric", r"milliseconds: (\S+)"),
        ],
        "jsonschema 4.0.0",
    ),
    "pallets/click issue 3054": (
        [
            *("versions", "click", "--good", "8.1.7", "--bad", "8.3.0"),
            *("--test", f"python {PROGRAMS}/click_flag.py"),
        ],
        "click 8.2.2",
    ),
    "numpy/numpy issue 26738": (
        [
            *("versions", "numpy", "--good", "1.26.2", "--bad", "2.0.0"),
            *("--test", f"python {PROGRAMS}/numpy_unique.py"),
        ],
        "numpy 2.0.0",
    ),
}


def search(folder, *words):
    ran = measure([*GPUSLEUTH, "bisect", *words, "--json"], cwd=folder)
    return json.loads(ran.stdout), ran.cpu_seconds


def environments_for(folder, index, guilty):
    """Those made until the packages are named and proved, the ends included."""
    check = f"import {', '.join(guilty)}; assert '1' in [{', '.join(f'{n}.V' for n in guilty)}]"
    words = ["envs", "1.txt", "2.txt", "--index", index.address, "--test", f'python -c "{check}"']
    result, _ = search(folder, *words)
    named = [link["name"] for link in result["chain"] if link["kind"] == "package"]
    assert sorted(named) == sorted(guilty), result["chain"]
    return len(list(Path(result["folder"]).glob("logs/*-build.log")))


def costs(folder):
    with Index(folder / "index").served() as index:
        for version in "12":
            (folder / f"{version}.txt").write_text("".join(f"{n}=={version}\n" for n in NAMES))
            for name in NAMES:
                index.add(name, version)
        chance = random.Random(1)
        one, pair = (
            [environments_for(folder, index, chance.sample(NAMES, size)) for _ in range(2)]
            for size in (1, 2)
        )
        swaps = measure(
            [sys.executable, "-c", SWAP, index.address, *["1.txt", "2.txt"] * 3], cwd=folder
        )
        swap = statistics.median(map(float, swaps.stdout.split()[1:]))
        uv, cache = tools.require("uv"), {"UV_CACHE_DIR": f"{os.environ['GPUSLEUTH_HOME']}/uv"}
        subprocess.run([uv, "venv", "-q", "--no-cache", "by-hand"], cwd=folder, check=True)
        sync = [uv, "pip", "sync", "-p", "by-hand", "--default-index", index.address]
        synced = [measure([*sync, file], cwd=folder, env=cache) for file in ["1.txt", "2.txt"] * 3]
        assert not any(each.status for each in synced)
        by_hand = statistics.median(each.cpu_seconds for each in synced[2:])
    return [
        Figure(
            "Environments for one package among 200",
            f"{max(one)}",
            "",
            "at most 16",
            max(one) <= 16,
        ),
        Figure("Environments for a pair", f"{max(pair)}", "", "at most 30", max(pair) <= 30),
        Figure(
            "CPU time of a warm swap of all 200",
            f"{swap:.2f} s",
            f"{by_hand:.2f} s (`uv pip sync`)",
            "under 1 s",
            swap < 1,
        ),
    ]


def real(folder):
    for name, pins in ENVIRONMENTS.items():
        (folder / name).write_text("\n".join(pins.split()))
    for report, (words, expected) in REAL.items():
        result, seconds = search(folder, *words)
        links = [link for link in result["chain"] if link["kind"] == "version"]
        found = " and ".join(f"{link['name']} {link['after']}" for link in links)
        verdict = "right" if found == expected else f"**wrong**: it is {expected}"
        yield [report, f"`{words[0]}`", found or result["status"], verdict, f"{seconds:.0f} s"]


def section(folder):
    columns = ["Public report", "Search", "First bad release found", "Verdict", "CPU time"]
    return f"""\
## Packages and releases

Two lists differ in all of 200 small packages, from an index on loopback. Each count is the larger
of two searches, and takes in both ends and the proof.

{harness.figures(costs(folder))}

The real regressions are between published releases. Their programs are in
`benchmarks/regressions/`, and the time includes unpacking the downloads.

{harness.table(columns, list(real(folder)))}"""


if __name__ == "__main__":
    harness.main(section)
