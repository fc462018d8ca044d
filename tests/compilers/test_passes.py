"""`bisect passes`, with real compilers."""

import shlex
import subprocess

import pytest
from compiler_cases import (
    CALLER,
    CUDA_KERNEL,
    GENERAL_PROOF,
    HIP,
    HIP_KERNEL,
    MISCOMPILED,
    outcomes_of,
)
from msgspec.structs import astuple
from support import write_files

from gpusleuth import api, storage
from gpusleuth.bisect import runs
from gpusleuth.bisect.compiler_searches import passes_settings
from gpusleuth.diff.files import kernel_resources
from gpusleuth.spaces.kinds import space_for
from gpusleuth.spaces.passes import cross_checks, replay

pytestmark = pytest.mark.needs("clang-19")


def search(folder, files, build, **options):
    write_files(folder, files)
    return api.bisect_passes(repo=folder, build=build, skip_checks=GENERAL_PROOF, **options)


def test_undefined_behaviour_is_only_exposed_and_reset_leaves_no_script(tmp_path):
    """UBSan sees the overflow. Only a second compiler shows the false attribute."""
    source = """
        int calls;
        __attribute__((const, noinline)) int next(void) { return ++calls; }
        int main(void) { int sum = MOST + (calls + 1), a = next(), b = next(); return a == b; }
    """
    build = "clang-19 -O1 -DMOST=2147483647 {flags} x.c -o {build}/x"
    result = search(tmp_path, {"x.c": source}, build, test="{build}/x")
    (link,) = result.chain
    assert (link.unit, link.relation) == ("main", "exposes")
    assert outcomes_of(result)["sanitizers"] == outcomes_of(result)["other-compiler"] == "failed"
    assert "undefined behaviour" in result.warnings[-1]
    scripts = storage.home() / "assemblers"
    assert any(scripts.iterdir())
    runs.reset(repo=tmp_path)
    assert not any(scripts.iterdir())
    (flags,) = (each.text for each in link.attachments if "avoid" in each.title)
    avoiding = build.format(flags=flags, build=".")
    assert subprocess.run(f"{avoiding} && ./x", shell=True, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("sources", "back_end"),
    [("both.c", ["clang-19"]), ("main.c edge.c", []), ("main.c edge.c", ["clang-19"])],
)
def test_each_file_can_have_its_own_limit_and_another_back_end(tmp_path, sources, back_end):
    write_files(tmp_path, {"both.c": MISCOMPILED + CALLER, "main.c": CALLER, "edge.c": MISCOMPILED})
    build = f"clang-19 -O2 -g {{flags}} {sources} -o {{build}}/x"
    settings = passes_settings(tmp_path, {"build": build, "test": "{build}/x"}, dry_run=False)
    pipeline = space_for(settings).pipeline
    guilty = ("ConstraintEliminationPass", "is_past_edge", False)
    found = next(n for n in range(1, pipeline.length) if astuple(pipeline.step(n).run) == guilty)
    for position, status in ((found - 1, 0), (found, 1)):
        flags = shlex.join(pipeline.flags(position, back_end))
        command = f"{build.format(flags=flags, build='.')} || exit 9; ./x"
        ended = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True)
        assert ended.returncode == status


def test_a_build_that_fails_only_after_the_pass_is_not_blamed_on_it(tmp_path):
    source = """
        __attribute__((error("too large"))) void refuse(void);
        void f(void) { int size = 9; if (__builtin_constant_p(size)) refuse(); }
    """
    result = search(tmp_path, {"x.c": source}, "clang-19 -O1 {flags} -c x.c -o {build}/x.o")
    (link,) = result.chain
    assert (link.name, link.unit, link.relation) == ("SROAPass", "f", "exposes")
    assert outcomes_of(result)["crash-in-pass"] == "failed"


def test_a_kernel_condition_that_comes_and_goes_is_found_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(cross_checks, "_SAMPLES", 2)
    build = f"{HIP} {{flags}} -c k.hip -o {{build}}/k.o"
    result = search(tmp_path, {"k.hip": HIP_KERNEL}, build, kernel="blur", when="registers>16")
    (link,) = result.chain
    assert (link.unit, link.relation) == ("void blur<16>(float*, float const*, int)", "exposes")
    assert "comes and goes" in result.warnings[-1]
    assert result.kernels.status == "changed"
    for limit, holds in ((link.before, False), (link.after, True)):
        command = build.format(flags=f"-mllvm -opt-bisect-limit={limit}", build=".")
        subprocess.run(shlex.split(command), cwd=tmp_path, check=True, capture_output=True)
        assert (kernel_resources(tmp_path / "k.o")[0].resources.registers > 16) == holds


def test_a_pass_of_the_back_end_has_its_code_before_and_after(tmp_path):
    write_files(tmp_path, {"k.hip": HIP_KERNEL})
    options = {"build": f"{HIP} {{flags}} -c k.hip -o {{build}}/k.o", "test": "true"}
    (gfx942,) = space_for(passes_settings(tmp_path, options, dry_run=False)).pipeline.compilations
    names = [run.name for run in gfx942.passes]
    starts = {"Loop Strength Reduction": "; ModuleID", "Machine Instruction Scheduler": "# Machine"}
    for name, start in starts.items():
        before, after = replay.code_around(gfx942, names.index(name) + 1, tmp_path)
        assert before.startswith(start) and after.startswith(start) and before != after


@pytest.mark.needs("nvcc")
def test_nvcc_lists_its_passes_and_without_that_option_ptxas_is_searched(tmp_path):
    old_nvcc = """#!/bin/bash
        for word; do [[ $word =~ ^(-Xcicc|--Xopt|-opt-) ]] || words+=("$word"); done
        exec nvcc "${words[@]}"
    """
    write_files(tmp_path, {"k.cu": CUDA_KERNEL, "old-nvcc": old_nvcc})
    build = "nvcc -arch=sm_75 -cubin {flags} k.cu -o {build}/k.cubin"
    options = {"kernel": "blur", "when": "registers>55"}
    listed = passes_settings(tmp_path, {"build": build, **options}, dry_run=False)
    assert len(space_for(listed).line(whole=True).points) > 50
    (link,) = search(tmp_path, {}, f"./old-{build}", **options).chain
    assert (link.name, link.before, link.relation) == ("ptxas -O2", "-O1", "exposes")


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        ("clang-19 -O2 -c x.c -o {build}/x", "No build command has {flags}"),
        ("gcc -O2 {flags} -c x.c -o {build}/x", "refuses the limit"),
        (": {flags}; clang-19 -O2 -c x.c -o {build}/x", "ignores the limit"),
        ("test -e x.o || clang-19 -O2 {flags} -c x.c", "with a limit of 0, it skipped none"),
        ("clang-19 -O2 {flags} -c missing.c", "The build fails: .*missing.c"),
    ],
)
def test_a_build_whose_passes_cannot_be_limited_is_refused(tmp_path, build, problem):
    with pytest.raises(api.InputError, match=problem):
        search(tmp_path, {"x.c": MISCOMPILED + CALLER}, build, test="true")
