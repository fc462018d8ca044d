"""Each kind of fault, found with no command rerun; and correct builds that look like faults."""

import os
import time

import pytest
from stale.projects import APP, HEAD, MAIN, Project, both_tools, run, summary, tick

VALUE = {"main.c": MAIN, "include/value.h": "#define VALUE 1\n"}
PLAIN_APP = "add_executable(app main.c)\ntarget_include_directories(app PRIVATE first include)\n"
COPY = "${CMAKE_COMMAND} -E copy"


def assert_fix_gives(project, printed):
    assert project.check(fix=True).repair.mended
    assert project.prints() == printed
    assert not [finding for finding in project.check().findings if finding.stale is not False]


@both_tools
def test_ordering_edge_where_a_file_dependency_was_needed(tmp_path, tool):
    rules = f"""
add_custom_command(OUTPUT first.h COMMAND {COPY} ${{CMAKE_SOURCE_DIR}}/in.txt first.h
  DEPENDS in.txt)
add_custom_target(first DEPENDS first.h)
add_custom_command(OUTPUT value.h COMMAND {COPY} first.h value.h DEPENDS first)
"""
    files = {"CMakeLists.txt": HEAD + rules + APP, "in.txt": "#define VALUE 1\n", "main.c": MAIN}
    project = Project(tmp_path, files, tool)
    [latent] = project.check().findings
    assert (latent.kind, latent.stale) == ("ordering-only", False)
    assert latent.location == f"{project.src}/CMakeLists.txt:7"
    assert "DEPENDS" in latent.fix
    project.edit({"in.txt": "#define VALUE 2\n"})
    project.build()
    assert summary(project.check()) == {("ordering-only", "value.h", "first.h", True)}
    assert_fix_gives(project, "2")


@both_tools
def test_generator_built_here_and_not_depended_on(tmp_path, tool):
    rules = "add_executable(mk mk.c)\nadd_custom_command(OUTPUT value.h COMMAND mk > value.h)"
    source = '#include <stdio.h>\nint main(void) {{ puts("#define VALUE {}"); }}\n'
    files = {"CMakeLists.txt": HEAD + rules + APP, "mk.c": source.format(1), "main.c": MAIN}
    project = Project(tmp_path, files, tool)
    project.edit({"mk.c": source.format(2)})
    project.build()
    assert summary(project.check()) == {("undeclared-tool", "value.h", "mk", True)}
    assert_fix_gives(project, "2")


@both_tools
def test_linker_script(tmp_path, tool):
    link = "target_link_options(app PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/v.map)\n"
    files = {"CMakeLists.txt": HEAD + PLAIN_APP + link, "v.map": "{ local: *; };", **VALUE}
    project = Project(tmp_path, files, tool)
    [finding] = project.check().findings
    assert (finding.kind, finding.stale) == ("undeclared-linker-script", False)
    assert finding.fix.startswith("At CMakeLists.txt:3: Add v.map to the LINK_DEPENDS")


@pytest.mark.needs("strace")
def test_compiler_that_changed(tmp_path):
    wrapper = '#!/bin/sh\nexec cc -DBONUS={} "$@"\n'
    files = {"CMakeLists.txt": HEAD + PLAIN_APP, "../tools/mycc": wrapper.format(1), **VALUE}
    files["include/value.h"] = "#define VALUE BONUS\n"
    project = Project(tmp_path, files, options=[f"-DCMAKE_C_COMPILER={tmp_path}/tools/mycc"])
    assert project.check().status == "clean"
    project.edit({"../tools/mycc": wrapper.format(2)})
    assert ("undeclared-tool", "main.c.o", "mycc", None) in summary(project.check())
    assert summary(project.check(audit=True)) == {("undeclared-tool", "main.c.o", "mycc", True)}
    assert_fix_gives(project, "2")


@both_tools
def test_new_header_that_shadows_another(tmp_path, tool):
    files = {"CMakeLists.txt": HEAD + PLAIN_APP, "first/other.h": "", **VALUE}
    project = Project(tmp_path, files, tool)
    project.edit({"include/nested/value.h": "never found", "first/unrelated.h": ""})
    assert project.check().status == "clean"
    project.edit({"first/value.h": "#define VALUE 2\n"})
    assert summary(project.check()) == {("shadowed-header", "main.c.o", "value.h", True)}
    assert_fix_gives(project, "2")


