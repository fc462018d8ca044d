"""Whatever gpusleuth is asked to do, and whenever it is killed, the user's bytes still exist."""

import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import GPUSLEUTH, gpusleuth, write_files

from gpusleuth import custody, safekeeping, storage
from gpusleuth.custody import Custody

#: Set it for a longer hunt.
SEEDS = int(os.environ.get("GPUSLEUTH_TEST_SEEDS", "10"))

MAKEFILE = """\
out/app: value config.h
\tmkdir -p out; cp value out/app
config.h: gen.sh
\tsh gen.sh > config.h
"""
HISTORY_START = {
    ".gitignore": "out\nconfig.h\n*.csv\n*.log\n",
    "Makefile": MAKEFILE,
    "gen.sh": "cat notes; echo made > side.log",
    "bench/Makefile": "results.csv: run\n\t./run > results.csv\n",
    "bench/run": "#!/bin/sh\necho measured\n",
    "checks/value.sh": '[ "$(cat out/app)" = 1 ]\n',
    "checks/data": "data",
    "notes": "0",
    "value": "1",
}
UNTRACKED = (
    *("config.h", "side.log", "out/app", "out/notes.txt", "bench/results.csv", "report.md"),
    *("step.sh", "checks/mine", "checks/run.log", "checks/dropped", "caf\udce9 \n.txt"),
)
TRACKED = ("checks/value.sh", "checks/data", "notes")
BISECT = ("bisect", "--yes", "--good", "good", "--bad", "bad", "--build", "make")
BISECT += ("--test", "sh checks/value.sh")
COMMANDS = (
    (*BISECT, "--in-place", "--pin", "checks"),
    ("stale", ".", "--fix", "--output", "report.md"),
    (*BISECT, "--in-place"),
    ("stale", ".", "--audit"),
    # What a build overwrites under plain `git bisect run` is not covered.
    (*BISECT, "--build", "true", "--pin", "checks", "--emit-script", "step.sh"),
)
LATER_COMMANDS = (("bisect", "reset"), ("stale", "."), (*BISECT, "--dry-run"))


@pytest.fixture
def project(repo):
    repo.commit("start", HISTORY_START)
    repo.git("tag", "good")
    repo.commit("unrelated", {"notes": "1"})
    repo.commit("the regression", {"value": "2"})
    repo.commit("add a check", {"checks/dropped": "for a while", "notes": "2"})
    repo.git("tag", "bad")
    repo.commit("drop it", {"checks/dropped": None})
    for folder in (".", "bench"):
        subprocess.run(["make", "-sC", folder], cwd=repo.root, check=True)
    return repo


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def snapshot(*folders):
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return {path: path.lstat().st_ctime_ns for path in paths}


def run_and_kill(argv, cwd, seconds, number):
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, cwd=cwd, stdout=quiet, stderr=quiet) as child:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(seconds)
        child.send_signal(number)
    # Its children are ended a moment later.
    time.sleep(0.3)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_byte_survives_any_command_and_any_kill(project, private_home, seed):
    rng, owned = random.Random(seed), {}

    def work_on(names):
        for name in names:
            path = project.root / name
            # What the user overwrites is no loss.
            owned.pop(path.read_bytes() if path.exists() else None, None)
            content = f"# {rng.getrandbits(64)}\n".encode()
            write_files(project.root, {name: content})
            owned[content] = name

    command = COMMANDS[seed % len(COMMANDS)]
    work_on(rng.sample(UNTRACKED, rng.randint(5, len(UNTRACKED))))
    if "--in-place" not in command or rng.random() < 0.1:
        work_on(rng.sample(TRACKED, rng.randint(1, 2)))
    argv = [*GPUSLEUTH, *command]
    if "--emit-script" in command:
        subprocess.run(argv, cwd=project.root, check=True, capture_output=True)
        argv = ["./step.sh"]
    number = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
    run_and_kill(argv, project.root, rng.uniform(0.3, 3), number)
    work_on(rng.sample([*TRACKED, *UNTRACKED], rng.randint(0, 4)))
    for later in rng.sample(LATER_COMMANDS, 2):
        gpusleuth(*later, cwd=project.root)
    places = [*files_under(project.root), *files_under(private_home / "kept")]
    # A killed audit's journal counts until it has been recovered.
    places += private_home.glob("*/audit/copies/*")
    existing = {path.read_bytes() for path in places}
    assert [name for content, name in owned.items() if content not in existing] == []


def kept_text(private_home, name):
    return [path.read_text() for path in private_home.glob(f"kept/*/{name}")]


