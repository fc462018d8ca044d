"""Real compilers and disassemblers. Each output is made once for the whole test run."""

import functools
import subprocess
import tempfile
from pathlib import Path

from gpusleuth import tools
from gpusleuth.diff.files import diff_files

CASES = Path(__file__).parent / "cases"
MIXED_CUDA = (CASES / "mixed.cu").read_text()
MIXED_HIP = (CASES / "mixed.hip").read_text()
#: Stands in for the HIP headers.
HIP_PRELUDE = """\
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define LANE __builtin_amdgcn_workitem_id_x()
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
#line 1
"""
HIP_FLAGS = ("-x", "hip", "-nogpulib", "-nogpuinc", "-O2")
CODE_OBJECT = ("--cuda-device-only", "--no-gpu-bundle-output", "-c")
ASSEMBLY = ("--cuda-device-only", "-S")

_SCRATCH = tempfile.TemporaryDirectory(prefix="gpusleuth-tests-")


def run(program, *arguments, cwd=None):
    done = subprocess.run([tools.require(program), *arguments], cwd=cwd, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def saved(content, name="listing.txt"):
    path = Path(tempfile.mkdtemp(dir=_SCRATCH.name), name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@functools.cache
def nvcc(source, *flags):
    path = saved(source, "k.cu")
    run("nvcc", *flags, "k.cu", "-o", "k.out", cwd=path.parent)
    return path.with_name("k.out")


def cubin(source, *flags, arch="sm_90"):
    return nvcc(source, "-cubin", f"-arch={arch}", *flags)


@functools.cache
def hip(source, *flags):
    path = saved(HIP_PRELUDE + source, "k.hip")
    run("clang-19", *HIP_FLAGS, *flags, "k.hip", "-o", "k.out", cwd=path.parent)
    return path.with_name("k.out")


def code_object(source, *flags, arch="gfx90a"):
    return hip(source, *CODE_OBJECT, f"--offload-arch={arch}", *flags)


def assembly(source, *flags, arch="gfx90a"):
    return hip(source, *ASSEMBLY, f"--offload-arch={arch}", *flags)


@functools.cache
def listing(program, *arguments):
    return run(program, *arguments)


def edited(text, *replacements):
    """Apply pairs of old and new text, each of which has to occur."""
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new)
    return text


def diff_texts(before, after, **options):
    return diff_files(saved(before), saved(after), **options)


def statuses(result):
    return {k.demangled.partition("(")[0]: k.status for k in result.kernels}


def changed(result):
    return {name for name, status in statuses(result).items() if status == "changed"}
