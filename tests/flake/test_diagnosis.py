"""The experiments against simulated suites, many seeded ones of each kind."""

import random
from pathlib import Path

import pytest

from gpusleuth.flake.diagnosis import Diagnosis
from gpusleuth.flake.experiments import Run, RunPlan, Seeds
from gpusleuth.flake.history import History
from gpusleuth.flake.rates import rate_of
from gpusleuth.flake.suite import Suite
from gpusleuth.stats import could_hide

VICTIM = "S.T0"


def diagnose(fails, rng, names):
    """`fails` is given the seed and the tests that ran earlier."""
    history, plans = History(), []

    def carry_out(plan):
        order = random.Random(plan.seeds.runner).sample(names, len(names))
        order = [name for name in order if plan.only is None or name in plan.only]
        earlier = set(order[: order.index(VICTIM)])
        failed = any(fails(int(plan.seeds.data), earlier) for _ in range(plan.attempts))
        run = Run(
            dict.fromkeys(order, "passed") | {VICTIM: "failed" if failed else "passed"}, "cmd"
        )
        history.record(plan, run)
        plans.append(plan)
        return run

    test = history.tests[VICTIM]
    while test.runs < 80 or not test.failures:
        carry_out(RunPlan(Seeds.draw(rng), True, column=test.runs))
    plans.clear()
    suite = Suite("./t --gtest_color=no {seed}", Path(), None, None)
    diagnosis = Diagnosis(suite, VICTIM, test, test.failure, rng, [])
    experiment = diagnosis.run()
    with pytest.raises(StopIteration):
        plan = next(experiment)
        while True:
            plan = experiment.send(carry_out(plan))
    return diagnosis.classification, len(plans)


def suite_of(rng):
    return [f"S.T{number}" for number in range(rng.randrange(4, 30))]


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.8])
def test_chance_is_never_taken_for_a_seed_or_a_polluter(rate):
    rng = random.Random(1)
    for _ in range(40):
        classification, _ = diagnose(lambda *_: rng.random() < rate, rng, suite_of(rng))
        assert (classification.kind, classification.polluters) == ("nondeterministic", [])
        assert classification.reproduce


def test_a_seed_dependent_test_gets_a_seed_that_passes():
    rng = random.Random(2)
    for share in range(1, 9):
        classification, _ = diagnose(lambda seed, _, n=share: seed % 10 < n, rng, suite_of(rng))
        assert classification.kind == "seed-dependent"
        assert int(classification.passing_seeds.data) % 10 >= share


@pytest.mark.parametrize("needed", [1, 2, 3])
def test_exactly_the_polluters_are_found(needed):
    rng = random.Random(3)
    for _ in range(25):
        names = suite_of(rng)
        polluters = set(rng.sample(names[1:], needed))
        classification, _ = diagnose(lambda _, earlier, p=polluters: p <= earlier, rng, names)
        assert (classification.kind, set(classification.polluters)) == (
            "order-dependent",
            polluters,
        )


def test_a_polluter_is_told_from_the_test_that_cleans_up_and_from_the_seed():
    rng = random.Random(4)
    for _ in range(25):
        classification, _ = diagnose(
            lambda seed, earlier: seed % 2 and "S.T1" in earlier and "S.T2" not in earlier,
            rng,
            suite_of(rng),
        )
        assert (classification.kind, classification.polluters) == ("order-dependent", ["S.T1"])


def test_a_polluter_among_thousands_takes_few_runs():
    names = [f"S.T{number}" for number in range(2000)]
    classification, runs = diagnose(lambda _, earlier: "S.T77" in earlier, random.Random(5), names)
    assert classification.polluters == ["S.T77"]
    assert runs <= 40


def test_a_race_that_needs_company_is_still_nondeterministic():
    rng = random.Random(6)
    for _ in range(25):
        classification, _ = diagnose(
            lambda _, e: "S.T1" in e and rng.random() < 0.3, rng, suite_of(rng)
        )
        assert classification.kind == "nondeterministic"


def test_rates_match_published_values():
    rate = rate_of(8, 80)
    assert (rate.low, rate.high) == pytest.approx((0.0515, 0.1851), abs=1e-4)
    assert could_hide(299) == pytest.approx(0.01, abs=1e-4)
