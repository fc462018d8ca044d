"""Why a kernel got slower, on code from real compilers."""

import functools
import json
import shutil

import pytest
from diff import planted
from msgspec.structs import replace
from support import gpusleuth

from gpusleuth.diff.files import diff_files
from gpusleuth.diff.gate import with_gate
from gpusleuth.diff.result import Kernel, ResourceChange, Unread
from gpusleuth.errors import InputError
from gpusleuth.report import diff as report
from gpusleuth.report.document import Folded, Listing, Table
from gpusleuth.report.html.page import render
from gpusleuth.report.kernel_names import short_names

pytestmark = pytest.mark.needs("nvcc", "nvdisasm", "clang-19", "llvm-objdump")

ON_BOTH_VENDORS = pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
SOURCE = (planted.HERE / "slowdowns.cu").read_text().splitlines()


@functools.cache
def slowdowns(arch):
    return planted.compared("slowdowns", arch)


def diagnosis_of(result, kernel):
    kind = planted.planted_kind(kernel)
    (found,) = [d for d in result.diagnoses if (d.kernel, d.kind) == (kernel, kind)]
    return found


@ON_BOTH_VENDORS
def test_each_planted_slowdown_is_named(arch):
    assert len(slowdowns(arch).kernels) >= 20
    assert planted.missed(slowdowns(arch)) == []


@ON_BOTH_VENDORS
def test_no_harmless_edit_is_called_worse(arch):
    result = planted.compared("harmless", arch, top=0, fail_on=["worse"])
    assert sum(kernel.status == "changed" for kernel in result.kernels) >= 20
    assert (planted.called_worse(result), result.gate.outcome) == ([], "passed")


def test_undoing_a_slowdown_is_better():
    # This GPU also differs from gfx942 in reaching its stack through buffer instructions.
    assert planted.missed(planted.compared("slowdowns", "gfx90a", undone=True), "better") == []


@ON_BOTH_VENDORS
def test_a_diagnosis_has_the_line_of_its_cause(arch):
    found = diagnosis_of(slowdowns(arch), "fp64__literal")
    assert found.path.endswith("slowdowns.cu") and "0.9" in SOURCE[found.line - 1]
    assert found.why.startswith(f"the loop at slowdowns.cu:{found.line} now computes in FP64")


@ON_BOTH_VENDORS
def test_a_loop_is_counted_per_iteration_of_the_source(arch):
    (kernel,) = [k for k in slowdowns(arch).kernels if k.name == "unrolling__pragma"]
    function, loop = kernel.work
    assert function.after.instructions < function.before.instructions
    assert (loop.unit, loop.before.unrolled, loop.after.unrolled) == ("per iteration", 8, 1)
    assert loop.before.loads == loop.after.loads == {"global 4": 1}


def test_the_top_regions_follow_the_diagnoses_and_show_their_cause():
    result = slowdowns("sm_90")
    assert len({region.kernel for region in result.regions}) == 5
    assert result.regions[0].kernel == result.diagnoses[0].kernel == "matrix_units__fallback"
    assert result.regions[0].in_loop and "HMMA" in result.regions[0].diff
    kernels = [diagnosis.kernel for diagnosis in result.diagnoses]
    assert kernels.index("occupancy__larger_tile") < kernels.index("spills__no_loop")


def test_the_gate_fails_on_the_kinds_that_it_is_given_and_needs_evidence_to_pass():
    result = replace(slowdowns("gfx942"), diagnoses=slowdowns("gfx942").diagnoses[:1])
    assert with_gate(result, ["worse"]).gate.outcome == "failed"
    assert with_gate(result, ["fp64", "matrix-units"]).gate.outcome == "failed"
    assert with_gate(result, ["fp64"]).gate.outcome == "passed"
    unread = replace(result, unread=[Unread("k.o", "compiler IR")])
    as_ptx = replace(result, kernels=[replace(kernel, isa="ptx") for kernel in result.kernels])
    assert {with_gate(r, ["fp64"]).gate.outcome for r in (unread, as_ptx)} == {"undecided"}


def test_the_command_exits_by_the_gate():
    sides = [planted.built("slowdowns", "gfx942", after) for after in (0, 1)]
    narrowed = ("diff", *sides, "--kernel", "fp64__literal", "--fail-on")
    assert gpusleuth(*narrowed, "spills").status == 0
    failed = gpusleuth(*narrowed, "fp64")
    assert failed.status == 1 and "Worse (fp64)" in failed.stdout.splitlines()[2]


@pytest.mark.parametrize(
    "options", [{"fail_on": ["slow"]}, {"block_size": 0}, {"arch": ["sm_90=", "sm_80"]}]
)
def test_a_bad_option_is_refused_before_any_file_is_read(options):
    with pytest.raises(InputError, match=r"names no diagnosis|1 to 1,024|for each side"):
        diff_files("missing", "missing", **options)


def test_occupancy_is_for_the_launch_that_is_given():
    chosen = {"kernel": ["occupancy__no_bound"], "block_size": 512, "dynamic_shared": 16_000}
    (kernel,) = planted.compared("slowdowns", "gfx942", **chosen).kernels
    before, after = kernel.resources.before, kernel.resources.after
    # Three groups of eight waves fit in 64 KiB, and then one.
    assert (before.occupancy, after.occupancy, after.limited_by) == (75, 25, "shared memory")


def test_tritons_record_of_the_launch_is_compared_too(tmp_path):
    for side, shared in (("before", 16_384), ("after", 200_000)):
        (tmp_path / side).mkdir()
        shutil.copy(planted.built("slowdowns", "sm_90", 0), tmp_path / side / "k.cubin")
        launch = {"name": "k", "num_warps": 4, "shared": shared}
        (tmp_path / side / "k.json").write_text(json.dumps(launch))
    result = diff_files(tmp_path / "before", tmp_path / "after", kernel=["fp64__no_loop"])
    (found,) = result.diagnoses
    assert (found.kind, found.effect) == ("occupancy", "worse")
    assert "blocks of 128 threads" in found.why and "16,384 → 200,000 bytes" in found.why


def test_the_page_has_whole_kernels_with_their_source_lines():
    result = slowdowns("gfx942")
    page = render(report.describe(result), result)
    assert page.count('class="code whole"') == 5
    assert f"<th>slowdowns.cu:{diagnosis_of(result, 'fp64__literal').line}</th>" in page


def test_within_another_report_the_diagnoses_lead_and_the_code_is_short():
    blocks = report.brief_blocks(slowdowns("gfx942"))
    assert "matrix units" in str(blocks[0])
    assert "matrix units" in str(report.leading_slowdown(slowdowns("gfx942")))
    (excerpt,) = [block for block in blocks if isinstance(block, Listing)]
    assert len(excerpt.text.splitlines()) <= 8
    assert not any(isinstance(block, Table) for block in blocks)
    assert isinstance(blocks[-1], Folded)


def test_long_instances_of_a_template_are_named_by_what_differs():
    def instance(tile, kind):
        name = (
            f"void lib::gemm<lib::Shape<{tile}, 64>, lib::RowMajor, lib::RowMajor, {kind}>(Params)"
        )
        return Kernel(name, name, "sm_90", "changed", [], ResourceChange(None, None))

    names = short_names([instance(128, "float"), instance(256, "float"), instance(128, "half")])
    assert list(names.values())[::2] == ["gemm<…, 128, …, float>", "gemm<…, 128, …, half>"]
