import os
import signal
import subprocess
import time

import pytest
from stale.projects import (
    APP,
    HEAD,
    HIDDEN_READ,
    MAIN,
    Project,
    both_tools,
    snapshot,
    summary,
    tick,
)
from support import GPUSLEUTH, gpusleuth, write_files

from gpusleuth import tools
from gpusleuth.stale.check import stale

pytestmark = pytest.mark.needs("strace")


def scripted(tmp_path, script, **files):
    """An in-source Ninja project in which `script` makes `out`."""
    manifest = "rule gen\n  command = sh $in\n  restat = 1\nbuild out: gen gen.sh\n"
    return Project(tmp_path, {"build.ninja": manifest, "gen.sh": script, **files})


@both_tools
def test_hidden_read_from_latent_to_stale_to_mended(tmp_path, tool):
    project = Project(tmp_path / "café au lait", HIDDEN_READ, tool)
    assert project.check().status == "unverified"
    latent = {("undeclared-input", "value.h", "extra.txt", False)}
    assert summary(project.check(audit=True)) == latent
    project.edit({"extra.txt": "1"})
    assert summary(project.check(audit=True)) == latent
    project.edit({"extra.txt": "2"})
    result = project.check(fix=True)
    assert summary(result) == {("undeclared-input", "value.h", "extra.txt", True)}
    assert (result.exit_status, project.prints()) == (0, "2")


def test_source_restored_with_equal_bytes_is_dropped_even_with_the_time_in_it(tmp_path):
    main = 'const char *built = __DATE__ " " __TIME__;\nint main(void) {}\n'
    project = Project(tmp_path, {"CMakeLists.txt": HEAD + "add_executable(app m.c)", "m.c": main})
    time.sleep(1)
    project.edit({"m.c": main}, keep_old_time=True)
    assert project.check().status == "faults"
    assert project.check(audit=True).status == "clean"


def test_output_that_varies_from_run_to_run_is_never_called_stale(tmp_path):
    project = scripted(tmp_path, "(cat seed; date +%s) > out", seed="1")
    project.edit({"seed": "1"})
    time.sleep(1)
    [finding] = project.check(audit=True).findings
    assert (finding.stale, finding.certainty) == (None, "suspect")


def test_header_that_a_script_writes_undeclared(tmp_path):
    rule = "add_custom_command(OUTPUT stamp COMMAND sh ${CMAKE_SOURCE_DIR}/gen.sh DEPENDS gen.sh)"
    files = {
        "CMakeLists.txt": HEAD + rule + APP.replace("value.h", "stamp"),
        "gen.sh": "echo '#define VALUE 1' > value.h; touch stamp",
        "main.c": MAIN,
    }
    project = Project(tmp_path, files)
    before = snapshot(tmp_path)
    [finding] = project.check(audit=True).findings
    assert (finding.kind, finding.stale) == ("undeclared-output", False)
    assert finding.fix.startswith("At CMakeLists.txt:3: Add value.h to the BYPRODUCTS")
    assert snapshot(tmp_path) == before


def test_whatever_a_rerun_writes_among_sources_is_put_back(tmp_path):
    script = "echo x >> count; rm -f gone; mkdir -p d/$$; echo > d/$$/f; ln -sf count ln; :>out"
    project = scripted(tmp_path, script)
    write_files(project.src, {"gone": "kept"})
    before = snapshot(tmp_path)
    assert project.check(audit=True).status == "clean"
    assert snapshot(tmp_path) == before


def test_build_counter_is_never_called_stale(tmp_path):
    script = "n=$(cat count); echo $((n + 1)) > count; cp count out"
    assert not scripted(tmp_path, script, count="0").check(audit=True).findings


def test_header_written_into_the_source_tree_is_named_and_put_back(tmp_path):
    rule = "add_custom_command(OUTPUT stamp COMMAND sh ${CMAKE_SOURCE_DIR}/gen.sh DEPENDS gen.sh)"
    files = {
        "CMakeLists.txt": HEAD + rule + APP.replace("value.h", "stamp"),
        "gen.sh": "echo '#define VALUE 1' > ../src/value.h; touch stamp",
        "main.c": MAIN,
    }
    project = Project(tmp_path, files)
    before = snapshot(tmp_path)
    assert summary(project.check(audit=True)) == {
        ("undeclared-output", "main.c.o", "value.h", False)
    }
    assert snapshot(tmp_path) == before
    assert not project.check().findings


def test_project_reached_through_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    project = Project(tmp_path / "link", HIDDEN_READ)
    [finding] = stale(tmp_path / "real/build", audit=True).findings
    assert finding.input == f"{project.src}/extra.txt"


def test_python_module_and_listed_folder(tmp_path):
    script = "import glob, helper\nprint(helper.N, sorted(glob.glob('ops/*')))\n"
    files = {"gen.py": script, "helper.py": "N = 1\n", "ops/add": ""}
    files["build.ninja"] = "rule py\n  command = python $in > $out\nbuild out: py gen.py\n"
    project = Project(tmp_path, files)
    project.edit({"ops/mul": ""})
    assert summary(project.check(audit=True)) == {
        ("undeclared-input", "out", "helper.py", False),
        ("undeclared-input", "out", "ops", True),
    }


