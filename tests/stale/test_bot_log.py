import shutil
from pathlib import Path

import pytest
from stale.projects import Project, both_tools, summary
from support import GitRepo

from gpusleuth.errors import InputError
from gpusleuth.stale.check import stale

pytestmark = pytest.mark.needs("llvm-tblgen-19")
SOURCES = Path(__file__).parent / "cases" / "tblgen-flat-glob" / "src"
INTRINSICS = "include/ir/IntrinsicsGPU.td"
NOT_REBUILT = ("not-rebuilt", "GPUGenDAGISel.inc", "IntrinsicsGPU.td")


def bot_build(tmp_path, tool):
    """A project after a commit that adds an intrinsic, and the log of building that commit."""
    files = {str(p.relative_to(SOURCES)): p.read_text() for p in SOURCES.rglob("*.*")}
    project = Project(tmp_path, files, tool)
    repo = GitRepo(project.src)
    repo.commit("Start")
    project.edit({INTRINSICS: files[INTRINSICS] + "def int_gpu_add : Intrinsic;\n"})
    repo.commit("Add an intrinsic")
    return project, project.build()


def judge(project, text, changed="HEAD"):
    log = project.src.parent / "bot.log"
    log.write_bytes(text.encode())
    return stale(project.build_dir, log=log, changed=changed)


@both_tools
def test_names_the_generated_file_that_the_bot_kept(tmp_path, tool):
    project, log = bot_build(tmp_path, tool)
    assert summary(judge(project, log)) == {(*NOT_REBUILT, True)}

    stamped = (f"2026-01-02T03:04:05Z \x1b[1m{line}\x1b[0m\r\n" for line in log.splitlines())
    mention = "isel.c:2: warning: in GPUGenDAGISel.inc\n"
    as_saved = "\ufeff" + "".join(stamped) + mention
    assert summary(judge(project, as_saved, "HEAD~1..HEAD")) == {(*NOT_REBUILT, True)}
    assert summary(judge(project, log + "ninja: build stopped.\n")) == {(*NOT_REBUILT, None)}

    shutil.rmtree(project.build_dir)
    local = Project(
        tmp_path, {"CMakeLists.txt": (SOURCES / "CMakeLists.txt").read_text()}, tool, build=False
    )
    assert summary(judge(local, log)) == {(*NOT_REBUILT, True)}
    assert judge(local, local.build(*(["-v"] if tool == "ninja" else []))).status == "clean"

    with pytest.raises(InputError, match="no progress line"):
        judge(local, "<html>404</html>")
    with pytest.raises(InputError, match="Unknown revision"):
        judge(local, log, "nonesuch")
