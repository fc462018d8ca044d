import random

import pytest
from kernels.building import changed, diff_texts, edited
from kernels.rewriting import Amd, Ptx, Sass

ON_REAL_KERNELS = pytest.mark.parametrize(
    "language",
    [
        pytest.param(Sass, marks=pytest.mark.needs("nvcc", "nvdisasm")),
        pytest.param(Ptx, marks=pytest.mark.needs("nvcc")),
        pytest.param(Amd, marks=pytest.mark.needs("clang-19")),
    ],
)


@ON_REAL_KERNELS
def test_any_renaming_and_any_order_of_blocks_is_noise(language):
    sample = language.load()
    for seed in range(15):
        rng = random.Random(seed)
        renamed = language(sample.head, sample.renamed(rng), sample.tail)
        result = diff_texts(sample.text(), renamed.text(renamed.shuffled(rng)))
        assert result.status == "noise", (seed, result.regions)
        assert {"register-names", "block-order"} <= set(result.noise)


@ON_REAL_KERNELS
@pytest.mark.parametrize("kind", ["operand", "literal", "modifier", "target"])
def test_any_single_mutation_is_a_change_even_under_noise(language, kind):
    sample = language.load()
    for seed in range(12):
        rng = random.Random(seed)
        lines, line = sample.mutated(rng, kind)
        mutant = language(sample.head, lines, sample.tail)
        if seed % 2:
            mutant.lines = mutant.renamed(rng)
            mutant.lines = mutant.shuffled(rng)
        result = diff_texts(sample.text(), mutant.text())
        assert changed(result) == {"sweep"}, (seed, line)
        assert "\n+ " in f"\n{result.regions[0].diff}", (seed, line)


def sass(*lines):
    rows = "".join(f"/*{16 * n:04x}*/ {line} ;\n" for n, line in enumerate(lines))
    return f"code for sm_90\nFunction : k\n{rows}..........\n"


def amd(*lines):
    body = "\n".join(lines)
    return (
        f'.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"\n.type k,@function\nk:\n{body}\n.size k, 4\n'
    )


def verdict(before, *replacements):
    result = diff_texts(before, edited(before, *replacements))
    return "uncertain" if any(region.uncertain for region in result.regions) else result.status


STORE = "STS [R0], R4", "EXIT"


def test_a_predicated_write_keeps_the_older_value_alive():
    before = sass("MOV R4, 0x1", "@P0 MOV R4, 0x2", *STORE)
    assert verdict(before, "MOV R4, 0x1", "MOV R5, 0x1") == "changed"


def test_writes_under_opposite_predicates_end_the_older_value():
    before = sass("MOV R4, 0x1", "STS [R2], R4", "@P0 MOV R4, 0x2", "@!P0 MOV R4, 0x3", *STORE)
    assert verdict(before, "R4, 0x1", "R5, 0x1", "[R2], R4", "[R2], R5") == "noise"


def test_a_branch_may_be_inverted_when_its_blocks_trade_places():
    before = sass("@P0 BRA 0x30", "STS [R0], RZ", "EXIT", "STS [R0+0x4], RZ", "EXIT")
    after = sass("@!P0 BRA 0x30", "STS [R0+0x4], RZ", "EXIT", "STS [R0], RZ", "EXIT")
    assert diff_texts(before, after).noise == ["block-order"]
    assert verdict(before, "@P0", "@!P0") == "changed"


def test_predicates_that_are_moved_by_number_cannot_be_renamed():
    before = sass("R2P PR, R0, 0x6", "@P1 STS [R0], RZ", "@P2 EXIT", "EXIT")
    assert verdict(before, "@P1", "@P3", "@P2", "@P1", "@P3", "@P2") == "changed"


def test_renaming_around_an_unknown_opcode_is_uncertain():
    before = sass("MOV R5, 0x1", "MOV R8, R5", "FROB R4, R8", *STORE)
    assert verdict(before, "R5", "R9") == "uncertain"


def test_renaming_around_an_indirect_branch_of_unknown_targets_is_uncertain():
    before = sass("MOV R4, 0x1", "BRX R2 -0x20", *STORE)
    assert verdict(before, "R4", "R6") == "uncertain"


def test_the_arguments_and_result_of_a_device_function_are_fixed():
    before = sass("FMUL R0, R4, R5", "FADD R4, R0, 1", "RET.ABS.NODEC R20 0x0")
    assert verdict(before, "R0", "R3") == "noise"
    assert verdict(before, "R4, R5", "R4, R6") == "changed"
    assert verdict(before, "FADD R4", "FADD R6") == "uncertain"


def test_registers_that_the_launch_fills_are_fixed():
    before = amd("v_add_u32_e32 v5, s6, v0", "ds_write_b32 v5, v5", "s_endpgm")
    assert verdict(before, "v5", "v4") == "noise"
    assert verdict(before, "v0", "v1") == "changed"
    assert verdict(before, "s6", "s7") == "changed"


def test_lanes_that_are_switched_off_keep_their_value():
    before = amd(
        "v_mov_b32_e32 v4, 0",
        "s_and_saveexec_b64 s[8:9], vcc",
        "v_mov_b32_e32 v4, 1",
        "s_or_b64 exec, exec, s[8:9]",
        "ds_write_b32 v0, v4",
        "s_endpgm",
    )
    assert verdict(before, "v4, 0", "v5, 0") == "changed"
    assert verdict(before, "v4", "v5") == "noise"


def test_an_accumulator_is_read_as_well_as_written():
    before = amd("v_mov_b32 v4, 0", "v_fmac_f32_e32 v4, v0, v0", "ds_write_b32 v0, v4", "s_endpgm")
    assert verdict(before, "v4, 0", "v5, 0") == "changed"