def test_generators_that_secretly_read_each_other(tmp_path):
    manifest = "rule gen\n  command = sh $in > $out\nbuild a: gen a.sh\nbuild b: gen b.sh || a\n"
    project = Project(tmp_path, {"build.ninja": manifest, "a.sh": "echo 1", "b.sh": "cat a || :"})
    assert summary(project.check(audit=True)) == {("ordering-only", "b", "a", False)}
    project.edit({"a.sh": "echo 2"})
    assert project.check(fix=True).repair.mended
    assert (project.src / "b").read_text() == "2\n"


def test_changed_command_is_left_to_ninja(tmp_path):
    manifest = "rule gen\n  command = echo {} > $out\nbuild out: gen\n"
    project = Project(tmp_path, {"build.ninja": manifest.format(1)})
    project.edit({"build.ninja": manifest.format(2)})
    before = snapshot(tmp_path)
    assert not project.check(audit=True).findings
    assert snapshot(tmp_path) == before


def test_failing_generator_stays_unchecked_and_is_not_mended(tmp_path):
    project = scripted(tmp_path, "cat needed > out", needed="1")
    project.edit({"needed": None})
    result = project.check(audit=True)
    assert (result.status, (project.src / "out").read_text()) == ("unverified", "1")
    assert "No such file" in result.unchecked[0].why
    assert project.check(fix=True).exit_status != 0


@pytest.mark.parametrize("how", ["missing", "forbidden"])
def test_without_tracing_outputs_are_still_compared(tmp_path, how):
    project = scripted(tmp_path, "read n < extra; echo $n > out", extra="1\n")
    argv = [*GPUSLEUTH, "stale", project.src, "--audit"]
    environment = dict(os.environ)
    if how == "missing":
        (tmp_path / "bin").mkdir()
        for name in ("sh", "ninja"):
            (tmp_path / "bin" / name).symlink_to(tools.require(name))
        environment["PATH"] = str(tmp_path / "bin")
    else:
        # A process can have only one tracer.
        argv = ["strace", "-f", "-e", "trace=none", "-o", os.devnull, *argv]
    project.edit({"extra": "2\n"})
    done = subprocess.run(argv, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "stale (confirmed)" in done.stdout
    assert "what commands read is unknown: strace" in done.stdout
    assert (project.src / "out").read_text() == "1\n"


def kill_an_audit(project, tmp_path, number):
    (tmp_path / "hang").touch()
    audit = subprocess.Popen([*GPUSLEUTH, "stale", project.build_dir, "--audit"])
    while not (tmp_path / "hanging").exists():
        assert audit.poll() is None
        tick()
    assert "is running" in gpusleuth("stale", project.build_dir).stderr
    audit.send_signal(number)
    audit.wait()
    (tmp_path / "hang").unlink()


HANGS = """
echo '#define VALUE 0' > value.h; echo $$ > scratch$$
if [ -e ../hang ]; then touch ../hanging; sleep 600; fi
rm scratch$$; echo '#define VALUE {}' > value.h
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_killed_audit_is_undone(tmp_path, number):
    project = Project(tmp_path, {**HIDDEN_READ, "gen.sh": HANGS.format(1)})
    before = snapshot(project.build_dir)
    kill_an_audit(project, tmp_path, number)
    assert (snapshot(project.build_dir) == before) == (number == signal.SIGINT)
    assert not project.check().findings
    assert snapshot(project.build_dir) == before


def test_recovery_keeps_what_was_built_since(tmp_path):
    project = Project(tmp_path, {**HIDDEN_READ, "gen.sh": HANGS.format(1)})
    kill_an_audit(project, tmp_path, signal.SIGKILL)
    project.edit({"gen.sh": HANGS.format(2)})
    project.build()
    assert "was killed" in project.check().warnings[0]
    assert "VALUE 2" in (project.build_dir / "value.h").read_text()
    assert "no work to do" in project.build()


def test_what_other_programs_write_meanwhile_stays(tmp_path, private_home):
    waits = "touch ../started; while [ -e ../hang ]; do sleep 0.05; done; echo x >> shared.log\n"
    project = Project(tmp_path, {**HIDDEN_READ, "gen.sh": waits + HANGS.format(1)})
    write_files(tmp_path, {"started": None, "hang": "", "build/bench.csv": "1"})
    argv = [*GPUSLEUTH, "stale", project.build_dir, "--audit"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as audit:
        while not (tmp_path / "started").exists():
            assert audit.poll() is None
            tick()
        theirs = {"bench.csv": "12", "profile/trace.json": "{}"}
        write_files(project.build_dir, {**theirs, "shared.log": "theirs "})
        (tmp_path / "hang").unlink()
        said = audit.stderr.read()
    assert {name: (project.build_dir / name).read_text() for name in theirs} == theirs
    [kept] = private_home.glob("kept/*/shared.log")
    assert (kept.read_text(), str(kept.parent) in said) == ("theirs x\n", True)


def test_recovery_loses_neither_later_work_nor_the_file_before_it(tmp_path, private_home):
    project = Project(tmp_path, {**HIDDEN_READ, "gen.sh": HANGS.format(1)})
    write_files(project.build_dir, {"value.h": "by hand"})
    kill_an_audit(project, tmp_path, signal.SIGKILL)
    write_files(project.build_dir, {"notes": "at once"})
    time.sleep(1.2)
    write_files(project.build_dir, {"value.h": "later"})
    project.check()
    assert (project.build_dir / "notes").read_text() == "at once"
    assert (project.build_dir / "value.h").read_text() == "later"
    assert [path.read_text() for path in private_home.glob("kept/*/value.h")] == ["by hand"]
