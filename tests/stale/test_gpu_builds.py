"""HIP's device passes, nvcc's noise and compiler caches, with the real compilers."""

import pytest
from stale.projects import Project, run, snapshot, summary
from support import GitRepo

from gpusleuth.stale import gaps
from gpusleuth.stale.refresh import refresh
from gpusleuth.workspace.outdated import may_cache_nvcc

RULE = """
rule cc
  command = {} -MD -MT $out -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
build k.o: cc {}
"""
HIP = {
    "build.ninja": RULE.format(
        "clang++-19 -xhip --offload-arch=gfx90a --offload-arch=gfx942 -nogpulib -nogpuinc", "k.cpp"
    ),
    "k.cpp": '#include "tile.h"\n__attribute__((device, used)) int tile = TILE;\n',
    "tile.h": (
        '#if __gfx942__\n#include "cdna3.h"\n#elif __gfx1100__\n#include "rdna3.h"\n'
        "#else\n#define TILE 0\n#endif\n"
    ),
    "cdna3.h": "#define TILE 16\n",
    "rdna3.h": "#define TILE 8\n",
}
KERNEL = "__global__ void k(int *p) { *p = 1; }\n"


@pytest.mark.needs("clang++-19", "strace")
def test_header_that_only_a_device_pass_reads(tmp_path, monkeypatch):
    project = Project(tmp_path, HIP)
    assert refresh(project.build_dir, project.edit({"unread.h": ""})) == []
    project.edit({"rdna3.h": "#define TILE 4\n"})
    before = snapshot(tmp_path)
    assert summary(project.check()) == {("wrong-depfile", "k.o", "cdna3.h", False)}
    assert snapshot(tmp_path) == before
    changed = project.edit({"cdna3.h": "#define TILE 32\n"})
    assert summary(project.check()) == {("wrong-depfile", "k.o", "cdna3.h", True)}
    monkeypatch.setattr(gaps, "MAX_PREPROCESSED", 0)
    assert "may read" in project.check().unchecked[0].why
    assert summary(project.check(audit=True)) == {("wrong-depfile", "k.o", "cdna3.h", True)}
    assert refresh(project.build_dir, changed) == [f"{project.src}/k.o"]


@pytest.mark.needs("nvcc", "strace")
def test_nvcc_object_is_compared_by_its_code(tmp_path, monkeypatch):
    makefile = "ARCH ?= sm_90\nk.o: k.cu\n\tnvcc -G -arch=$(ARCH) -c k.cu\n"
    project = Project(tmp_path, {"Makefile": makefile, "k.cu": KERNEL}, "make")
    assert project.check(audit=True).status == "clean"
    monkeypatch.setenv("ARCH", "sm_120")
    [finding] = project.check().findings
    assert (finding.kind, finding.stale, finding.certainty) == (
        "changed-command",
        True,
        "confirmed",
    )
    assert "sm_90" in finding.why and "sm_120" in finding.why


@pytest.mark.needs("ccache", "strace")
@pytest.mark.parametrize("rewrites_paths", [False, True])
def test_false_hit_of_ccache(tmp_path, monkeypatch, rewrites_paths):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime")
    monkeypatch.setenv("CCACHE_BASEDIR", str(tmp_path) * rewrites_paths)
    files = {"k.c": "#include <n.h>\nint n = N;\n", "old/n.h": "#define N 1\n", "new/other.h": ""}
    files["build.ninja"] = RULE.format("ccache cc -g -Inew -Iold", tmp_path / "src/k.c")
    project = Project(tmp_path, files)
    assert "false hit of ccache" in project.check().unchecked[0].why
    assert project.check(audit=True).status == "clean"
    old = (project.src / "k.o").read_bytes()
    project.edit({"new/n.h": "#define N 2\n", "k.o": None})
    project.build()
    assert (project.src / "k.o").read_bytes() == old
    result = project.check(fix=True)
    assert summary(result) == {("false-cache-hit", "k.o", "k.c", True)}
    assert (result.exit_status, (project.src / "k.o").read_bytes() == old) == (0, False)


@pytest.mark.parametrize("compiler", ["nvcc", "ccache nvcc", "sccache nvcc", "ccache cc"])
def test_bisect_keeps_nvcc_out_of_caches(tmp_path, compiler):
    files = {"build.ninja": RULE.format(compiler, "k.cu"), "k.cu": KERNEL}
    project = Project(tmp_path, files, build=False)
    GitRepo(project.src).commit("Start")
    assert may_cache_nvcc(project.src) == compiler.endswith("cache nvcc")


@pytest.mark.parametrize("left", ["", "k.o: k.c"])
def test_launcher_that_empties_the_depfile(tmp_path, left):
    files = {
        "build.ninja": RULE.format("sh launch.sh cc", "k.c | launch.sh"),
        "launch.sh": f'"$@" && echo "{left}" > k.o.d\n',
        "k.c": '#include "n.h"\nint n = N;\n',
        "n.h": "#define N 1\n",
    }
    project = Project(tmp_path, files)
    project.edit({"n.h": "#define N 2\n"})
    assert "no work to do" in run("ninja", cwd=project.src)
    assert [(f.input, f.stale) for f in project.check().findings] == [(f"{project.src}/n.h", True)]
