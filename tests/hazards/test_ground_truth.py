"""The benchmark of hazards is only as good as its known answers and its marking."""

from hazards.catalog import HAZARDS, generate
from hazards.grading import NO_ANSWER, PARTIAL, RIGHT, WRONG, grade
from hazards.model import GOOD
from hazards.world import World, misjudged_commits


def test_every_hazard_occurs_and_leaves_the_culprit_testable():
    seen = set()
    for seed in range(500):
        history = generate(seed)
        seen.update(history.hazards)
        for number in [GOOD, *history.commits[history.culprit].parents]:
            assert history.verdict(number) == "good", seed
        for number in [history.bad, *history.culprits]:
            assert history.verdict(number) == "bad", seed
    assert seen == set(HAZARDS)


def test_commits_built_in_isolation_give_the_models_verdicts(tmp_path):
    names = ["reverted-fault", "checkout-on-path", "home-cache"]
    histories = [generate(seed, names) for seed in range(20)]
    shortest = min(histories, key=lambda history: len(history.commits))
    assert misjudged_commits(shortest, tmp_path / "world") == {}


def test_answers_are_marked_against_both_culprits(tmp_path):
    history = generate(0, ["two-culprits"])
    world = World(history, tmp_path / "world")
    first, second, innocent = (
        {"sha": world.shas[number]} for number in [*history.culprits, history.innocent()[0]]
    )

    def found(culprit, *others):
        return grade(world, {"status": "found", "culprit": culprit, "other_culprits": others})

    assert found(first, second) == found(second, first) == RIGHT
    assert found(first) == PARTIAL
    assert found(innocent) == found(first, second, innocent) == WRONG
    assert grade(world, {"status": "ambiguous", "candidates": [first, innocent]}) == NO_ANSWER
    assert grade(world, {"status": "ambiguous", "candidates": [innocent]}) == WRONG
    assert grade(world, {"status": "no-culprit"}) == WRONG


def test_a_lost_file_and_a_changed_environment_are_noticed(tmp_path):
    world = World(generate(0, ["uncommitted-work", "editable-build"]), tmp_path / "world")
    world.prepare()
    before = world.users_files()
    assert world.damage_since(before) == []
    world.shell("rm ideas.txt; touch ../venv/stray.pth")
    assert world.damage_since(before) == ["project/ideas.txt", "venv/stray.pth"]
