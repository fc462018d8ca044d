"""What `--builds`, `--stage`, `--slots` and `--triage-budget` change in a run."""

import pytest
from support import gpusleuth

from gpusleuth import api

TEST = "grep ok src/state"


@pytest.fixture
def shas(repo):
    """The fourth of six commits breaks the test."""
    states = ["ok", "ok", "ok", "wrong", "wrong", "wrong"]
    return [
        repo.commit(f"Step {n}", {"src/state": state, "src/n": str(n), "base/n": str(n)})
        for n, state in enumerate(states)
    ]


@pytest.mark.parametrize("builds", ["incremental", "clean"])
def test_only_incremental_builds_see_what_an_earlier_build_left(repo, shas, tmp_path, builds):
    reused = tmp_path / "reused"
    build = f"if [ -e output ]; then touch {reused}; fi; touch output"
    flags = ["--good", shas[0], "--test", TEST, "--build", build, "--builds", builds]
    result = gpusleuth("bisect", *flags, "--json", cwd=repo.root).json
    assert result["culprit"]["sha"] == shas[3]
    assert reused.exists() == (builds == "incremental")


@pytest.mark.parametrize("stages", [[], ["top"]])
def test_a_stage_that_is_not_chosen_is_not_rebuilt(repo, shas, tmp_path, stages):
    rebuilt, recipe = tmp_path / "rebuilt", tmp_path / "recipe.toml"
    recipe.write_text(
        "".join(
            f'[[stage]]\nname = "{name}"\n'
            f'build = "if [ -e {name}.out ]; then echo {name} >> {rebuilt}; fi; touch {name}.out"\n'
            for name in ("base", "top")
        )
    )
    result = api.bisect(shas[0], repo=repo.root, recipe=recipe, test=TEST, stages=stages)
    assert result.culprit.sha == shas[3]
    assert set(rebuilt.read_text().split()) == set(stages or ["base", "top"])


def test_slots_limit_the_builds_that_exist_at_once(repo, shas, tmp_path):
    def most_builds(slots):
        folders, counts = tmp_path / f"folders-{slots}", tmp_path / f"counts-{slots}"
        build = f"pwd >> {folders}; ls -d $(sort -u {folders}) | wc -l >> {counts}"
        result = api.bisect(shas[0], repo=repo.root, test=TEST, build=build, slots=slots)
        assert result.culprit.sha == shas[3]
        return max(map(int, counts.read_text().split()))

    assert most_builds(2) == 2 < most_builds(4) <= 4


def test_the_triage_budget_limits_the_runs_of_a_bad_end_that_passes(repo, shas):
    def runs_made(**budget):
        result = api.bisect(shas[0], repo=repo.root, test="echo ok", **budget)
        assert result.status == "bad-passes"
        return sum(step.runs for step in result.steps)

    assert runs_made(triage_seconds=1e-6) <= 4 < runs_made()
