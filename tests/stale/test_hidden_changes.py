"""Changes that neither the build files nor the depfiles show."""

import os
import time

import pytest
from stale.projects import HEAD, MAIN, Project, run, snapshot, summary, tick
from support import write_files

from gpusleuth.stale.check import stale

VALUE = "#define VALUE 1\n"
NINJA = """rule cc
  command = {} -MD -MF $out.d $in -o $out
  depfile = $out.d
  deps = gcc
build app: cc main.c
"""
traced = pytest.mark.needs("strace")


def compiled(tmp_path, compiler="cc"):
    files = {"build.ninja": NINJA.format(compiler), "main.c": MAIN, "value.h": VALUE}
    return Project(tmp_path, files)


def out_of_source(tmp_path, script, **files):
    """`script` runs in the build folder, and its step has a stamp for an output."""
    manifest = "rule gen\n  command = sh $in && touch $out\nbuild stamp: gen ../src/gen.sh\n"
    write_files(tmp_path / "src", {"gen.sh": script, **files})
    write_files(tmp_path / "build", {"build.ninja": manifest})
    tick()
    run("ninja", cwd=tmp_path / "build")
    tick()
    return tmp_path / "build"


@traced
def test_audit_puts_back_files_that_the_build_does_not_know(tmp_path):
    script = "echo made > ../src/notes; mv ../inbox/* . 2>/dev/null; true"
    build = out_of_source(tmp_path, script)
    write_files(tmp_path, {"src/notes": "my own", "inbox/letter": "the only copy"})
    before = snapshot(tmp_path / "src")
    stale(build, audit=True)
    assert snapshot(tmp_path / "src") == before
    assert (tmp_path / "inbox/letter").read_text() == "the only copy"
    assert not (build / "letter").exists()


@traced
def test_stamp_stands_for_the_files_that_its_command_writes(tmp_path):
    script = "cat ../src/data > copy; echo ran >> history; echo made > ../src/notes"
    build = out_of_source(tmp_path, script, data="1")
    assert summary(stale(build, audit=True)) == {("undeclared-input", "stamp", "data", False)}
    write_files(tmp_path / "src", {"data": "2", "notes": "my own"})
    assert ("undeclared-input", "stamp", "data", True) in summary(stale(build, audit=True))
    result = stale(build, fix=True)
    assert result.repair.mended
    assert (build / "copy").read_text() == "2"
    assert any("--fix replaced" in said and "notes" in said for said in result.warnings)


@traced
def test_scratch_file_that_two_steps_share(tmp_path):
    manifest = "rule gen\n  command = sh $in $out\nbuild a: gen gen.sh\nbuild b: gen gen.sh\n"
    project = Project(tmp_path, {"build.ninja": manifest, "gen.sh": "echo $1 > scratch; : > $1"})
    assert project.check(audit=True).status == "clean"


@traced
def test_fix_remakes_a_target_that_is_a_folder(tmp_path):
    makefile = "out: gen.sh\n\tsh gen.sh\n"
    script = "mkdir -p out; cat data > out/copy; touch out"
    project = Project(tmp_path, {"Makefile": makefile, "gen.sh": script, "data": "1"}, "make")
    project.edit({"data": "2"})
    assert project.check(fix=True).repair.mended
    assert (project.src / "out/copy").read_text() == "2"


@traced
def test_output_that_was_overwritten_by_hand(tmp_path):
    project = compiled(tmp_path)
    time.sleep(0.15)
    project.edit({"app": "another program"})
    assert "written again" in project.check().unchecked[0].why
    assert summary(project.check(fix=True)) == {("unexplained-difference", "app", None, True)}
    assert (project.prints(), project.check().status) == ("1", "clean")


def test_output_that_a_later_step_works_on(tmp_path):
    manifest = (
        "rule cp\n  command = cp $in $out\nrule mark\n  command = sleep 0.2; touch $in $out\n"
        "build copy: cp data\nbuild stamp: mark copy\n"
    )
    assert not Project(tmp_path, {"build.ninja": manifest, "data": "1"}).check().unchecked


def test_search_path_in_the_environment(tmp_path, monkeypatch):
    write_files(tmp_path, {"one/value.h": VALUE, "two/value.h": "#define VALUE 2\n"})
    monkeypatch.setenv("CPATH", f"{tmp_path}/one")
    project = Project(tmp_path, {"build.ninja": NINJA.format("cc"), "main.c": MAIN})
    assert project.check().status == "clean"
    monkeypatch.setenv("CPATH", f"{tmp_path}/two")
    assert f"CPATH leads to {tmp_path}/two/value.h" in project.check().unchecked[0].why