@both_tools
@pytest.mark.parametrize(
    "rule",
    [
        f"add_custom_command(OUTPUT value.h COMMAND {COPY} ${{CMAKE_SOURCE_DIR}}/in value.h\n"
        "DEPENDS in)\nadd_custom_target(gen DEPENDS value.h)\nadd_dependencies(app gen)",
        "configure_file(in value.h)",
    ],
    ids=["command", "configure_file"],
)
def test_leftover_header(tmp_path, tool, rule):
    app = HEAD + PLAIN_APP.replace("first", "${CMAKE_BINARY_DIR}")
    files = {"CMakeLists.txt": app + rule, "in": "#define VALUE 5\n", **VALUE}
    project = Project(tmp_path, files, tool)
    assert project.check().status == "clean"
    project.edit({"CMakeLists.txt": app})
    project.build()
    assert summary(project.check()) == {("leftover-header", "main.c.o", "value.h", True)}
    assert [finding.certainty for finding in project.check(audit=True).findings] == ["confirmed"]
    repair = project.check(fix=True).repair
    assert (repair.mended, project.prints()) == (True, "1")
    assert os.listdir(repair.kept_in) == ["value.h"]


@both_tools
def test_headers_written_while_configuring_and_checked_globs_are_no_fault(tmp_path, tool):
    rules = """
set(name value)
configure_file(in ${name}.h)
file(WRITE ${CMAKE_BINARY_DIR}/${PROJECT_NAME}_b.h "")
file(GENERATE OUTPUT c.h CONTENT "")
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB installed *.c)
install(FILES ${installed} DESTINATION share)
add_library(lib SHARED lib/lib.c)
set_target_properties(lib PROPERTIES VERSION 1.2 SOVERSION 1)
add_library(archive STATIC lib/lib.c)
include(GenerateExportHeader)
generate_export_header(lib)
add_executable(app ${sources})
target_link_libraries(app lib archive)
target_precompile_headers(app PRIVATE <stdio.h>)
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR})
"""
    main = '#include "demo_b.h"\n#include "c.h"\n#include "lib_export.h"\n' + MAIN
    files = {"CMakeLists.txt": HEAD + rules, "in": "#define VALUE 1\n", "main.c": main}
    result = Project(tmp_path, {**files, "lib/lib.c": "int x;\n"}, tool).check()
    assert (result.findings, result.unchecked, result.status) == ((), (), "clean")


def test_recursive_glob_in_a_function_of_another_folder(tmp_path):
    function = """function(program name)
  file(GLOB_RECURSE found RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} "code/*.c")
  add_executable(${name} ${found})
endfunction()
add_subdirectory(sub)
"""
    files = {
        "CMakeLists.txt": "\ufeff" + (HEAD + function).replace("\n", "\r\n"),
        "sub/CMakeLists.txt": "program(app)",
        "sub/code/main.c": "int main(void) {}",
    }
    project = Project(tmp_path, files)
    assert summary(project.check()) == {("unchecked-glob", "app", "code", False)}
    project.edit({"sub/code/deep/new.c": "int y;"})
    [finding] = project.check().findings
    assert (finding.stale, finding.location) == (True, f"{project.src}/CMakeLists.txt:4")
    assert "CONFIGURE_DEPENDS" in finding.fix


@pytest.mark.needs("llvm-tblgen-19")
@pytest.mark.parametrize(("depfile", "expected"), [("-d out.d DEPFILE out.d", []), ("", [None])])
def test_new_file_in_a_glob_that_only_feeds_depends(tmp_path, depfile, expected):
    rules = f"""file(GLOB tds *.td)
add_custom_command(OUTPUT out COMMAND llvm-tblgen-19 -I ${{CMAKE_SOURCE_DIR}}
  ${{CMAKE_SOURCE_DIR}}/a.td -o out {depfile} DEPENDS ${{tds}})
add_custom_target(gen ALL DEPENDS out)
"""
    files = {"CMakeLists.txt": HEAD + rules, "a.td": 'include "b.td"\n', "b.td": ""}
    project = Project(tmp_path, files)
    project.edit({"unused.td": ""})
    assert [finding.stale for finding in project.check().findings] == expected


def test_file_read_while_configuring(tmp_path):
    rules = "file(STRINGS VERSION n)\nadd_compile_definitions(N=${n})\n"
    files = {"CMakeLists.txt": HEAD + rules + PLAIN_APP, "VERSION": "1", **VALUE}
    project = Project(tmp_path, {**files, "include/value.h": "#define VALUE N\n"})
    project.edit({"VERSION": "2"})
    assert summary(project.check()) == {("configure-input", None, "VERSION", None)}
    assert_fix_gives(project, "2")


