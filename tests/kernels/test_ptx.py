import pytest
from kernels.building import MIXED_CUDA, diff_texts, edited, nvcc

from gpusleuth.diff.files import diff_files

MODULE = """\
.version 9.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 .ptr .align 1 k_param_0) .maxntid 128, 1, 1
{
  .reg .b32 %r<4>;
  .shared .align 4 .b8 left[64];
  .shared .align 4 .b8 right[64];
  st.shared::cta.u32 [left], 1;
  st.shared.u32 [right], 2;
  ld.shared.u32 %r1, [left+4];
  { .reg .pred p; AGAIN: setp.eq.u32 p, %r1, 0; @p bra AGAIN; }
  { .reg .pred p; AGAIN: setp.eq.u32 p, %r1, 1; @p bra AGAIN; }
  CASES: .branchtargets ONE, TWO;
  brx.idx %r1, CASES;
ONE: trap;
TWO: ret;
}
"""


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        (("[left+4]", "[right+4]"), "changed"),
        (("right[64]", "right[128]"), "changed"),
        (("ONE, TWO", "TWO, ONE"), "changed"),
        (("128, 1, 1", "64, 1, 1"), "changed"),
        (("left", "west", "AGAIN", "RETRY", "%r1", "%r3"), "noise"),
        (("ONE: trap;\nTWO: ret;", "TWO: ret;\nONE: trap;"), "noise"),
        ((", ", " ,\t", "%r<4>;", "%r<9>; /* spare */"), "noise"),
    ],
)
def test_scopes_tables_and_shared_arrays(edit, status):
    assert diff_texts(MODULE, edited(MODULE, *edit)).status == status


@pytest.mark.needs("nvcc")
def test_debug_sections_are_noise():
    sides = (
        nvcc(source, "-ptx", "-G", "-arch=sm_90") for source in (MIXED_CUDA, f"\n{MIXED_CUDA}")
    )
    result = diff_files(*sides)
    assert result.status == "noise" and "line-tables" in result.noise
