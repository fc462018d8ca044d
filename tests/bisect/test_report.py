"""The likely cause, the next steps and the formats."""

from pathlib import Path

import histories
from histories import bisect, culprit_of, stored
from model_stand_in import says, serving
from support import gpusleuth

CHECK = """\
import sys; sys.dont_write_bytecode = True
sys.path.insert(0, "lib")
import rounding
assert rounding.round_half_even(2.5) == 2, "round_half_even(2.5) is wrong"
"""


def large_commit(repo):
    def helpers(version):
        return {
            f"lib/part{n}.py": "".join(
                f"def step{n}_{k}(x):\n    return x + {version}\n" for k in range(6)
            )
            for n in range(8)
        }

    padding = "".join(f"PAD{n} = {n}\n" for n in range(20))
    rounding = "SCALE = {}\n" + padding + "def round_half_even(x):\n    return {}\n"
    start = {"check.py": CHECK, "lib/rounding.py": rounding.format(1, "round(x)"), **helpers(1)}
    good = repo.commit("Start", start)
    changes = {
        "lib/rounding.py": rounding.format(2, "int(x + 0.5)"),
        "docs/é.md": "round_half_even",
    }
    subject = "Tidy <script>alert(1)</script> **up** \x1b[2J"
    culprit = repo.commit(subject, changes | helpers(2))
    repo.commit("Later", {"notes": ""})
    return good, culprit


def test_hunks_of_a_large_commit_are_ranked_by_their_tie_to_the_failure(repo, tmp_path):
    good, culprit = large_commit(repo)
    test = f"{histories.GPUSLEUTH[0]} check.py"
    ran = bisect(repo, good, "--output", tmp_path / "report.md", build=None, test=test)
    result = ran.json
    assert culprit_of(ran) == culprit
    first = result["likely_cause"][0]
    assert (first["path"], first["line"]) == ("lib/rounding.py", 23)
    assert "round_half_even" in first["why"]
    assert result["culprit"]["diff"] is None
    assert "10 files changed" in result["culprit"]["stat"]
    advice = " ".join(result["next_steps"])
    assert all(words in advice for words in ("passes without it", "Update the test", "Split"))

    markdown = (tmp_path / "report.md").read_text()
    assert culprit in markdown
    assert "<script>" not in markdown.partition("\n")[0]
    shown = gpusleuth("bisect", "--repo", repo.root, "report")
    assert (shown.status, "lib/rounding.py:23" in shown.stdout) == (0, True)
    assert "\x1b" not in shown.stdout
    assert len(shown.stdout.splitlines()) <= 40
    assert "10 files changed" in Path(shown.stdout.split()[-1]).read_text()


def test_a_models_reading_is_labelled_and_a_failed_call_leaves_the_report(repo, monkeypatch):
    shas = histories.regression(repo, 2, 1)
    plain = bisect(repo, shas[0]).json
    with serving(monkeypatch, says("The sum in src/program.sh is off by one."), 500) as model:
        *ranked, reading = stored(repo, "report", "--model", "some-model").json["likely_cause"]
        failed = stored(repo, "report", "--model", "some-model")
    assert ranked == plain["likely_cause"]
    assert (reading["by"], reading["path"]) == ("some-model", "src/program.sh")
    assert "model some-model, not verified" in reading["why"]
    assert "sum is 4, expected 3" in str(model.requests[0]["messages"])
    assert (failed.status, failed.json["likely_cause"]) == (0, plain["likely_cause"])
    assert "gave no reading" in failed.json["warnings"][-1]