def test_make_target_that_does_not_wait_for_its_header(tmp_path):
    rules = "add_custom_command(OUTPUT value.h\n"
    rules += "COMMAND cp ${CMAKE_SOURCE_DIR}/in value.h DEPENDS in)\n"
    rules += "add_custom_target(a_gen ALL DEPENDS value.h)" + APP.replace(" value.h", "")
    files = {"CMakeLists.txt": HEAD + rules, "in": "#define VALUE 1\n", "main.c": MAIN}
    project = Project(tmp_path, files, "make")
    assert summary(project.check()) == {("missing-edge", "main.c.o", "value.h", False)}


NINJA_COMPILE = """
rule cc
  command = cc -Iinclude -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = cc @$out.rsp -o $out
  rspfile = $out.rsp
  rspfile_content = $in
build main.o: cc main.c
build app: link main.o
"""


def test_ordinary_edit_is_the_build_tools_business(tmp_path):
    project = Project(tmp_path, {"build.ninja": NINJA_COMPILE, **VALUE})
    project.edit({"include/value.h": "#define VALUE 2\n"})
    result = project.check()
    assert not result.findings
    assert "ninja itself has work to do: 1 output (such as main.o)" in result.warnings[0]


@pytest.mark.parametrize(
    ("tool", "name", "rules"),
    [
        ("ninja", "build.ninja", "rule r\n command = cp in $out\nbuild F: phony\nbuild out: r F\n"),
        ("make", "Makefile", "out: FORCE\n\tcp in out\nFORCE:\n"),
    ],
)
def test_step_that_always_runs_needs_no_edges(tmp_path, tool, name, rules):
    assert not Project(tmp_path, {name: rules, "in": ""}, tool).check(audit=True).findings


def test_header_replaced_with_an_older_time(tmp_path):
    project = Project(tmp_path, {"build.ninja": NINJA_COMPILE, **VALUE})
    project.edit({"include/value.h": "#define VALUE 2\n"}, keep_old_time=True)
    [finding] = project.check().findings
    assert (finding.kind, finding.stale, finding.certainty) == ("mtime-backwards", None, "suspect")
    assert_fix_gives(project, "2")


def test_link_to_a_folder_pointed_at_older_headers(tmp_path):
    files = {"build.ninja": NINJA_COMPILE, "main.c": MAIN}
    files |= {"v1/value.h": "#define VALUE 1\n", "v2/value.h": "#define VALUE 2\n"}
    project = Project(tmp_path, files, build=False)
    run("ln", "-s", "v1", "include", cwd=project.src)
    tick()
    project.build()
    tick()
    run("ln", "-sfn", "v2", "include", cwd=project.src)
    assert summary(project.check(audit=True)) == {("mtime-backwards", "main.o", "value.h", True)}


def test_older_folder_moved_into_place(tmp_path):
    files = {"build.ninja": NINJA_COMPILE, "saved/value.h": "#define VALUE 2\n", **VALUE}
    project = Project(tmp_path, files)
    tick()
    (project.src / "include").rename(tmp_path / "gone")
    (project.src / "saved").rename(project.src / "include")
    assert summary(project.check()) == {("mtime-backwards", "main.o", "value.h", None)}


def test_compile_whose_depfile_the_rule_ignores(tmp_path):
    manifest = NINJA_COMPILE.replace("  depfile = $out.d\n  deps = gcc\n", "")
    project = Project(tmp_path, {"build.ninja": manifest, **VALUE})
    assert summary(project.check()) == {("undeclared-include", "main.o", "value.h", False)}


@pytest.mark.needs("nvcc")
def test_cuda_includes_are_followed_through_headers(tmp_path):
    files = {
        "build.ninja": "rule ptx\n  command = nvcc -Iinc -ptx $in -o $out\nbuild k.ptx: ptx k.cu\n",
        "k.cu": "#include <a.cuh>\n__global__ void k(int *p) { *p = N; }\n",
        "inc/a.cuh": '#pragma once\n#include "b.cuh"\n#if 0\n#include "unused.cuh"\n#endif\n',
        "inc/b.cuh": "#define N 1\n",
        "inc/unused.cuh": "",
    }
    project = Project(tmp_path, files)
    project.edit({"inc/b.cuh": "#define N 2\n", "inc/unused.cuh": "//"})
    assert summary(project.check()) == {
        ("undeclared-include", "k.ptx", "a.cuh", False),
        ("undeclared-include", "k.ptx", "b.cuh", True),
    }


