"""Device code is compared, or equal byte for byte, or listed as unread."""

import gzip
import shutil
from pathlib import Path

import pytest
from kernels.building import code_object, cubin, hip, nvcc, run, saved, statuses

from gpusleuth.diff import alignment, target
from gpusleuth.diff.diagnosing import examination
from gpusleuth.diff.files import diff_files
from gpusleuth.errors import InputError

pytestmark = pytest.mark.needs("nvcc", "nvdisasm", "clang-19", "llvm-objdump", "gcc")

SCALE = "__global__ void scale(float* x) { *x *= FACTOR; }"
TWICE, THRICE = (SCALE.replace("FACTOR", factor) for factor in "23")


def folder(parent, name, *files):
    (parent / name).mkdir()
    for number, file in enumerate(files):
        shutil.copy(file, parent / name / f"{number}.o")
    return parent / name


def test_a_code_object_stored_as_an_array_is_compared():
    def stored(source):
        data = ",".join(map(str, code_object(source).read_bytes()))
        path = saved(f'const char text[] = "x"; const unsigned char image[] = {{{data}}};', "a.c")
        run("gcc", "-c", path, "-o", path.with_suffix(".o"))
        return path.with_suffix(".o")

    assert statuses(diff_files(stored(TWICE), stored(THRICE))) == {"scale": "changed"}


def test_compiler_ir_that_differs_makes_the_result_incomplete(tmp_path):
    as_ir = ("--cuda-device-only", "-fgpu-rdc", "--offload-arch=gfx90a", "-c")
    before = folder(tmp_path, "before", code_object(TWICE), hip(TWICE, *as_ir))
    after = folder(tmp_path, "after", code_object(TWICE), hip(THRICE, *as_ir))
    result = diff_files(before, after)
    assert result.status == "incomplete"
    assert [unread.path for unread in result.unread] == [f"{before}/1.o", f"{after}/1.o"]
    assert diff_files(before, before).status == "identical"


def test_a_gpu_without_machine_code_has_its_ptx_compared():
    flags = "-fatbin", "-gencode=arch=compute_80,code=[sm_80,compute_80]"
    result = diff_files(nvcc(TWICE, *flags), nvcc(THRICE, *flags), arch=["sm_90"])
    assert [(kernel.isa, kernel.status) for kernel in result.kernels] == [("ptx", "changed")]


def test_a_managed_variable_is_a_change_and_a_tag_object_is_none():
    source = "__device__ int count; __global__ void add() { count++; }"
    tagged = "namespace lib { struct Tag {}; __device__ constexpr Tag tag{}; }" + source
    managed = source.replace("__device__", "__managed__")
    assert diff_files(cubin(source), cubin(managed)).status == "changed"
    assert diff_files(cubin(source), cubin(tagged)).status in ("identical", "noise")


def test_a_choice_between_tables_that_moved_is_noise():
    source = """__constant__ int first[4] = {9}, MORE low[4] = {1, 2}, high[4] = {5, 6};
    __global__ void other(int* x) { *x = first[1]; }
    __global__ void choose(int* x) { x[1] = (x[0] ? low : high)[threadIdx.x & 3]; }"""
    sides = (cubin(source.replace("MORE", more)) for more in ("", "added[40] = {1},"))
    assert diff_files(*sides, kernel=["choose"]).status == "noise"


def test_one_architecture_is_compared_with_another():
    assert diff_files(cubin(TWICE), cubin(TWICE, arch="sm_90a")).status in ("identical", "noise")
    on, off = (code_object(TWICE, arch=f"gfx90a:xnack{sign}") for sign in "+-")
    assert [kernel.arch for kernel in diff_files(on, off).kernels] == ["gfx90a:xnack-"]
    assert "no longer for gfx90a:xnack+" in str(diff_files(on, off).regions)
    named = diff_files(on, off, arch=["gfx90a:xnack+=gfx90a:xnack-"])
    assert "no longer for" not in str(named.regions)


