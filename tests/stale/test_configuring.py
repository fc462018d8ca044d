"""What is read and made while a folder is configured, and folders with several configurations."""

import pytest
from stale.projects import HEAD, MAIN, Project, both_tools, run, snapshot, summary
from support import GitRepo

from gpusleuth import api
from gpusleuth.stale.check import stale

TRANSLATED = {
    "CMakeLists.txt": HEAD
    + """
if(NOT EXISTS ${CMAKE_BINARY_DIR}/value.h)
  execute_process(COMMAND sh translate.sh in.cu ${CMAKE_BINARY_DIR}/value.h
    WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
endif()
add_executable(app main.c)
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
""",
    "translate.sh": 'echo "#define VALUE $(cat $1) + $(cat hidden)" > $2\n',
    "in.cu": "1",
    "hidden": "10",
    "main.c": MAIN,
}
NO_LANGUAGE = HEAD.replace(" C)", " NONE)")


@pytest.mark.needs("strace")
@both_tools
def test_file_made_by_a_program_while_configuring(tmp_path, tool):
    project = Project(tmp_path, TRANSLATED, tool)
    assert "CMakeLists.txt:5 runs a program" in project.check().unchecked[0].why
    before = snapshot(tmp_path)
    audited = project.check(audit=True)
    assert (audited.status, audited.warnings, snapshot(tmp_path)) == ("clean", (), before)
    project.edit({"hidden": "20"})
    result = project.check(fix=True)
    assert summary(result) == {("configure-input", "value.h", "hidden", True)}
    assert (result.exit_status, project.prints()) == (0, "21")
    project.edit({"in.cu": "2"})
    assert ("configure-input", "value.h", "in.cu", None) in summary(project.check())


@pytest.mark.needs("strace")
def test_script_that_writes_the_ninja_file(tmp_path):
    script = """cat > build.ninja <<E
rule configure
  command = sh configure.sh
  generator = 1
rule say
  command = echo $(cat flags) > out
build build.ninja: configure configure.sh
build out: say
E
"""
    project = Project(tmp_path, {"configure.sh": script, "flags": "1"}, build=False)
    run("sh", "configure.sh", cwd=project.src)
    project.build()
    project.edit({"flags": "2"})
    assert project.check().status == "unverified"
    assert summary(project.check(fix=True)) == {("configure-input", "out", "flags", True)}
    assert (project.src / "out").read_text() == "2\n"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("if(EXISTS ${CMAKE_SOURCE_DIR}/new)\nendif()", "looks for new"),
        ("foreach(name in)\nfile(READ ${name} text)\nendforeach()", "name is computed"),
        ("set(arch $ENV{CUDA_ARCH})", "variable CUDA_ARCH"),
        ("add_custom_target(inner ALL COMMAND make --version)", "another build"),
    ],
)
def test_configure_step_that_was_not_read_is_unchecked(tmp_path, call, reason):
    rules = "\nadd_custom_command(OUTPUT o COMMAND touch o)\nadd_custom_target(t ALL DEPENDS o)"
    project = Project(tmp_path, {"CMakeLists.txt": NO_LANGUAGE + call + rules, "in": ""})
    project.edit({"new": ""})
    [unchecked] = project.check().unchecked
    assert reason in unchecked.why


def test_each_built_configuration_is_checked_and_init_takes_the_latest(tmp_path):
    rules = """add_custom_command(OUTPUT $<CONFIG>/t COMMAND cp ${CMAKE_SOURCE_DIR}/in $<CONFIG>/t)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/Release ${CMAKE_BINARY_DIR}/RelWithDebInfo)
add_custom_target(tables ALL DEPENDS $<CONFIG>/t)
"""
    repo, build = GitRepo(tmp_path / "src"), tmp_path / "build"
    repo.commit("Start", {"CMakeLists.txt": NO_LANGUAGE + rules, "in": "old"})
    run("cmake", "-S", repo.root, "-B", build, "-G", "Ninja Multi-Config")
    for name in ("RelWithDebInfo", "Release"):
        run("cmake", "--build", build, "--config", name)
    [stage] = api.init([build], repo=repo.root, targets=["tables"]).recipe.stages
    assert stage.build == "cmake --build build --config Release --target tables"
    (repo.root / "in").write_text("new")
    result = stale(build, fix=True)
    outputs = [build / "RelWithDebInfo/t", build / "Release/t"]
    assert sorted(f.output for f in result.findings if f.stale) == sorted(map(str, outputs))
    assert (result.exit_status, [path.read_text() for path in outputs]) == (0, ["new", "new"])
