"""A space that is no repository gets all that a run has, with no change to the code around it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from histories import wait_until

PROGRAM = [sys.executable, Path(__file__).with_name("numbers_space.py"), "bisect"]


@pytest.mark.parametrize("where", ["here", "on a worker"])
def test_numbers_are_searched_killed_resumed_marked_and_reported(tmp_path, request, where):
    def ask(*words):
        done = subprocess.run([*PROGRAM, *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout

    flags = []
    if where == "on a worker":
        address, worker = request.getfixturevalue("cluster")
        worker("only")
        flags = ["--scheduler", address]
    build = "echo {n} > {build}/number"
    pause = "if [ {n} = 500 ] && [ ! -e paused ]; then touch paused; sleep 600; fi"
    test = f"{pause}; [ $(cat {{build}}/number) -lt 617 ]"
    with subprocess.Popen([*PROGRAM, "numbers", build, test, *flags], cwd=tmp_path) as run:
        wait_until(lambda: run.poll() is not None or (tmp_path / "paused").exists())
        run.kill()
    assert ask("status", "--json")["status"] == "paused"

    result = ask("resume", "--json")
    (link,) = result["chain"]
    assert (result["status"], result["culprit"]) == ("found", None)
    assert (link["kind"], link["before"], link["after"]) == ("number", "616", "617")
    assert subprocess.run(result["reproduce"], shell=True).returncode == 1
    assert "The first bad number is 617" in ask("report", "--format", "markdown")

    ask("mark", "skip", "617")
    assert ask("resume", "--json")["candidates"] == ["617", "618"]
    assert "<html" in ask("report", "--format", "html")
