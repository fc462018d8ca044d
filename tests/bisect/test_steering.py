"""What a user can change while a run goes on, and when they resume it."""

import histories
import pytest
from histories import during

from gpusleuth import api

REWORDED = {"src/program.sh": "echo 'failure: the sum came out as 4'; exit 1"}
QUICK = {"test": "sh src/program.sh", "skip_checks": ["shared-files", "revert"]}


class User(api.Listener):
    def __init__(self, answer=None):
        self.is_watched = answer is not None
        self.answer, self.asked, self.warnings = answer, [], []

    def warn(self, text):
        self.warnings.append(text)

    def ask(self, question):
        self.asked.append(question.prompt)
        return self.answer


def test_resume_judges_the_stored_logs_by_a_new_pattern(repo):
    shas = histories.regression(repo, 4, 1, other=during(range(1, 4), REWORDED))
    (repo.root / "gpusleuth.toml").write_text("[test]\ntimeout = 60\n")
    user = User()
    first = api.bisect(shas[0], repo=repo.root, listener=user, **QUICK)
    assert (first.status, first.steps_taken, first.steps_skipped) == ("ambiguous", 3, 3)
    assert [
        warning for warning in user.warnings if "Over half" in warning and "(3 of 3)" in warning
    ]

    with pytest.raises(api.InputError, match="matches no failure"):
        api.bisect_resume(repo=repo.root, expect="segfault")
    (repo.root / "gpusleuth.toml").write_text("[test]\ntimeout = 30\n")
    second = api.bisect_resume(repo=repo.root, expect="sum")
    assert (second.culprit.sha, second.steps_skipped) == (shas[1], 0)
    assert {step.phase for step in second.steps[len(first.steps) :]} == {"confirm"}
    assert "gpusleuth.toml has changed" in " ".join(second.warnings)


def test_a_different_failure_is_asked_about_once(repo):
    shas = histories.regression(repo, 4, 1, other=during(range(1, 4), REWORDED))
    user = User("bad")
    result = api.bisect(
        shas[0], repo=repo.root, listener=user, **QUICK | {"skip_checks": histories.NO_PROOF}
    )
    assert (result.culprit.sha, len(user.asked)) == (shas[1], 1)


def test_the_plan_counts_merged_commits(repo):
    shas = histories.regression(repo, 32, 1)
    repo.git("checkout", "-q", "-b", "stable", shas[0])
    repo.git("merge", "-q", "--no-ff", "-m", "Release", "main")
    plans = [
        api.bisect(shas[0], repo=repo.root, dry_run=True, first_parent=flag, **QUICK).plan
        for flag in (False, True)
    ]
    assert [plan.steps for plan in plans] == [6, 0]