def test_in_place_keeps_a_hand_edit_and_leaves_other_folders_as_they_were(project, private_home):
    write_files(project.root, {"config.h": "by hand"})
    results = project.root / "bench/results.csv"
    before = results.stat().st_mtime_ns
    test = "test -s bench/results.csv -o $PWD != $HERE"
    command = [*BISECT[:-1], f"{test} && sh checks/value.sh", "--in-place", "--json"]
    ran = gpusleuth(*command, cwd=project.root, env={"HERE": str(project.root)})
    assert ran.json["culprit"]["subject"] == "the regression"
    assert (results.read_text(), results.stat().st_mtime_ns) == ("measured\n", before)
    [notice] = [warning for warning in ran.json["warnings"] if "config.h" in warning]
    assert notice in ran.stderr and "results.csv" not in notice
    gpusleuth("bisect", "reset", cwd=project.root)
    assert Path(notice.rpartition(" kept in ")[2], "config.h").read_text() == "by hand"


def test_after_a_kill_a_dry_run_writes_nothing_and_reset_keeps_the_edit(project, private_home):
    project.commit("add a recipe", {"gpusleuth.toml": '[test]\ncommand = "true"\n'})
    killer = f'[ "$(git rev-parse HEAD)" = {project.git("rev-parse", "good")} ] && kill -9 $RUN'
    command = [*BISECT[:-1], f"{killer}; sh checks/value.sh", "--in-place", "--pin", "checks"]
    subprocess.run(["sh", "-c", 'RUN=$$ exec "$@"', "sh", *GPUSLEUTH, *command], cwd=project.root)
    assert project.git("branch", "--show-current") == ""
    write_files(project.root, {"checks/data": "staged"})
    project.git("add", "checks/data")
    write_files(project.root, {"checks/data": "an afternoon of work"})
    before = snapshot(project.root, private_home)
    dry_run = ["bisect", "--good", "HEAD~5", "--in-place", "--dry-run"]
    ran = gpusleuth(*dry_run, cwd=project.root)
    assert (ran.status, "has moved this checkout from main" in ran.stderr) == (0, True)
    assert snapshot(project.root, private_home) == before
    before = snapshot(project.root)
    for reader in ("status", "report"):
        gpusleuth("bisect", reader, cwd=project.root)
    assert snapshot(project.root) == before
    ran = gpusleuth("bisect", "reset", cwd=project.root)
    assert "--pin replaced uncommitted work: " in ran.stderr
    assert kept_text(private_home, "checks/data") == ["staged"]
    assert kept_text(private_home, "*/checks/data") == ["an afternoon of work"]
    assert project.git("status", "--porcelain", "--branch") == "## main"


def test_an_ignored_file_that_a_pin_replaced_comes_back(project):
    write_files(project.root, {"checks/dropped": "mine", ".git/info/exclude": "dropped"})
    gpusleuth(*BISECT, "--in-place", "--pin", "checks", cwd=project.root)
    assert (project.root / "checks/dropped").read_text() == "mine"


@pytest.mark.parametrize(("option", "tag"), [("--skip-worktree", "S"), ("--assume-unchanged", "h")])
def test_edits_that_git_overlooks_survive(project, private_home, option, tag):
    write_files(project.root, {"checks/data": "mine", "notes": "my notes"})
    project.git("update-index", option, "checks/data", "notes")
    build = ("--build", "make; echo made > checks/data")
    ran = gpusleuth(*BISECT, *build, "--in-place", "--json", cwd=project.root)
    assert ran.json["culprit"]["subject"] == "the regression"
    assert kept_text(private_home, "checks/data") == ["mine"]
    assert (project.root / "notes").read_text() == "my notes"
    assert project.git("ls-files", "-v", "notes") == f"{tag} notes"


def test_in_place_goes_on_past_files_in_its_way(project, private_home):
    write_files(project.root, {"checks/dropped": "mine", ".git/info/exclude": "dropped"})
    build = ("--build", "make; echo made > notes")
    ran = gpusleuth(*BISECT, *build, "--in-place", "--json", cwd=project.root)
    assert ran.json["culprit"]["subject"] == "the regression"
    assert kept_text(private_home, "notes") == ["made\n"]
    assert any("check out a commit: notes" in warning for warning in ran.json["warnings"])
    assert (project.root / "checks/dropped").read_text() == "mine"
    assert project.git("status", "--porcelain", "--branch") == "## main"


def test_a_nested_repository_is_kept_with_its_history(project, private_home):
    project.git("clone", "-q", ".", "nested")
    held = Custody(project.root, "test")
    held.begin()
    project.git("clean", "-ffdx")
    held.end("Changed", put_back=True)
    [kept] = private_home.glob("kept/*/nested/.git")
    assert project.git(f"--git-dir={kept}", "log", "-1", "--format=%s") == "drop it"