def test_file_embedded_by_the_assembler(tmp_path):
    manifest = NINJA_COMPILE + "build blob.o: cc blob.S\n"
    files = {"build.ninja": manifest, "blob.S": '.incbin "k.bin"\n', "k.bin": "1", **VALUE}
    project = Project(tmp_path, files)
    project.edit({"k.bin": "2"})
    assert summary(project.check()) == {("wrong-depfile", "blob.o", "k.bin", True)}


@pytest.mark.parametrize("name", [r'"\"k.bin\""', r'"\"" BLOB "\""'])
def test_code_object_embedded_by_inline_assembly(tmp_path, name):
    manifest = NINJA_COMPILE.replace("-Iinclude", r"-DBLOB=\"k.bin\"" * ("BLOB" in name))
    source = f'__asm__(".incbin {name[1:]});\nint main(void) {{}}\n'
    project = Project(tmp_path, {"build.ninja": manifest, "main.c": source, "k.bin": "1"})
    project.edit({"k.bin": "2"})
    assert summary(project.check()) == {("wrong-depfile", "main.o", "k.bin", True)}


MAKEFILE = """
all: {first} app
app: main.o
\t$(CC) $^ -o $@
%.o: %.c
\t@$(CC) -MMD -MP -c $< -o $@
value.h: value\\ in.txt
\tcp "$<" $@
{edge}
-include main.d
.PHONY: all
"""


@pytest.mark.parametrize("edge", ["", "main.o: value.h", "main.o: | value.h"])
def test_hand_written_makefile(tmp_path, edge):
    makefile = MAKEFILE.format(first="value.h", edge=edge)
    files = {"Makefile": makefile, "value in.txt": "#define VALUE 1\n", "main.c": MAIN}
    result = Project(tmp_path, files, "make").check(audit=True)
    assert summary(result) == (set() if edge else {("missing-edge", "main.o", "value.h", False)})
    assert (result.unchecked, result.warnings) == ((), ())


def test_makefile_with_no_header_dependencies(tmp_path):
    files = {"Makefile": "CFLAGS = -Iinclude\napp: main.o\n\tcc main.o -o app\n", **VALUE}
    project = Project(tmp_path, files, "make")
    project.edit({"include/value.h": "#define VALUE 2\n"})
    assert summary(project.check()) == {("undeclared-include", "main.o", "value.h", True)}
    assert_fix_gives(project, "2")


def test_static_library_found_by_a_search(tmp_path):
    makefile = (
        "all: liba.a app\nliba.a: a.o\n\tar rc $@ $^\napp: main.o | liba.a\n\tcc $< -L. -la -o $@\n"
    )
    files = {"Makefile": makefile, "a.c": "int a;", "main.c": "int main(void) {}"}
    result = Project(tmp_path, files, "make").check()
    assert summary(result) == {("ordering-only", "app", "liba.a", False)}


@pytest.mark.parametrize("name", ["my-tblgen", "sort"])
def test_script_named_like_a_known_program_is_unchecked(tmp_path, name):
    files = {
        "Makefile": f"out: {name} a.td\n\t./{name} a.td > out\n",
        name: "#!/bin/sh\n",
        "a.td": "",
    }
    assert Project(tmp_path, files, "make").check().status == "unverified"


def test_output_dated_in_the_future(tmp_path):
    files = {"Makefile": "app: main.c include/value.h\n\tcc -Iinclude $< -o $@\n", **VALUE}
    project = Project(tmp_path, files, "make")
    os.utime(project.src / "app", (time.time() + 9999,) * 2)
    project.edit({"include/value.h": "#define VALUE 2\n"})
    assert summary(project.check()) == {("future-time", "app", "value.h", None)}
    assert_fix_gives(project, "2")


def test_reading_a_makefile_runs_none_of_its_recipes(tmp_path):
    makefile = """
all: out
\t$(MAKE) -C sub && touch ran
out:
\t+touch out
-include made.mk
made.mk:
\ttouch made.mk
"""
    project = Project(tmp_path, {"Makefile": makefile, "sub/Makefile": "a:\n"}, "make", build=False)
    result = project.check()
    assert sorted(os.listdir(project.src)) == ["Makefile", "sub"]
    assert result.status == "unverified"
    assert "another build" in result.unchecked[0].why
