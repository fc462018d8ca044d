from pathlib import Path

import pytest
from msgspec.structs import replace
from report import hostile
from report.html.reading import holds_only_our_elements, scrolls_sideways, texts
from support import gpusleuth

from gpusleuth.bisect.result import BisectResult, Plan, Step
from gpusleuth.diff.result import DiffResult, Kernel, Region, ResourceChange, Row
from gpusleuth.kernels.resources import Resources
from gpusleuth.report import bisect, diff
from gpusleuth.report.html.page import render

pytestmark = pytest.mark.needs("chromium")

CASES = Path(__file__).parents[2] / "diff" / "cases"
NAMES = ".resources tbody th"


def kernel(name, before, after, status="changed", **more):
    sides = [None if n is None else Resources(registers=n, occupancy=50) for n in (before, after)]
    return Kernel(name, name, "sm_90", status, [], ResourceChange(*sides), **more)


def region(name, before="MOV R1, R2", after="MOV R1, R3"):
    rows = [Row("changed", before, after)]
    text = f"- {before}\n+ {after}"
    return Region(name, name, "sm_90", ["operand"], [], text, rows, [], False, 1, None)


def result_of(kernels, regions=(), status="changed", region_count=None):
    count = region_count or len(regions)
    return DiffResult(status, "a", "b", [], [], kernels, list(regions), count, "dumps", [])


def html_of(*arguments, **options):
    result = result_of(*arguments, **options)
    return render(diff.describe(result), result)


KERNELS = [
    kernel("k10", 9, 9, "identical"),
    kernel("k9", 100, 96),
    kernel("gone", 20, None, "removed"),
    kernel("k2", 8, 32),
]


def test_the_command_shows_real_code_side_by_side(visit):
    pair = sorted((CASES / "ptx-operands-swapped").iterdir(), reverse=True)
    page = visit(gpusleuth("diff", *pair, "--format", "html").stdout)
    before, after = (texts(page, f".code .changed td:nth-child({n}) mark") for n in (1, 2))
    assert before == after[::-1] != after
    assert texts(page, ".resources .tag").count("changed") == 1
    assert not texts(page, "pre")


def test_the_worst_come_first_and_changes_are_judged(visit):
    page = visit(html_of(KERNELS))
    assert texts(page, NAMES) == ["k2", "k9", "gone", "k10"]
    assert (texts(page, "td.bad"), texts(page, "td.good")) == (["8 → 32"], ["100 → 96"])
    assert "Spills" not in texts(page, "thead th")


def test_columns_sort_by_value_by_change_and_by_name(visit):
    page = visit(html_of(KERNELS))
    page.click("text=Registers")
    assert texts(page, NAMES) == ["k9", "k2", "gone", "k10"]
    page.select_option("select", "change")
    assert texts(page, NAMES) == ["k2", "k10", "k9", "gone"]
    page.click("text=Registers")
    assert texts(page, NAMES) == ["k9", "k10", "k2", "gone"]
    page.press("button:text('Kernel')", "Enter")
    assert texts(page, NAMES) == ["gone", "k2", "k9", "k10"]


def test_a_thousand_kernels_are_listed_once_and_can_be_filtered(visit):
    page = visit(html_of([kernel(f"gemm_{n}", 8, n) for n in range(1000)]), width=400)
    assert page.locator("table").count() == page.locator("h2").count() == 1
    assert page.locator("tbody tr").count() == 1000
    assert page.text_content("main").count("Occupancy is for") == 1
    assert "--json" not in page.text_content("main")
    assert not scrolls_sideways(page)
    page.fill("input", "GEMM_777 changed")
    assert texts(page, NAMES) == ["gemm_777"]
    assert texts(page, "output") == ["1 of 1,000 functions"]
    assert page.is_visible(NAMES)
    assert not page.is_visible(".show-all")


def test_a_long_name_is_cut_until_it_is_clicked(visit):
    name = visit(html_of([kernel("tile<int>::" * 200, 8, 9)])).locator(f"{NAMES} div")
    cut = name.bounding_box()["height"]
    name.click()
    assert cut < 60 < name.bounding_box()["height"]


def test_later_rows_show_on_request(visit):
    page = visit(html_of([kernel(f"gemm_{n}", 8, n) for n in range(101)]))
    last = page.locator("tbody tr").last
    assert not last.is_visible()
    page.click(".show-all")
    assert last.is_visible()


def test_regions_beyond_the_excerpts_are_folded_with_their_own_code(visit):
    regions = [region(f"k{n}", after=f"MOV R1, X{n}") for n in range(20)]
    page = visit(html_of(KERNELS, regions, region_count=25))
    assert texts(page, "td:last-child mark") == [f"X{n}" for n in range(20)]
    assert texts(page, "details:last-of-type :is(summary, mark)") == [
        "k19 on sm_90: operand",
        "R2",
        "X19",
    ]
    assert "5 lesser regions" in page.text_content("main")


def test_the_count_of_hidden_regions_outlives_the_abridged_table(visit):
    assert "3 lesser regions" in visit(html_of(KERNELS, region_count=3)).text_content("main")


def test_an_identical_diff_lists_its_kernels_too(visit):
    assert texts(visit(html_of(KERNELS[:1], status="identical")), NAMES) == ["k10"]


def test_names_and_code_stay_text(visit):
    text = hostile.HTML
    kernels = [kernel(text, 1, 2, renamed_from=text, file=text), *KERNELS]
    page = visit(html_of(kernels, [region(text, text, f"{text} x")]))
    assert holds_only_our_elements(page)
    assert texts(page, ".code td") == [text, f"{text} x"]
    assert f"{text} was {text}" in texts(page, NAMES)


def test_a_bisect_shows_its_kernel_diff_the_same_way_and_keeps_its_own_table(visit):
    result = BisectResult(status="paused", plan=Plan("a", "b", 2, 2, 2, 1, (), 0), mode="script")
    step = Step("a", "good", "passed", 1, 0, None, position=0)
    result = replace(result, steps=(step,), kernels=result_of(KERNELS, [region("k2")]))
    page = visit(render(bisect.describe(result), result))
    tables = page.locator("table").evaluate_all("all => all.map(table => table.className)")
    assert tables == ["strip", "rows", "code", "rows"]
    assert len(texts(page, NAMES)) == len(KERNELS)
