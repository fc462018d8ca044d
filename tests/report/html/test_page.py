from pathlib import Path

import pytest
from report import hostile
from report.html.reading import holds_only_our_elements, scrolls_sideways, texts
from support import gpusleuth, write_files

from gpusleuth.report import document as doc
from gpusleuth.report.html.page import render

pytestmark = pytest.mark.needs("chromium")

LOGS = Path(__file__).parents[2] / "testlog" / "cases"
#: The lowest WCAG contrast between any text and the nearest background behind it.
LEAST_CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("header *, main *")].map((element) => {
    const pair = [getComputedStyle(element).color, behind(element)].map(luminance);
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


def test_text_stays_text_in_every_place(visit):
    page = visit(render(hostile.everywhere(hostile.HTML), None))
    assert holds_only_our_elements(page)
    assert page.title() == hostile.HTML
    places = hostile.OPEN_PLACES + hostile.FOLDED_PLACES
    assert page.text_content("body").count(hostile.HTML) == places


def test_the_policy_stops_markup_that_escaping_let_through(tab):
    intruder = "<script>window.ran=1</script><b style='display:none'>seen</b>"
    tab.goto("about:blank")
    tab.set_content(render(doc.Document("T", "good", []), None).replace("<main>", intruder))
    assert tab.evaluate("window.ran") is None
    assert tab.is_visible("b")


def test_a_listing_keeps_its_spacing_and_shows_controls(visit):
    page = visit(render(doc.Document("T", "good", [doc.Listing("\n  a\tb\x1b[0m\r\n c")]), None))
    assert page.inner_text("pre") == "\n  a\tb␛[0m\n c"


def test_folded_detail_opens_on_a_click(visit):
    page = visit(render(doc.Document("T", "good", [doc.Folded("Log", [doc.Listing("x")])]), None))
    assert not page.is_visible("pre")
    page.click("summary")
    assert page.is_visible("pre")


def test_both_schemes_are_legible_and_differ(visit):
    tones = [doc.Strong(tone, tone) for tone in ("plain", "good", "bad", "doubt")]
    blocks = [*hostile.everywhere("x").blocks, doc.Paragraph(tones)]
    blocks.append(doc.Listing("@@\n-int a = 1;\n+int a = 2;", "diff"))
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(render(doc.Document("T", "doubt", blocks), None), scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_long_words_do_not_widen_a_narrow_page(visit):
    assert not scrolls_sideways(visit(render(hostile.everywhere("x" * 300), None), width=360))


def test_logs_writes_a_page_by_the_suffix_of_its_output(visit, tmp_path):
    pair = [LOGS / f"03-autopkgtest-dependency.{side}.log.gz" for side in ("before", "after")]
    ran = gpusleuth("logs", *pair, "--json", "--output", tmp_path / "logs.html")
    page = visit((tmp_path / "logs.html").read_text(encoding="utf-8"))
    assert ran.status == 1
    assert texts(page, "li code")[:3] == ran.json["newly_failing"]


@pytest.mark.needs("make")
def test_stale_prints_a_page(visit, tmp_path):
    write_files(tmp_path, {"Makefile": "out: in\n\tcp in out\n", "in": "", "out": ""})
    ran = gpusleuth("stale", tmp_path, "--why", "out", "--format", "html")
    assert "cp in out" in texts(visit(ran.stdout), "pre")


def test_review_prints_a_page(visit, repo):
    repo.commit("Start")
    repo.commit("Add a file", {"<img src=x>.cpp": "#include <iostream>\n"})
    page = visit(gpusleuth("review", "--base", "HEAD~", "--format", "html", cwd=repo.root).stdout)
    assert holds_only_our_elements(page)
    assert "<img src=x>.cpp:1" in texts(page, "p code")
