"""Damage gives a clear error or an answer: never a crash, and never an all-clear on a cut file."""

import contextlib
import random

import pytest
from kernels.building import (
    MIXED_CUDA,
    MIXED_HIP,
    assembly,
    code_object,
    cubin,
    hip,
    listing,
    nvcc,
    saved,
)

from gpusleuth.diff.files import diff_files, kernel_resources
from gpusleuth.errors import GpusleuthError, InputError

pytestmark = pytest.mark.needs(
    "nvcc", "nvdisasm", "cuobjdump", "clang-19", "clang-offload-bundler-19", "llvm-objdump"
)

BINARIES = {
    "cubin": lambda: cubin(MIXED_CUDA),
    "fatbin": lambda: nvcc(MIXED_CUDA, "-fatbin", "-arch=sm_90", "-Xfatbin=-compress-all"),
    "code object": lambda: code_object(MIXED_HIP),
    "bundle": lambda: hip(MIXED_HIP, "--cuda-device-only", "-c", "--offload-arch=gfx90a"),
}
TEXTS = {
    "cuobjdump": lambda: saved(listing("cuobjdump", "-sass", cubin(MIXED_CUDA))),
    "nvdisasm": lambda: saved(listing("nvdisasm", "-hex", cubin(MIXED_CUDA))),
    "ptx": lambda: nvcc(MIXED_CUDA, "-ptx", "-arch=sm_90"),
    "assembly": lambda: assembly(MIXED_HIP),
    "llvm-objdump": lambda: saved(listing("llvm-objdump", "-d", code_object(MIXED_HIP))),
}


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 4, 30])):
        at, other = rng.randrange(len(data)), rng.randrange(len(data))
        data[at : at + 2] = rng.choice([b"\xff\xff", b"\0\0", data[other : other + 2].ljust(2)])
    return bytes(data)


@pytest.mark.parametrize("kind", BINARIES)
def test_a_binary_that_is_cut_anywhere_is_refused(kind):
    data = BINARIES[kind]().read_bytes()
    for size in [0, 3, 20, len(data) - 1, *random.Random(1).sample(range(len(data)), 20)]:
        cut = saved(data[:size])
        with pytest.raises(InputError):
            diff_files(cut, cut)


@pytest.mark.parametrize("kind", TEXTS)
def test_a_listing_that_is_cut_inside_a_function_is_refused(kind):
    text = TEXTS[kind]().read_text()
    start = max(text.rfind(mark) for mark in ("FSETP.GT", "setp.gt", "v_cmp_nlt", "v_cmp_lt"))
    assert start > 0
    for size in range(start, start + 200, 23):
        cut = saved(text[:size])
        with pytest.raises(InputError, match="truncated"):
            diff_files(cut, cut)


@pytest.mark.parametrize("kind", [*BINARIES, *TEXTS])
def test_random_damage_never_crashes_a_reader(kind):
    original = (BINARIES | TEXTS)[kind]()
    answered = 0
    for seed in range(25 if kind in TEXTS else 100):
        copy = saved(damaged(original.read_bytes(), random.Random(seed)))
        with contextlib.suppress(GpusleuthError):
            answered += bool(
                diff_files(original, copy) if kind in TEXTS else kernel_resources(copy)
            )
    assert answered
