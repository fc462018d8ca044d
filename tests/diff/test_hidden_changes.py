"""What a listing of the instructions hides, and what moves only with the layout."""

import struct

import pytest
from kernels.building import (
    MIXED_CUDA,
    MIXED_HIP,
    assembly,
    changed,
    code_object,
    cubin,
    diff_texts,
    edited,
    hip,
    listing,
    nvcc,
    saved,
)

from gpusleuth.diff.files import diff_files
from gpusleuth.kernels.elf import Elf

pytestmark = pytest.mark.needs("nvcc", "nvdisasm", "cuobjdump", "clang-19", "llvm-objdump")

RELOCATABLE = ("--cuda-device-only", "-S", "--offload-arch=gfx1100")


def relocatable_code_object(source):
    text = hip(source, *RELOCATABLE)
    built = saved(b"", "k.o")
    listing(
        "clang-19",
        "-target",
        "amdgcn-amd-amdhsa",
        "-mcpu=gfx1100",
        "-c",
        "-xassembler",
        text,
        "-o",
        built,
    )
    return built


CUDA_FORMS = {
    "cubin": cubin,
    "nvdisasm": lambda source: saved(listing("nvdisasm", cubin(source))),
    "ptx": lambda source: nvcc(source, "-ptx", "-arch=sm_90"),
}
HIP_FORMS = {"linked": code_object, "relocatable": relocatable_code_object, "assembly": assembly}
FORMS = [(MIXED_CUDA, form) for form in CUDA_FORMS.values()]
FORMS += [(MIXED_HIP, form) for form in HIP_FORMS.values()]
IN_EVERY_FORM = pytest.mark.parametrize(("source", "form"), FORMS, ids=[*CUDA_FORMS, *HIP_FORMS])


@IN_EVERY_FORM
@pytest.mark.parametrize(
    "edit",
    [("{9, 8, 7, 6}", "{9, 8, 7, 5}"), ("&table[1]", "&table[2]"), ("  hits = ", "  misses = ")],
    ids=["contents", "pointer", "other variable"],
)
def test_other_data_changes_just_the_kernel_that_uses_it(source, form, edit):
    after = edited(source, *edit).replace("misses = 1;\n  misses =", "misses = 1;\n  hits =")
    result = diff_files(form(source), form(after))
    assert changed(result) == {"gather"}
    assert "data" in result.categories


@IN_EVERY_FORM
def test_renamed_and_reordered_data_is_noise(source, form):
    declaration = "__device__ int hits;\n"
    after = edited(
        source,
        declaration,
        "",
        "__constant__ float gains",
        f"{declaration}__constant__ float gains",
    )
    result = diff_files(
        form(source), form(edited(after, "table", "rows", "gains", "factors", "gather", "collect"))
    )
    assert result.status == "noise", result.regions


@pytest.mark.parametrize("form", HIP_FORMS.values(), ids=HIP_FORMS)
def test_a_kernel_that_only_moved_is_unchanged_though_a_string_beside_its_own_is_new(form):
    after = edited(MIXED_HIP, '"hello"[LANE]', '"a far longer greeting"[LANE] * out[9]')
    assert changed(diff_files(form(MIXED_HIP), form(after))) == {"gather"}


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_constant_tables_may_move_within_their_bank(arch):
    source = """
    __constant__ float first[4] = {1, 2, 3, 4};
    __constant__ float second[4] = {5, 6, 7, 8};
    __constant__ float third[4] = {9, 8, 7, 6};
    __global__ void mix(float* out, int i) { out[0] = second[threadIdx.x] * third[i] + third[1]; }
    """
    lines = source.split("\n")
    lines[2:4] = lines[3], lines[2]
    result = diff_files(cubin(source, arch=arch), cubin("\n".join(lines), arch=arch))
    assert result.status == "noise", result.regions


@pytest.mark.parametrize("form", CUDA_FORMS.values(), ids=CUDA_FORMS)
def test_launch_bounds_and_a_format_string_are_changes(form):
    after = edited(MIXED_CUDA, "(128, 2)", "(64, 2)", "got %d", "had %d")
    result = diff_files(form(MIXED_CUDA), form(after))
    assert {k.demangled: k.categories for k in result.kernels if k.categories} == {
        "gather(float*, int)": ["occupancy"],
        "report(int)": ["data"],
    }


def test_data_that_no_kernel_uses_is_still_a_change():
    source = "__constant__ int unused = 1; __global__ void k(int* p) { *p = 0; }"
    result = diff_files(cubin(source), cubin(source.replace("= 1", "= 2")))
    assert (result.status, result.categories, changed(result)) == ("changed", ["data"], set())
    assert result.regions[0].kernel == "unused"


@pytest.mark.parametrize("form", [code_object, assembly])
def test_a_float_mode_in_the_descriptor_is_a_change(form):
    source = "__global__ void k(int* p) { *p = 0; }"
    result = diff_files(form(source), form(source, "-fgpu-flush-denormals-to-zero"))
    assert changed(result) == {"k"}
    assert "float_denorm_mode_32" in result.regions[0].diff


def test_relocations_that_llvm_objdump_prints_are_compared():
    text = listing("llvm-objdump", "-dr", relocatable_code_object(MIXED_HIP))
    assert changed(diff_texts(text, edited(text, "hits", "misses"))) == {"gather"}


def test_a_jump_table_entry_is_a_change():
    data = bytearray(cubin(MIXED_CUDA).read_bytes())
    table = Elf(memoryview(bytes(data))).section_named[".nv.constant2._Z8dispatchPdi"]
    struct.pack_into(
        "<II", data, table.offset, *struct.unpack_from("<II", data, table.offset)[::-1]
    )
    assert changed(diff_files(cubin(MIXED_CUDA), saved(bytes(data)))) == {"dispatch"}


def test_the_descriptor_that_an_sm_80_listing_leaves_out_is_followed():
    text = listing("cuobjdump", "-sass", cubin(MIXED_CUDA, arch="sm_80"))
    after = edited(text, "ULDC.64 UR4, c[0x0][0x118]", "ULDC.64 UR20, c[0x0][0x118]")
    assert "operand" in diff_texts(text, after).categories


@pytest.mark.parametrize("dump", [("cuobjdump", "-sass"), ("nvdisasm", "-hex")])
def test_a_listing_agrees_with_its_own_cubin(dump):
    built = cubin(MIXED_CUDA)
    result = diff_files(saved(listing(*dump, built)), built, kernel=["sweep"])
    assert result.status != "changed", result.regions
