"""The command line, as a user meets it."""

import shutil

import pytest
from stale.projects import HIDDEN_READ, Project
from support import gpusleuth, write_files

MANIFEST = """
rule copy
  command = cat $in hidden > $out
build first: copy in
build out: copy in || first
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, {"build.ninja": MANIFEST, "in": "1", "hidden": "1"})


def test_finding_then_fix(project):
    project.edit({"hidden": "2"})
    found = gpusleuth("stale", project.src, "--json")
    assert (found.status, found.json["status"], found.json["schema"]) == (1, "faults", 1)
    fields = {"kind", "output", "input", "stale", "certainty", "why", "fix"}
    assert fields <= set(found.json["findings"][0])
    fixed = gpusleuth("stale", project.src, "--fix")
    assert (fixed.status, (project.src / "out").read_text()) == (0, "12")
    assert "Rebuilt\n- first\n- out" in fixed.stdout


def test_why_shows_each_kind_of_input(tmp_path):
    project = Project(tmp_path, HIDDEN_READ)
    project.edit({"main.c": HIDDEN_READ["main.c"]})
    why = project.check(why="main.c.o").explanation
    assert [(entry.path, entry.newer) for entry in why.declared] == [
        (f"{project.src}/main.c", True)
    ]
    assert [entry.path for entry in why.order_only] == [f"{project.build_dir}/value.h"]
    assert "/usr/include/stdio.h" in [entry.path for entry in why.discovered if not entry.newer]
    shown = gpusleuth("stale", project.build_dir, "--why", "main.c.o", "--format", "markdown")
    assert (shown.status, "will make it again" in shown.stdout) == (0, True)

    shutil.copytree(project.build_dir, tmp_path / "copy")
    assert "was configured as" in gpusleuth("stale", tmp_path / "copy").stderr


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"build.ninja": None}, [], "no build folder"),
        ({".ninja_log": "# ninja log v9\n"}, [], "ninja log v9"),
        ({".ninja_deps": b"# ninjadeps\n\5\0\0\0"}, [], "ninjadeps v5"),
        ({"build.ninja": "include build.ninja\n"}, [], "includes itself"),
        ({"build.ninja": None, "Makefile": "no separator\n"}, [], "missing separator"),
        ({}, ["--why", "nonesuch"], "makes nonesuch"),
        ({}, ["--log", "x"], "go together"),
    ],
)
def test_bad_input_is_refused_by_name(project, files, options, message):
    write_files(project.src, files)
    refused = gpusleuth("stale", project.src, *options)
    assert (refused.status, message in refused.stderr) == (2, True), refused.stderr


def test_folder_that_was_never_built_is_not_called_clean(tmp_path):
    project = Project(tmp_path, {"build.ninja": MANIFEST, "in": ""}, build=False)
    assert project.check().status == "unverified"


def test_name_that_is_not_utf8(tmp_path):
    write_files(tmp_path, {"build.ninja": b"rule r\n command = cat caf\xe9 > $out\nbuild o: r\n"})
    write_files(tmp_path, {"caf\udce9": "", "o": ""})
    assert gpusleuth("stale", tmp_path, "--json").json["findings"][0]["input"].endswith("caf\ufffd")
