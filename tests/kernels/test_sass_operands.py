import pytest
from kernels import life_ranges
from kernels.building import CASES, cubin, run

pytestmark = pytest.mark.needs("nvcc", "nvdisasm")


@pytest.mark.parametrize("arch", ["sm_80", "sm_120"])
def test_widths_agree_with_the_life_ranges_of_nvdisasm(arch):
    built = cubin((CASES / "wide.cu").read_text(), arch=arch)
    opcodes, wrong = life_ranges.check(run("nvdisasm", "-plr", "-c", built))
    assert {"HMMA.16816.F32", "F2F.F64.F32", "ATOMS.CAS.64"} <= set(opcodes)
    assert wrong == {}


@pytest.mark.parametrize(
    ("arch", "opcode"), [("sm_90a", "HGMMA.64x16x16.F32"), ("sm_100a", "UTCHMMA")]
)
def test_so_do_those_of_warpgroup_products_and_bulk_copies(arch, opcode):
    built = cubin((CASES / "asynchronous.cu").read_text(), arch=arch)
    opcodes, wrong = life_ranges.check(run("nvdisasm", "-plr", "-c", built))
    assert {opcode, "UTMALDG.2D", "SYNCS.EXCH.64"} <= set(opcodes)
    assert wrong == {}
