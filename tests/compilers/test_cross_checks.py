"""When a pass is said to cause a failure, and the reading and arithmetic underneath."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gpusleuth.search.answers import Check
from gpusleuth.spaces.experiments import Experiments
from gpusleuth.spaces.passes.cross_checks import CrossChecks
from gpusleuth.spaces.passes.listing import Compilation, PassRun, is_interleaved, read_listing
from gpusleuth.spaces.passes.pipeline import Pipeline

PASSES = (PassRun("SROAPass", "f", False), PassRun("LoopVectorizePass", "f", False))
PIPELINE = Pipeline(
    "clang",
    version="clang version 19.1.7",
    compilations=(Compilation("host", "x.c", (), PASSES),),
    good_compiler="clang-16",
    good_version="clang version 16.0.6",
)
#: How each experiment comes out when the second pass is at fault, by a part of its name.
GUILTY = {"2 through": "new", "2 -mllvm -global": "new", "all -fno-strict-aliasing -f": "new"}


def findings_with(outcomes, goal="test", crash=None, pipeline=PIPELINE):
    compared, unbuilt = {}, set()

    def inquiry(known):
        return CrossChecks(pipeline, 2, goal, known).findings(crash)

    while point := Experiments(compared, unbuilt).next_for(inquiry):
        compared[point] = next((seen for part, seen in outcomes.items() if part in point.id), "old")
        if compared[point] == "unbuilt":
            compared[point] = "neither"
            unbuilt.add(point)
    return inquiry(Experiments(compared, unbuilt))


def test_a_pass_causes_it_when_all_checks_agree():
    findings = findings_with(GUILTY)
    assert (findings.doubts, findings.workaround) == ((), ("-fno-vectorize",))


@pytest.mark.parametrize(
    ("unlike_guilty", "reason"),
    [
        ({"2 through": "old"}, "likely in the back end"),
        ({"through": "unbuilt", "global-isel": "unbuilt"}, "back end is not ruled out"),
        ({"clang-16 -O2": "new"}, "an earlier pass"),
        ({"-fsanitize": "neither"}, "has undefined behaviour"),
        ({"-fsanitize": "unbuilt"}, "undefined behaviour is not ruled out"),
        ({"all -fno-strict-aliasing -f": "old"}, "aliasing rules"),
        ({"gcc -O3": "new"}, "also fails when GCC optimises"),
        ({"gcc -O3": "neither"}, "also fails when GCC optimises"),
        ({"-fno-vectorize": "new", "-force-vector": "new"}, "the other passes bring"),
    ],
)
def test_any_check_that_disagrees_or_is_missing_leaves_a_doubt(unlike_guilty, reason):
    (doubt,) = findings_with({**unlike_guilty, **GUILTY, **unlike_guilty}).doubts
    assert reason in doubt


@pytest.mark.parametrize("under_gcc", ["unbuilt", "neither"])
def test_some_other_compiler_must_be_seen_to_get_the_code_right(under_gcc):
    outcomes = {"gcc": under_gcc} | GUILTY
    assert not findings_with(outcomes).doubts
    alone = replace(PIPELINE, good_compiler=None, good_version=None)
    assert "GCC could not run" in findings_with(outcomes, pipeline=alone).doubts[0]


def test_only_flags_that_were_seen_to_work_are_offered():
    stays = {"-fno-vectorize": "new", "-force-vector": "new"}
    assert "-force-attribute=f:optnone" in findings_with(GUILTY | stays).workaround
    assert findings_with(GUILTY | stays | {"optnone": "new"}).workaround[-1].endswith("limit=1")


def test_a_crash_is_caused_only_by_the_pass_that_it_happens_in():
    assert not findings_with({}, "build", Check("crash-in-pass", "passed", "")).doubts
    assert findings_with({}, "build", Check("crash-in-pass", "failed", "later")).doubts == (
        "later",
    )


@pytest.mark.parametrize(
    ("line", "run"),
    [
        ("GlobalOptPass on [module]", ("GlobalOptPass", None, False)),
        ("InlinerPass on (g, h)", ("InlinerPass", "g, h", False)),
        ("LICMPass on loop %<unnamed loop> in function g", ("LICMPass", "g", False)),
        ("LICMPass on <unnamed loop>", ("LICMPass", "f", False)),
        ("LICMPass on for.body", ("LICMPass", "f", False)),
        ("instcombine on g", ("instcombine", "g", False)),
        ("Machine code sinking on function (g)", ("Machine code sinking", "g", True)),
        ("Unroll loops on loop", ("Unroll loops", "f", False)),
    ],
)
def test_each_release_names_its_unit_in_its_own_way(line, run):
    lines = ["BISECT: running pass (1) SROAPass on f", f"BISECT: running pass (2) {line}"]
    assert read_listing(lines).compilations[0].passes[1] == PassRun(*run)


def test_compilers_that_write_at_once_are_noticed():
    def log(*numbers):
        return [f"BISECT: running pass ({number}) SROAPass on f" for number in numbers]

    assert is_interleaved(log(1, 2, 1, 3, 2))
    assert not is_interleaved(log(1, 2, 3, 1, 2))


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_each_position_adds_one_pass_and_every_pass_has_a_position(counts):
    compilations = [Compilation(f"gfx{i}", "", (), PASSES[:1] * n) for i, n in enumerate(counts)]
    pipeline = Pipeline("clang", compilations=tuple(compilations), is_offloading=True)
    reached = dict.fromkeys((each.target for each in compilations), 0)
    for position in range(1, pipeline.length + 1):
        step = pipeline.step(position)
        reached[step.compilation.target] += 1
        assert step.number == reached[step.compilation.target]
        limits = [int(flag.rpartition("=")[2]) for flag in pipeline.flags(position)[1::2]]
        assert limits == list(reached.values())
    assert list(reached.values()) == counts