def test_a_very_large_change_is_summed_up_and_still_has_its_excerpt(monkeypatch):
    monkeypatch.setattr(target, "_MOST_INSTRUCTIONS_IN_DETAIL", 0)
    result = diff_files(code_object(TWICE), code_object(TWICE.replace("*= 2", "/= x[1]")))
    assert [diagnosis.kind for diagnosis in result.diagnoses] == ["division"]
    assert "v_div_fixup_f32" in result.regions[0].diff
    assert "each function is one region" in result.warnings[0]


def test_a_template_with_another_tuning_parameter_is_diagnosed():
    source = """template <class T> __global__ void scale(float* x) { *x = *x * T(0.1) + T(0.3); }
    template __global__ void scale<float>(float*);"""
    result = diff_files(code_object(source), code_object(source.replace("<float>", "<double>")))
    assert [(d.kind, d.effect) for d in result.diagnoses] == [("fp64", "worse")]


def test_a_kernel_brings_its_callee_from_another_object(tmp_path):
    caller = "__device__ float lift(float); __global__ void apply(float* x) { *x = lift(*x); }"
    callee = "__device__ float lift(float x) { return x * FACTOR; }"
    sides = [
        folder(tmp_path, n, *(cubin(s.replace("FACTOR", n), "-rdc=true") for s in (caller, callee)))
        for n in "23"
    ]
    assert statuses(diff_files(*sides, kernel=["apply"]))["lift"] == "changed"


def test_the_offload_section_of_clangs_new_driver_is_read():
    flags = ("--offload-new-driver", "-fgpu-rdc", "--offload-arch=gfx90a", "-c")
    with pytest.raises(InputError, match="only compiler IR"):
        diff_files(hip(TWICE, *flags), hip(THRICE, *flags))


def test_a_compressed_cubin_that_differs_makes_the_result_incomplete(tmp_path):
    sides = [folder(tmp_path, name, cubin(TWICE)) for name in ("before", "after")]
    for side, source in zip(sides, (TWICE, THRICE), strict=True):
        (side / "k.cubin.gz").write_bytes(gzip.compress(cubin(source).read_bytes()))
        (side / "manual.1.gz").write_bytes(gzip.compress(source.encode()))
    result = diff_files(*sides)
    assert result.status == "incomplete"
    assert [unread.what for unread in result.unread] == ["a .cubin.gz file"] * 2


def test_a_printf_format_is_compared():
    source = '#include <cstdio>\n__global__ void show(int x) { printf("%d", x); }'
    result = diff_files(cubin(source), cubin(source.replace("%d", "%u")))
    assert (statuses(result), result.categories) == ({"show": "changed"}, ["data"])


def test_a_linked_copy_is_diagnosed_once_and_another_namesake_on_its_own(tmp_path, monkeypatch):
    source = """__device__ float s[9];
    __global__ void scale(float* x) { s[(int)x[1]] = *x * 0.3f; x[2] = s[3]; }"""
    sides = []
    for name, factor in (("before", "0.3f"), ("after", "0.3")):
        unlinked, linked = cubin(source.replace("0.3f", factor), "-rdc=true"), tmp_path / "linked"
        run("nvlink", "-arch=sm_90", shutil.copy(unlinked, tmp_path / "k.cubin"), "-o", linked)
        sides.append(folder(tmp_path, name, unlinked, linked, cubin(THRICE if sides else TWICE)))
    examined, examine = [], examination.examine
    monkeypatch.setattr(
        examination, "examine", lambda *sides, **how: examined.append(1) or examine(*sides, **how)
    )
    fp64 = [kernel.work[0].after.fp64 for kernel in diff_files(*sides).kernels]
    assert (fp64, len(examined)) == ([3, 3, 0], 2)


def test_a_long_rewrite_is_shown_with_its_own_register_names(monkeypatch):
    monkeypatch.setattr(alignment, "_LONGEST_REWRITE_TRACED", 0)
    result = diff_files(cubin(TWICE), cubin(SCALE.replace("FACTOR", "sinf(x[1])")), top=99)
    (dump,) = Path(result.dumps).glob("*.before.dump.*")
    shown = [
        row.before for r in result.regions for row in r.rows if row.kind in ("changed", "removed")
    ]
    assert shown and all(text in dump.read_text() for text in shown)
