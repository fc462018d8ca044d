"""`clean` is said only where every step was looked at, and `--fix` says what it could not mend."""

import pytest
from stale.projects import MAIN, Project, run, summary

from gpusleuth.stale.commands.shell import without_launchers
from gpusleuth.stale.refresh import refresh

OPTIONAL = '#if __has_include("tuned.h")\n{}\n#else\n#define VALUE 1\n#endif\n'
COMPILE = "app: main.c\n\tcc -MMD main.c -o app\n-include app.d\n"


@pytest.mark.parametrize(
    ("body", "stale"), [('#include "tuned.h"', True), ("#define VALUE 2", None)]
)
def test_header_that_appears_after_it_was_looked_for(tmp_path, body, stale):
    files = {"Makefile": COMPILE, "main.c": MAIN, "value.h": OPTIONAL.format(body)}
    project = Project(tmp_path, files, "make")
    assert project.check().status == "clean"
    changed = project.edit({"tuned.h": "#define VALUE 2\n"})
    assert summary(project.check()) == {("appeared-header", "app", "tuned.h", stale)}
    refresh(project.build_dir, changed)
    project.build()
    assert (project.prints(), project.check().status) == ("2", "clean")
    if not stale:
        project.edit({"tuned.h": None})
        assert "may have been removed" in project.check().unchecked[0].why


def test_include_that_cannot_be_found(tmp_path):
    makefile = "app: main.c\n\tcc -Wp,-Iinclude main.c -o app\n"
    files = {"Makefile": makefile, "main.c": MAIN, "include/value.h": "#define VALUE 1\n"}
    [unchecked] = Project(tmp_path, files, "make").check().unchecked
    assert unchecked.why == "it includes value.h, which was not found"


@pytest.mark.parametrize("tool", ["ninja", "make"])
def test_archive_that_keeps_a_removed_member(tmp_path, tool):
    name, rules = {
        "ninja": ("build.ninja", "rule ar\n  command = ar rcs $out $in\nbuild lib.a: ar {}\n"),
        "make": ("Makefile", "lib.a: {} Makefile\n\tar rcs $@ $(filter %.o,$^)\n"),
    }[tool]
    project = Project(tmp_path, {name: rules.format("a.o b.o"), "a.o": "a", "b.o": "b"}, tool)
    assert project.check().status == "clean"
    project.edit({name: rules.format("a.o")})
    project.build()
    assert summary(project.check(fix=True)) == {("leftover-member", "lib.a", "b.o", True)}
    assert run("ar", "t", project.src / "lib.a") == "a.o\n"


def test_wildcard_that_may_have_lost_a_file(tmp_path):
    files = {"Makefile": "out: $(wildcard *.txt)\n\tcat $^ > $@\n", "a.txt": "a", "b.txt": "b"}
    project = Project(tmp_path, files, "make")
    assert project.check().status == "clean"
    project.edit({"b.txt": None})
    assert "wildcard" in project.check().unchecked[0].why


def test_command_that_depends_on_the_environment_or_the_shell(tmp_path, monkeypatch):
    rules = ["all: a b c", "a:; echo $(TILE) > a", "b:; echo $(shell cat n) > b", "c:; echo > c"]
    monkeypatch.setenv("TILE", "1")
    project = Project(tmp_path, {"Makefile": "\n".join(rules), "n": "1"}, "make")
    assert sorted(entry.output[-1] for entry in project.check().unchecked) == ["a", "b"]
    for files, redone in [({"x": ""}, "ab"), ({"y": ""}, ""), ({"n": "2"}, "b")]:
        assert [path[-1] for path in refresh(project.src, project.edit(files))] == list(redone)
        project.build()


def test_makefile_that_finds_its_root_from_the_list_of_makefiles(tmp_path):
    common = "ROOT = $(dir $(lastword $(MAKEFILE_LIST)))\napp: main.c\n\tcc -I$(ROOT) $< -o $@\n"
    files = {"Makefile": "include mk/common.mk", "mk/common.mk": common, "main.c": MAIN}
    project = Project(tmp_path, {**files, "mk/value.h": "#define VALUE 1\n"}, "make")
    assert summary(project.check()) == {("undeclared-include", "app", "value.h", False)}


def test_input_declared_through_dyndep(tmp_path):
    manifest = "rule join\n  command = cat a b > $out\nbuild out: join a || dd\n  dyndep = dd\n"
    listing = "ninja_dyndep_version = 1\nbuild out: dyndep | b\n"
    project = Project(tmp_path, {"build.ninja": manifest, "dd": listing, "a": "", "b": ""})
    assert project.check().status == "clean"


@pytest.mark.needs("strace")
def test_rerun_that_settles_nothing_is_unchecked_until_it_is_rebuilt(tmp_path):
    project = Project(tmp_path, {"Makefile": "out:\n\techo $$$$ > out\n"}, "make")
    result = project.check(fix=True)
    assert (result.status, result.exit_status) == ("unverified", 0)
    assert "settles nothing" in result.unchecked[0].why
    assert result.repair.rebuilt == (f"{project.src}/out",)


def test_fix_says_what_may_still_be_stale(tmp_path):
    files = {"Makefile": "all:\n\t$(MAKE) -C sub\n", "sub/Makefile": "a:\n\ttouch a\n"}
    result = Project(tmp_path, files, "make").check(fix=True)
    assert (result.exit_status, result.repair.mended) == (3, False)
    assert "another build" in result.repair.unchecked[0].why


def test_rerun_goes_round_a_cache_that_has_a_server():
    command = "cd a && '/my bin/sccache' cc -c sccache.c"
    assert without_launchers(command).split() == ["cd", "a", "&&", "cc", "-c", "sccache.c"]
