"""Build the planted slowdowns and the harmless edits, and score what diff says of them."""

import functools
from pathlib import Path

from kernels.building import CODE_OBJECT, HIP_FLAGS, run, saved

from gpusleuth.diff.files import diff_files

HERE = Path(__file__).parent


@functools.cache
def built(name, arch, after):
    if arch.startswith("sm_"):
        command = ["nvcc", "-cubin", f"-arch={arch}", "-lineinfo"]
    else:
        command = ["clang-19", *HIP_FLAGS, "-O3", "-g1", *CODE_OBJECT, f"--offload-arch={arch}"]
    path = saved(b"", f"{name}.out")
    run(*command, f"-DAFTER={after}", HERE / f"{name}.cu", "-o", path)
    return path


def compared(name, arch, *, undone=False, **options):
    sides = [built(name, arch, after) for after in ((1, 0) if undone else (0, 1))]
    return diff_files(*sides, **options)


def planted_kind(kernel):
    return kernel.partition("__")[0].replace("_", "-")


def missed(result, effect="worse"):
    """The kernels whose planted kind is not diagnosed with that effect."""
    named = {
        d.kernel for d in result.diagnoses if (d.kind, d.effect) == (planted_kind(d.kernel), effect)
    }
    return sorted({kernel.name for kernel in result.kernels} - named)


def called_worse(result):
    return sorted({d.kernel for d in result.diagnoses if d.effect == "worse"})