def test_a_missing_dependency_misleads_neither_a_script_nor_the_next_make(repo, tmp_path):
    files = {"v.h": "#define V 1\n", "m.c": '#include "v.h"\nint main(){return V!=1;}\n'}
    good = repo.commit("start", files | {"Makefile": "m: m.c\n\tcc m.c -o m\n", ".gitignore": "m"})
    repo.commit("unrelated", {"notes": "1"})
    culprit = repo.commit("the regression", {"v.h": "#define V 2\n"})
    repo.commit("unrelated", {"notes": "2"})
    command = ("bisect", "--yes", "--good", good, "--build", "make", "--test", "./m")
    gpusleuth(*command, "--in-place", cwd=repo.root)
    subprocess.run(["make"], cwd=repo.root, check=True)
    assert subprocess.run([repo.root / "m"]).returncode == 1
    gpusleuth(*command, "--emit-script", tmp_path / "run", cwd=repo.root)
    repo.git("bisect", "start", "HEAD", good)
    repo.git("bisect", "run", str(tmp_path / "run"))
    assert repo.git("rev-parse", "refs/bisect/bad") == culprit


def test_fix_keeps_the_output_that_it_replaces(project, private_home):
    write_files(project.root, {"config.h": "by hand"})
    time.sleep(0.05)
    write_files(project.root, {"notes": "newer"})
    ran = gpusleuth("stale", ".", "--fix", "--json", cwd=project.root)
    assert (project.root / "config.h").read_text() == "newer"
    assert kept_text(private_home, "config.h") == ["by hand"]
    assert any("--fix replaced: config.h" in warning for warning in ran.json["warnings"])
    assert "--fix replaced: config.h" in ran.stderr


def test_output_keeps_the_users_file_but_not_its_own(project, private_home):
    write_files(project.root, {"elsewhere": "mine"})
    (project.root / "report.json").symlink_to("elsewhere")
    command = ["stale", ".", "--json", "--output", "report.json"]
    first, second = (gpusleuth(*command, cwd=project.root) for _ in range(2))
    assert kept_text(private_home, "elsewhere") == ["mine"]
    assert "kept in" in first.json["warnings"][-1] and "kept in" in first.stderr
    assert "kept in" not in second.stderr


def test_diff_keeps_what_its_dumps_replace(tmp_path, private_home):
    case = Path(__file__).parent / "diff/cases/ptx-unroll"
    write_files(tmp_path, {"functions.tsv": "mine"})
    ran = gpusleuth("diff", case / "before.ptx", case / "after.ptx", "--dumps", tmp_path, "--json")
    assert kept_text(private_home, "functions.tsv") == ["mine"]
    assert "kept in" in ran.json["warnings"][-1] and "kept in" in ran.stderr


def test_files_past_the_limit_are_named_unless_we_change_them(tmp_path, private_home, monkeypatch):
    monkeypatch.setattr(custody, "COPY_BYTES", 1 << 20)
    big = "x" * 700_000
    write_files(tmp_path, {"a.o": big, "data": big + "x", "b.o": big, "same": "same"})
    held = Custody(tmp_path, "test")
    held.begin()
    with held.altering([str(tmp_path / "b.o")]):
        (tmp_path / "b.o").unlink()
    write_files(tmp_path, {"a.o": "new", "data": "new", "same": "same"})
    kept, uncopied = held.end("Changed", put_back=True)
    assert kept.startswith("Changed: data. ") and uncopied.endswith(": a.o.")
    assert [path.name for path in files_under(private_home / "kept")] == ["data"]
    assert (tmp_path / "b.o").read_text() == big


def test_storage_removes_neither_the_users_files_nor_kept_ones(tmp_path):
    write_files(tmp_path, {"one": "1", "two": "2"})
    for path in (tmp_path / "one", safekeeping.move_aside(tmp_path / "two"), storage.home()):
        with pytest.raises(ValueError, match="not gpusleuth's to delete"):
            storage.remove(path)
        assert path.exists()


def test_one_file_outside_the_checkout_is_kept_if_a_build_changes_it(tmp_path):
    write_files(tmp_path, {"project/notes": "untouched", "results.csv": "mine"})
    held = Custody(tmp_path / "project", "test")
    held.begin([tmp_path / "results.csv"])
    write_files(tmp_path, {"results.csv": "overwritten"})
    (notice,) = held.end("The build changed files", put_back=True)
    assert "results.csv" in notice
    kept = [path.read_text() for path in storage.kept_folder().rglob("*") if path.is_file()]
    assert ("mine" in kept, "untouched" in kept) == (True, False)
