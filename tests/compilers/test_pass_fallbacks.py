"""What is searched instead, when a failure is there with no optional pass run."""

from gpusleuth.spaces.kinds import space_for
from gpusleuth.spaces.passes import survey
from gpusleuth.spaces.passes.listing import Compilation, PassRun
from gpusleuth.spaces.passes.pipeline import Pipeline
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.recipe import Recipe

SIXTEEN_PASSES = (Compilation("sm_90", "k.cu", (), (PassRun("SROAPass", "f", False),) * 16),)


def searches(goal, status, *, has_ptxas):
    pipeline = Pipeline("nvcc", compilations=SIXTEEN_PASSES, has_ptxas=has_ptxas)
    spaces = [space_for(survey.in_settings(pipeline, Settings("/", "", "", goal, Recipe())))]
    for space in spaces:
        spaces += map(space_for, space.searches_instead(status))
    return spaces


def good_ends(*arguments, **options):
    return [space.line(whole=True).points[0].id for space in searches(*arguments, **options)]


def test_a_kernel_condition_is_tried_from_later_starts_and_then_in_ptxas():
    starts = ["0", "2", "4", "6", "8", "12", "14"]
    assert good_ends("kernel", "good-fails", has_ptxas=True) == [*starts, "-O0"]
    assert good_ends("kernel", "good-fails", has_ptxas=False) == starts
    assert good_ends("kernel", "bad-passes", has_ptxas=True) == ["0"]


def test_a_failing_test_goes_straight_to_the_levels_of_ptxas():
    _, levels = searches("test", "good-fails", has_ptxas=True)
    flags = [levels.setup(point).values["flags"] for point in levels.line(whole=True).points]
    assert flags == [("-Xptxas", f"-O{level}") for level in "0123"]
