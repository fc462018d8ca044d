"""The search of a set, simulated."""

import random
from dataclasses import dataclass

import pytest
from simulation import FAIL, PASS, World, simulate

from gpusleuth.search.sets import SetLines
from gpusleuth.testlog.outcome import Outcome


class Packages(SetLines):
    items = [f"p{n}" for n in range(200)]


@dataclass
class SetWorld(World):
    """It fails where all the items of any one group are taken from the bad side."""

    groups: tuple = ()
    needs: tuple = ()
    #: It also fails where just one of these two is taken.
    matched: tuple = ()
    space = Packages()

    def outcome_at(self, point, clean, seed):
        chosen = set(self.space.chosen_at(point))
        if self.needs and self.needs[0] in chosen and self.needs[1] not in chosen:
            return Outcome(125, 1.0, not_run="does not import")
        is_affected = any(chosen.issuperset(group) for group in self.groups)
        is_affected |= len(chosen.intersection(self.matched)) == 1
        return FAIL if is_affected and self.rng.random() < self.after else PASS


def found(seed, groups, **facts):
    world = SetWorld(None, None, random.Random(seed), groups=groups, **facts)
    simulated = simulate(world, space=world.space)
    conclusion = simulated.conclusion
    assert conclusion.status == "found", conclusion.reason
    answers = (conclusion.answer, *conclusion.other_culprits)
    return {frozenset(world.space.items_of(answer)) for answer in answers}, simulated


@pytest.mark.parametrize(("size", "most_builds"), [(1, 16), (2, 30)])
def test_the_smallest_set_is_found_in_few_builds(size, most_builds):
    groups = [random.Random(seed).sample(Packages.items, size) for seed in range(2)]
    for group in [*groups, Packages.items[:size], Packages.items[-size:]]:
        named, simulated = found(0, [group])
        assert named == {frozenset(group)}
        assert simulated.builds() <= most_builds


def test_a_flaky_pair_is_found():
    assert found(0, [["p17", "p140"]], after=0.4)[0] == {frozenset(["p17", "p140"])}


@pytest.mark.parametrize("groups", [[["p3"], ["p199"]], [["p0", "p90"], ["p40", "p120"]]])
def test_causes_that_each_suffice_are_all_named(groups):
    assert found(0, groups)[0] == set(map(frozenset, groups))


def test_two_items_that_must_match_do_not_hide_the_culprit(monkeypatch):
    three = Packages()
    three.items = ["a", "b", "c"]
    monkeypatch.setattr(SetWorld, "space", three)
    assert found(0, [["c"]], matched=("a", "b"))[0] == {frozenset("c")}


def test_three_neighbours_that_each_suffice_are_all_named():
    groups = [["p0"], ["p1"], ["p2"]]
    assert found(0, groups)[0] == set(map(frozenset, groups))


def test_an_item_that_cannot_be_tried_alone_is_still_named():
    named, simulated = found(0, [["p150"]], needs=("p150", "p20"))
    assert named == {frozenset(["p150"])}
    assert simulated.conclusion.answer.skipped
