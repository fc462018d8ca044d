"""The questions that bisect asks on a real terminal."""

import os
import pty
import re
import select
import signal
import subprocess
import time

import histories
from histories import UNRELATED, during, stored

SKIP_SUGGESTED = "Suggested verdict: skip"


def converse(repo, arguments, answers, env=None):
    """Each of `answers` is typed once its prompt appears. Returns all that the terminal showed.

    A suggested good or bad is accepted: where builds are slow, the ends are run and shown again.
    """
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "200", **(env or {})}
    shown, answered = "", 0
    deadline = time.monotonic() + 120
    command = [*histories.GPUSLEUTH, *arguments]
    with subprocess.Popen(command, cwd=repo.root, env=environment, **streams) as process:
        while select.select([ours], [], [], 0.1)[0] or process.poll() is None:
            if select.select([ours], [], [], 0)[0]:
                shown += os.read(ours, 65536).decode(errors="replace")
            if answers and answers[0][0] in shown[answered:]:
                answer = answers.pop(0)[1]
                if answer == signal.SIGINT:
                    process.send_signal(answer)
                else:
                    os.write(ours, f"{answer}\n".encode())
                answered = len(shown)
            elif re.search(r"(?s)Suggested verdict: (good|bad).*Verdict", shown[answered:]):
                os.write(ours, b"\n")
                answered = len(shown)
            if time.monotonic() > deadline:
                process.kill()
                raise TimeoutError(shown)
    os.close(ours)
    os.close(theirs)
    assert not answers, shown
    return shown


def without_json(good, *more, **commands):
    return [word for word in histories.arguments(good, *more, **commands) if word != "--json"]


def test_a_date_lists_candidates_and_quitting_runs_nothing(repo, tmp_path):
    shas = histories.regression(repo)
    arguments = without_json("2023-11-20 12:00", build=f"touch {tmp_path}/built")
    shown = converse(repo, arguments, [("Which commit", "2"), ("Start?", "quit")])
    assert "Change 3" in shown
    assert f"is {shas[4][:12]}" in shown
    assert not (tmp_path / "built").exists()


def test_the_recipe_can_be_edited_first(repo):
    shas = histories.regression(repo)
    env = {"VISUAL": "sed -i s/mistyped/program/"}
    arguments = without_json(shas[0], test="sh out/mistyped.sh")
    shown = converse(repo, arguments, [("Start?", "edit"), ("Start?", "run")], env)
    assert f"The culprit is {shas[11][:12]}" in shown
    assert "left)" in shown
    assert not repo.git("status", "--porcelain")


def test_ctrl_c_offers_to_reset(repo, private_home):
    shas = histories.regression(repo, 2, 1)
    answers = [("Start?", "run"), ("Checking", signal.SIGINT), ("Keep the run", "reset")]
    shown = converse(repo, without_json(shas[0], build="sleep 60"), answers)
    assert "Removed the run" in shown
    assert not list(private_home.glob("*/runs/*"))


def different_failures_between_the_ends(repo, count):
    """Measured times decide the order of the probes. Here every order meets the same failures."""
    between = during(range(1, count + 1), {"src/program.sh": UNRELATED})
    return histories.regression(repo, count + 1, count + 1, other=between)


def test_interactive_mode_lets_the_user_overrule_a_different_failure(repo):
    shas = different_failures_between_the_ends(repo, 1)
    answers = [(SKIP_SUGGESTED, "good")]
    shown = converse(repo, without_json(shas[0], "--interactive", "--yes"), answers)
    assert "licence server" in shown
    assert "Suggested verdict: skip" in shown
    assert f"The culprit is {shas[2][:12]}" in shown
    assert f"rests on your mark on {shas[1][:12]}" in shown
    steps = stored(repo, "report").json["steps"]
    assert next(step["verdict"] for step in steps if step["phase"] == "mark") == "good"


def test_interactive_mode_can_be_left_and_the_rest_run_automatically(repo):
    shas = different_failures_between_the_ends(repo, 2)
    answers = [(SKIP_SUGGESTED, ""), (SKIP_SUGGESTED, "quit")]
    converse(repo, without_json(shas[0], "--interactive", "--yes"), answers)
    assert stored(repo, "status").json["status"] == "paused"
    converse(repo, ["bisect", "resume"], [("Verdict", "auto")])
    result = stored(repo, "report").json
    assert (result["mode"], result["status"]) == ("hybrid", "ambiguous")
    assert sorted(result["candidates"]) == sorted(shas[1:])
