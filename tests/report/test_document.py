import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from gpusleuth.report import document as doc


def test_backticks_in_prose_mark_code():
    assert doc.prose("Run `git revert` now") == ["Run ", doc.Code("git revert"), " now"]


def test_an_odd_backtick_leaves_prose_as_it_is():
    assert doc.prose("undefined reference to `main'") == ["undefined reference to `main'"]


def test_a_string_is_one_span_and_not_its_letters():
    assert doc.spans("word") == ["word"]
    assert doc.spans(("a", doc.Code("b"))) == ("a", doc.Code("b"))


def test_an_empty_section_has_no_heading():
    assert doc.section("Warnings", []) == []
    assert doc.section("Warnings", ["a"]) == [doc.Heading("Warnings"), doc.Bullets(["a"])]


def test_controls_become_symbols_and_layout_stays():
    assert doc.printable("\x1b[31mé\tb\r\n") == "␛[31mé\tb\n"


@given(st.text(st.characters(max_codepoint=0xFF)))
def test_no_control_but_tab_and_newline_is_left(text):
    controls = {c for c in doc.printable(text) if unicodedata.category(c) == "Cc"}
    assert controls <= {"\t", "\n"}
