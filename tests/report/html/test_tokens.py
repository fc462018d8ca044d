import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpusleuth.report.html.tokens import compare

lines = st.text("R12 ,.[]+é\t", max_size=30)


def marks(before, after):
    return [[p.text for p in side if p.is_changed] for side in compare(before, after)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("FADD R1, R2, R3", "FMUL R1, R2, R3", [["FADD"], ["FMUL"]]),
        ("FADD R1, R2, R3", "FADD R1, R3, R2", [["R2", "R3"], ["R3", "R2"]]),
        ("MOV R1, R12", "MOV R1, R13", [["R12"], ["R13"]]),
        ("LDG.E R2, [R4]", "LDG.E.128 R2, [R4]", [[], [".128"]]),
        ("@P0 BRA 0x90", "@!P0 BRA 0x90", [[], ["!"]]),
        ("s_waitcnt   vmcnt(0) ", "s_waitcnt vmcnt(1)", [["0"], ["1"]]),
        ("store v1, off", "store v1, off glc slc", [[], ["glc slc"]]),
    ],
)
def test_whole_tokens_are_marked(before, after, expected):
    assert marks(before, after) == expected


@given(lines, lines)
def test_no_text_is_lost_and_what_is_unmarked_is_shared(before, after):
    sides = compare(before, after)
    assert ["".join(piece.text for piece in side) for side in sides] == [before, after]
    old, new = ("".join(p.text for p in side if not p.is_changed) for side in sides)
    assert "".join(old.split()) == "".join(new.split())


def test_a_huge_line_is_shown_without_marks():
    assert marks("a " * 500_000, "b " * 500_000) == [[], []]
