import json
import shutil
import struct
from pathlib import Path

import pytest
from kernels.building import (
    MIXED_HIP,
    changed,
    code_object,
    cubin,
    diff_texts,
    edited,
    nvcc,
    saved,
    statuses,
)
from support import gpusleuth

from gpusleuth import tools
from gpusleuth.diff.files import diff_files
from gpusleuth.errors import InputError, MissingProgram

pytestmark = pytest.mark.needs("nvcc", "nvdisasm", "clang-19", "llvm-objdump", "c++filt")

CASES = Path(__file__).parent / "cases"
TEMPLATES = """\
template <int N> __global__ void scale(float* x, int n) {
  for (int i = threadIdx.x; i < n; i += 32)
    x[i] = x[i] * (N + 2);
}
#define FOUR(N) (void*)scale<N>, (void*)scale<N + 1>, (void*)scale<N + 2>, (void*)scale<N + 3>
void* instances[] = {FOUR(1), FOUR(5), FOUR(9)};
__global__ void once(int* p) { *p = 7; }
"""
BOTH = "-fatbin", "-lineinfo", "-gencode=arch=compute_90,code=[sm_90,compute_90]"


def pair(name):
    return [next((CASES / name).glob(f"{side}.*")) for side in ("before", "after")]


def templates():
    after = edited(TEMPLATES, "x[i] * (N + 2)", "x[i] + (N + 2)", "= 7", "= 8")
    return nvcc(TEMPLATES, *BOTH), nvcc(after, *BOTH)


def test_one_change_in_many_instances_is_one_region_with_its_source_line():
    in_loop, outside = diff_files(*templates()).regions[:2]
    assert (in_loop.count, in_loop.in_loop, outside.demangled) == (12, True, "once(int*)")
    assert "FMUL" in in_loop.summary[0] and "FADD" in in_loop.summary[0]
    assert [(Path(source.path).name, source.lines) for source in outside.source] == [("k.cu", [7])]


def test_ptx_is_compared_on_request():
    result = diff_files(*templates(), ptx=True, kernel=["scale<3>"])
    assert statuses(result) == {"void scale<3>": "changed"}
    assert "mul.f32" in result.regions[0].diff
    assert result.regions[0].source[0].lines == [3]


def test_an_excerpt_is_free_of_renaming():
    before, after = (path.read_text() for path in pair("ptx-registers-labels"))
    (region,) = diff_texts(before, after.replace("shl.b32", "shr.b32", 1)).regions
    (row,) = [row for row in region.rows if row.kind != "same"]
    assert row.before.replace("shl", "shr") == row.after


def test_new_spills_rank_first_and_show_in_the_table():
    ran = gpusleuth("diff", *pair("sass-maxrregcount-spills"), "--format", "markdown", "--top", "1")
    assert ran.status == 1
    assert "| Spills |" in ran.stdout and "**0 → " in ran.stdout
    assert "Spill code:" in ran.stdout and ran.stdout.count("```diff") == 1


def test_a_kernel_that_was_renamed_and_changed_keeps_its_partner():
    after = edited(MIXED_HIP, "sweep", "scan", "0.5f", "0.25f")
    for patterns in ([], ["sweep"]):
        result = diff_files(code_object(MIXED_HIP), code_object(after), kernel=patterns)
        (kernel,) = [k for k in result.kernels if k.categories]
        assert (kernel.status, kernel.renamed_from) == ("changed", "_Z5sweepPfPKfi")


def test_a_chosen_kernel_brings_the_functions_that_it_calls():
    sides = code_object(MIXED_HIP, "-g1"), code_object(edited(MIXED_HIP, "x + 1", "x + 2"), "-g1")
    result = diff_files(*sides, kernel=["gather"])
    assert changed(result) == {"lift"}
    assert result.regions[0].source[0].lines == [8]
    assert diff_files(*sides, kernel=["sweep"]).status == "identical"


def test_an_architecture_on_one_side_only_is_said_so():
    two, one = pair("sass-fatbin-compressed")[0], pair("sass-kernel-order")[0]
    result = diff_files(two, one)
    assert "The side after has no sass code for sm_80." in result.warnings
    assert {k.status for k in result.kernels if k.arch == "sm_80"} == {"removed"}
    assert {k.arch for k in diff_files(two, one, arch=["90"]).kernels} == {"sm_90a"}


def test_folders_with_odd_names_and_other_files(tmp_path):
    folders = tmp_path / "avant é", tmp_path / "après 2"
    for folder, sass, amd in zip(
        folders, pair("sass-stall-count"), pair("amd-layout-moved"), strict=True
    ):
        (folder / "sub").mkdir(parents=True)
        (folder / "k.sass").write_bytes(b"\xef\xbb\xbf" + sass.read_bytes().replace(b"\n", b"\r\n"))
        shutil.copy(amd, folder / "sub" / "k.hsaco")
        (folder / "link.hsaco").symlink_to("sub/k.hsaco")
        (folder / "notes.txt").write_text("nothing")
    ran = gpusleuth("diff", *folders, "--json", "--dumps", tmp_path / "dumps")
    assert (ran.status, ran.json["categories"]) == (1, ["scheduling"])
    assert {kernel["file"] for kernel in ran.json["kernels"]} == {"k.sass", "sub/k.hsaco"}
    assert "stall=" in (tmp_path / "dumps" / "sm_80.after.dump.sass").read_text()


@pytest.mark.parametrize(
    "name", [c["name"] for c in json.loads((CASES / "cases.json").read_text())]
)
def test_a_file_is_identical_to_itself(name):
    assert diff_files(pair(name)[0], pair(name)[0]).status == "identical"


def test_noise_is_said_plainly():
    ran = gpusleuth("diff", *pair("amd-registers-renamed"))
    assert ran.status == 0
    assert ran.stdout.startswith("Only noise differs in the GPU code: register names (2 functions)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": ["sm_75"]}, "Choose --arch from: sm_90a"),
        ({"kernel": ["absent*"]}, "No kernel matches"),
    ],
)
def test_a_filter_that_matches_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        diff_files(*pair("sass-kernel-order"), **options)


def test_files_without_device_code_are_refused():
    for path in (saved("just text"), saved(b""), tools.require("c++filt"), cubin("int host;")):
        with pytest.raises(InputError, match="no device code"):
            diff_files(path, path)


def test_a_damaged_file_in_a_folder_is_not_passed_over(tmp_path):
    shutil.copy(pair("amd-lds-size")[0], tmp_path)
    (tmp_path / "other.cubin").write_bytes(b"")
    with pytest.raises(InputError, match=r"other\.cubin: it is empty"):
        diff_files(tmp_path, tmp_path)


def test_a_target_that_the_disassembler_lacks_is_never_identical():
    for name, flags in (("sass-kernel-order", 0x0600FA04), ("amd-lds-size", 0xFE)):
        data = bytearray(pair(name)[0].read_bytes())
        struct.pack_into("<I", data, 48, flags)
        with pytest.raises(MissingProgram, match="too old"):
            diff_files(saved(bytes(data)), saved(bytes(data)))


def test_a_missing_disassembler_is_never_identical(tmp_path):
    same = pair("amd-lds-size")[0]
    ran = gpusleuth("diff", same, same, env={"PATH": str(tmp_path), "ROCM_PATH": str(tmp_path)})
    assert ran.status == 2
    assert "llvm-objdump was not found" in ran.stderr and "Install" in ran.stderr