@pytest.mark.needs("nvcc")
def test_flags_in_the_environment(tmp_path, monkeypatch):
    manifest = "rule cu\n  command = nvcc -E $in -o $out\nbuild k.ii: cu k.cu\n"
    project = Project(tmp_path, {"build.ninja": manifest, "k.cu": "int tile = TILE;\n"})
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DTILE=2")
    assert "NVCC_APPEND_FLAGS" in project.check().unchecked[0].why


def test_precompiled_header_that_the_depfile_leaves_out(tmp_path):
    makefile = (
        "main.o: main.c | value.h.gch\n\tgcc -MMD -c main.c\n"
        "value.h.gch: value.h\n\tgcc -x c-header value.h -o $@\n-include main.d\n"
    )
    source = '#include "value.h"\n#include "a.h"\n#include "b.h"\nint value = VALUE;\n'
    files = {"Makefile": makefile, "main.c": source, "value.h": VALUE, "a.h": "", "b.h": "\n"}
    project = Project(tmp_path, files, "make")
    project.edit({"value.h": "#define VALUE 2\n"})
    assert "main.c" not in project.build()
    assert summary(project.check()) == {("ordering-only", "main.o", "value.h.gch", None)}


def test_linker_script_that_includes_another(tmp_path):
    manifest = "rule ld\n  command = cc -nostdlib -shared $in -T main.ld -o $out\n"
    files = {"main.ld": "INCLUDE memory.ld\n", "memory.ld": "top = 1;\n", "a.c": "int a;\n"}
    project = Project(
        tmp_path, {"build.ninja": manifest + "build a.so: ld a.c | main.ld\n", **files}
    )
    project.edit({"memory.ld": "top = 2;\n"})
    assert summary(project.check()) == {("undeclared-linker-script", "a.so", "memory.ld", True)}


def test_toolchain_file_whose_ctime_alone_has_changed(tmp_path):
    header = tmp_path / "site-packages/value.h"
    write_files(tmp_path, {"site-packages/value.h": VALUE})
    files = {"build.ninja": NINJA.format(f"cc -I{header.parent}"), "main.c": MAIN}
    project = Project(tmp_path, files)
    tick()
    os.link(header, tmp_path / "link")
    assert project.check().status == "clean"
    os.unlink(tmp_path / "link")
    assert project.check().status == "unverified"
    header.unlink()
    header.write_text("#define VALUE 2\n")
    os.utime(header, (1e9, 1e9))
    assert summary(project.check()) == {("mtime-backwards", "app", "value.h", None)}


def test_changed_file_that_a_script_mentions(tmp_path):
    files = {"lib/read.sh": 'cat "${0%/*}/data"', "lib/data": "1", "other": "1", "README": ""}
    script = "# See README.\nsh ../src/lib/read.sh > copy; sleep 0.05; echo > ../src/log"
    build = out_of_source(tmp_path, script, **files)
    write_files(tmp_path / "src", {"other": "2", "README": "more"})
    assert not stale(build).findings
    write_files(tmp_path / "src", {"lib/data": "2"})
    assert summary(stale(build)) == {("undeclared-input", "stamp", "data", None)}


def test_changed_file_that_make_gives_to_a_shell(tmp_path):
    makefile = "out: Makefile\n\techo $(shell cat VERSION) > $@\n"
    project = Project(tmp_path, {"Makefile": makefile, "VERSION": "1"}, "make")
    project.edit({"VERSION": "2"})
    assert summary(project.check()) == {("undeclared-input", "out", "VERSION", None)}


def test_changed_module_of_a_script_that_runs_while_configuring(tmp_path):
    rules = "execute_process(COMMAND python3 -B gen.py WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})"
    files = {"gen.py": "import names\n", "names.py": "", "CMakeLists.txt": HEAD + rules}
    files["CMakeLists.txt"] += "\nadd_library(a OBJECT a.c)"
    project = Project(tmp_path, {**files, "a.c": "int a;\n"})
    project.edit({"names.py": "TILE = 2\n"})
    assert summary(project.check()) == {("configure-input", None, "names.py", None)}
