"""Bisect over a history in which incremental builds go stale as LLVM's did."""

from pathlib import Path

import pytest
from stale.projects import both_tools
from support import gpusleuth

SOURCES = Path(__file__).parent / "cases" / "tblgen-flat-glob" / "src"
INTRINSICS, SELECTOR = "include/ir/IntrinsicsGPU.td", "target/isel.c"


@pytest.mark.needs("llvm-tblgen-19")
@both_tools
def test_commits_that_add_intrinsics_are_not_blamed(repo, tool):
    files = {str(p.relative_to(SOURCES)): p.read_text() for p in SOURCES.rglob("*.*")}
    good = repo.commit("Start", files)
    for number in range(4):
        if number == 3:
            culprit = repo.commit("Break", {SELECTOR: files[SELECTOR].replace("==", "!=")})
        files[INTRINSICS] += f"def int_gpu_add{number} : Intrinsic;\n"
        repo.commit(f"Add intrinsic {number}", {INTRINSICS: files[INTRINSICS]})
    generator = "Ninja" if tool == "ninja" else "'Unix Makefiles'"
    result = gpusleuth(
        *("bisect", "--good", good, "--yes", "--json"),
        *("--configure", f"cmake -S . -B build -G {generator}"),
        *("--build", "cmake --build build"),
        *("--test", "build/app | grep -x 1"),
        cwd=repo.root,
    ).json
    assert result["culprit"]["sha"] == culprit
    # Had only the clean confirmation saved the answer, an innocent commit would have failed first.
    failed = {step["sha"] for step in result["steps"] if step["failures"]}
    assert failed <= set(repo.git("rev-list", f"{culprit}^..").split())
