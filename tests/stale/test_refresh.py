import pytest
from stale.projects import APP, HEAD, HIDDEN_READ, MAIN, Project, both_tools, run
from support import GitRepo, write_files

from gpusleuth.errors import GpusleuthError
from gpusleuth.formats import build_folders
from gpusleuth.stale.refresh import refresh


def step(project, files):
    invalidated = refresh(project.build_dir, project.edit(files))
    return invalidated, project.build()


@both_tools
def test_unknown_generator_is_rerun_and_other_objects_are_kept(tmp_path, tool):
    files = {**HIDDEN_READ, "other.c": "int other;\n"}
    files["CMakeLists.txt"] += "target_sources(app PRIVATE other.c)\n"
    project = Project(tmp_path, files, tool)
    assert refresh(project.build_dir, []) == []
    invalidated, log = step(project, {"extra.txt": "2"})
    assert invalidated == [f"{project.build_dir}/value.h"]
    assert (project.prints(), "other.c" in log) == ("2", False)


def test_reader_of_an_output_that_will_change_is_rerun(tmp_path):
    manifest = """
rule copy
  command = cp $from $out
build a: copy in
  from = in
build b: copy || a
  from = a
build c: copy unrelated
  from = unrelated
"""
    project = Project(tmp_path, {"build.ninja": manifest, "in": "1", "unrelated": ""})
    invalidated, _ = step(project, {"in": "2"})
    assert (invalidated, (project.src / "b").read_text()) == ([f"{project.src}/b"], "2")


@both_tools
def test_globbed_sources_come_and_go(tmp_path, tool):
    files = {
        "CMakeLists.txt": HEAD + "file(GLOB sources *.c)\nadd_executable(app ${sources})",
        "main.c": MAIN,
        "value.h": "int n __attribute__((weak));\n#define VALUE n\n",
    }
    project = Project(tmp_path, files, tool)
    step(project, {"n.c": "int n = 2;"})
    assert project.prints() == "2"
    step(project, {"n.c": None})
    assert project.prints() == "0"


def test_generated_header_that_becomes_a_source(tmp_path):
    app = "add_executable(app main.c)\ninclude_directories(${CMAKE_BINARY_DIR} include)\n"
    files = {"CMakeLists.txt": HEAD + app + "configure_file(in value.h)", "main.c": MAIN}
    project = Project(tmp_path, {**files, "in": "#define VALUE 1\n"})
    step(project, {"CMakeLists.txt": HEAD + app, "include/value.h": "#define VALUE 2\n"})
    assert project.prints() == "2"


def test_generated_header_that_hid_a_source_goes_with_its_rule(tmp_path):
    app = HEAD + "add_executable(app main.c)\ninclude_directories(${CMAKE_BINARY_DIR} include)\n"
    files = {"CMakeLists.txt": app + "configure_file(in value.h)", "in": "#define VALUE 1\n"}
    project = Project(tmp_path, {**files, "main.c": MAIN, "include/value.h": "#define VALUE 2\n"})
    step(project, {"CMakeLists.txt": app})
    assert project.prints() == "2"


def test_edge_that_goes_in_the_same_move_as_its_file_changes(tmp_path):
    rule = "add_custom_command(OUTPUT value.h COMMAND cp ${CMAKE_SOURCE_DIR}/in value.h DEPENDS in)"
    files = {"CMakeLists.txt": HEAD + rule + APP, "in": "#define VALUE 1\n", "main.c": MAIN}
    project = Project(tmp_path, files)
    without = files["CMakeLists.txt"].replace(" DEPENDS in", "")
    step(project, {"CMakeLists.txt": without, "in": "#define VALUE 2\n"})
    assert project.prints() == "2"


def test_wildcard_that_loses_a_file(tmp_path):
    files = {"Makefile": "out: $(wildcard *.txt)\n\tcat $^ > $@\n", "a.txt": "a", "b.txt": "b"}
    project = Project(tmp_path, files, "make")
    step(project, {"b.txt": None})
    assert (project.src / "out").read_text() == "a"


def test_in_source_makefile_whose_flags_change(tmp_path):
    makefile = "app: main.o\n\tcc $^ -o $@\nCFLAGS = -MMD -DN={}\n-include main.d\n"
    files = {"Makefile": makefile.format(1), "main.c": MAIN, "value.h": "#define VALUE N\n"}
    project = Project(tmp_path, files, "make")
    step(project, {"Makefile": makefile.format(2)})
    assert project.prints() == "2"


def test_tracked_output_is_made_again_but_never_deleted(tmp_path):
    files = {"Makefile": "out: gen.sh\n\tsh gen.sh\n", "gen.sh": "cat extra > out", "extra": "1"}
    project = Project(tmp_path, files, "make")
    GitRepo(project.src).commit("Track a generated file")
    refresh(project.build_dir, project.edit({"extra": "2"}))
    assert (project.src / "out").read_text() == "1"
    project.build()
    assert (project.src / "out").read_text() == "2"


def test_build_folders_are_found_and_source_folders_are_not(tmp_path):
    write_files(tmp_path, {"CMakeLists.txt": HEAD.replace(" C)", " NONE)\nadd_subdirectory(sub)")})
    write_files(tmp_path, {"sub/CMakeLists.txt": "", "docs/Makefile": "", "docs/index.rst": ""})
    write_files(tmp_path, {"lib/Makefile": "", "lib/a.o": "", "a/b/c/d/build.ninja": ""})
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out/make")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out/ninja", "-G", "Ninja")
    write_files(tmp_path, {"out/ninja/.ninja_log": "# ninja log v7\n"})
    found = [str(path.relative_to(tmp_path)) for path in build_folders.built_in(tmp_path)]
    assert found == ["lib", "out/make", "out/ninja"]
    with pytest.raises(GpusleuthError, match="no build folder"):
        refresh(tmp_path / "sub", [])
