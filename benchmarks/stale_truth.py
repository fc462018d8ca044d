"""Hold `gpusleuth stale` to the ground truth: edit each file, then compare with a clean build.

For a project of your own, in a git checkout that may be edited and cleaned:
`python benchmarks/stale_truth.py CHECKOUT BUILD_FOLDER CONFIGURE BUILD PATHSPEC`.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import harness
from harness import Figure
from truth_projects import PROJECTS, Project

from gpusleuth import api

C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".hpp")
PRODUCT_SUFFIXES = (".o", ".a", ".so", ".cubin", ".inc", *C_SUFFIXES)
#: ccache does not trust a file that is younger than this.
CCACHE_SECONDS = 1.1


def shell(command: str, root: Path, **variables: str) -> str:
    return subprocess.check_output(
        command, shell=True, cwd=root, env=os.environ | variables, text=True, stderr=subprocess.PIPE
    )


def products(root: Path) -> dict[str, bytes]:
    """What the build made, less nvcc's temporary names."""
    made = (root / name for name in shell("git ls-files -z --others", root).split("\0") if name)
    return {
        str(path): re.sub(rb"tmpxft_\w{8}", b"", path.read_bytes())
        for path in made
        if path.is_file() and (path.suffix in PRODUCT_SUFFIXES or os.access(path, os.X_OK))
        if not re.search(r"/CMakeFiles/\d|/meson-private/", str(path))
    }


def edits(root: Path, project: Project) -> Iterator[Path]:
    """Each file is edited in turn, and stays edited."""
    for number, name in enumerate(
        shell(f"git ls-files -z {project.edited}", root).split("\0")[:-1]
    ):
        path = root / name
        if project.files and "1000" in path.read_text():
            path.write_text(path.read_text().replace("1000", "1001"))
        elif not project.files and path.suffix in C_SUFFIXES:
            mark = f"static const int edit{number} __attribute__((used)) = 1;"
            guarded = f"\n#ifndef EDIT{number}\n#define EDIT{number}\n{mark}\n#endif\n"
            path.write_bytes(path.read_bytes() + guarded.encode())
        else:
            continue
        yield path
    for name, text in project.more_edits.items():
        shell(f"git rm -qf {name}" if text is None else f"touch {name}; git add {name}", root)
        if text is not None:
            (root / name).write_text(text)
        yield root / name


def judge(root: Path, project: Project) -> Counter[str]:
    def clean_build() -> None:
        command = f"git clean -qfdx && {project.configure} && {project.build}"
        shell(command, root, CCACHE_RECACHE="1")
        time.sleep(0.05)

    tally: Counter[str] = Counter()
    clean_build()
    for edited in edits(root, project):
        time.sleep(CCACHE_SECONDS if "ccache" in "".join(project.files.values()) else 0.05)
        shell(project.build, root)
        incremental = products(root)
        results = {
            "plain": api.stale(root / project.folder),
            "audit": api.stale(root / project.folder, audit=True),
        }
        assert products(root) == incremental
        clean_build()
        differing = {path for path, made in products(root).items() if incremental.get(path) != made}
        tally.update(edits=1, stale=bool(differing))
        for mode, result in results.items():
            current = [finding for finding in result.findings if finding.stale is not False]
            is_named = any(f.input == str(edited) or f.output in differing for f in current)
            seen = {
                "called clean": differing and result.status == "clean",
                "named": differing and is_named,
                "finding": result.findings,
                "false alarm": not differing and current,
                "clean": result.status == "clean",
            }
            tally.update(f"{mode} {what}" for what, holds in seen.items() if holds)
            if seen["false alarm"] or (differing and not is_named):
                kinds = {finding.kind for finding in current}
                print(f"{edited}, {mode}: {result.status} {kinds or ''}", file=sys.stderr)
    return tally


def judge_written(root: Path, project: Project) -> Counter[str]:
    for name, text in project.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    shell("git init -q && git add -A", root)
    return judge(root, project)


def section(scratch: Path) -> str:
    os.environ["CCACHE_DIR"] = f"{scratch}/ccache"
    by_shape = {n: judge_written(scratch / n, write(True)) for n, write in PROJECTS.items()}
    sounds = (judge_written(scratch / f"sound{n}", write(False)) for n, write in PROJECTS.items())
    faulty, sound = sum(by_shape.values(), Counter()), sum(sounds, Counter())
    assert not sound["stale"], "a project that is meant to be sound went stale"

    def both(tally: Counter[str], what: str) -> str:
        return f"{tally[f'plain {what}']}; with `--audit` {tally[f'audit {what}']}"

    def none(title: str, tally: Counter[str], what: str) -> Figure:
        is_met = not tally[f"plain {what}"] + tally[f"audit {what}"]
        return Figure(title, both(tally, what), "", "none", is_met)

    stale, fresh = faulty["stale"], faulty["edits"] - faulty["stale"]
    rows = [
        none(f"Stale folders called `clean`, of {stale}", faulty, "called clean"),
        Figure(
            f"Stale folders in which the file is named, of {stale}",
            both(faulty, "named"),
            "",
            "90%",
            min(faulty["plain named"], faulty["audit named"]) >= 0.9 * stale,
        ),
        none(f"Up-to-date folders called stale or suspect, of {fresh}", faulty, "false alarm"),
        none(f"Sound folders with any finding, of {sound['edits']}", sound, "finding"),
        Figure(f"Sound folders called `clean`, of {sound['edits']}", both(sound, "clean")),
    ]
    shapes = [[n, t["edits"], t["stale"], both(t, "named")] for n, t in by_shape.items()]
    return (
        "## stale: against clean builds\n\n"
        "Five small projects are each written twice, once soundly and once with faults that are"
        " common in their kind. Each source file is edited in turn, and a few are added or removed."
        " After each incremental build `stale` gives its answer, and a clean build at the same path"
        " shows whether the folder was stale. A file is named when a finding that is not latent has"
        " the edited file as its input, or a file that differs as its output. The projects were"
        " written along with the checks.\n\n"
        f"{harness.figures(rows)}\n\n"
        + harness.table(["Project with faults", "Edits", "Left it stale", "Named"], shapes)
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        checkout, folder, configure, build, edited = sys.argv[1:]
        project = Project({}, configure, build, folder, edited=shlex.quote(edited))
        print(dict(judge(Path(checkout).resolve(), project)))
    else:
        harness.main(section)
