import pytest

from gpusleuth.kernels.names import matches, stable_name


@pytest.mark.parametrize(
    "spelling",
    [
        "_ZN36_GLOBAL__N__{}_4_k_cu_c4aba7a3_1235scaleEPf",
        "_ZN32_INTERNAL_{}_4_k_cu_c4aba7a35scaleEPf",
        "__nv_static_25__{}_4_k_cu_c4aba7a3_Z5scalePf",
        "_ZL5scalePf.intern.{}",
    ],
)
def test_a_build_hash_is_left_out_and_the_name_is_kept(spelling):
    one, other = (stable_name(spelling.format(digits)) for digits in ("0a1b2c3d", "99887766"))
    assert one == other
    assert "5scale" in one


@pytest.mark.parametrize(
    ("pattern", "is_match"),
    [("scale", True), ("ns::scale<4>", True), ("_ZN2ns*", True), ("*<4>*", True), ("sca", False)],
)
def test_a_pattern_may_leave_out_what_surrounds_the_name(pattern, is_match):
    assert matches([pattern], "_ZN2ns5scaleILi4EEEvPf", "void ns::scale<4>(float*)") == is_match
