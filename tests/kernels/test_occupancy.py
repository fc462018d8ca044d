import itertools
import re

import pytest
from kernels.building import MIXED_CUDA, assembly, cubin, run, saved

from gpusleuth import tools
from gpusleuth.diff.files import kernel_resources
from gpusleuth.kernels.occupancy import Launch, at_launch
from gpusleuth.kernels.resources import Resources

CALCULATOR = """
#include <cstdio>
#include <cstdlib>
#include <cuda_occupancy.h>
int main(int count, char** words) {
  for (int at = 1; at < count; at += 6) {
    int sm = atoi(words[at]), threads = atoi(words[at + 1]), block = atoi(words[at + 5]);
    cudaOccDeviceProp device;
    device.computeMajor = sm / 10, device.computeMinor = sm % 10;
    device.maxThreadsPerBlock = 1024, device.maxThreadsPerMultiprocessor = threads;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536;
    device.warpSize = 32, device.numSms = 1, device.sharedMemPerBlock = 48 << 10;
    device.sharedMemPerMultiprocessor = atoi(words[at + 2]) << 10;
    device.reservedSharedMemPerBlock = sm >= 80 ? 1024 : 0;
    device.sharedMemPerBlockOptin = device.sharedMemPerMultiprocessor - 1024;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numBlockBarriers = 1;
    kernel.numRegs = atoi(words[at + 3]), kernel.sharedSizeBytes = atoi(words[at + 4]);
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block, 0))
      return 1;
    printf("%f\\n", 100.0 * result.activeBlocksPerMultiprocessor * block / threads);
  }
}
"""
DEVICES = [(75, 1024, 64), (80, 2048, 164), (86, 1536, 100), (89, 1536, 100), (90, 2048, 228)]
DEVICES += [(100, 2048, 228), (120, 1536, 100)]


@pytest.mark.needs("nvcc", "g++")
def test_nvidia_figures_agree_with_the_toolkits_calculator():
    source = saved(CALCULATOR, "calculator.cpp")
    headers = tools.require("nvcc").resolve().parent.parent / "include"
    run("g++", f"-I{headers}", source, "-o", source.with_suffix(""))
    kernels = itertools.product([8, 33, 64, 72, 129, 255], [0, 5000, 33000], [32, 96, 256, 1024])
    rows = [(*device, *kernel) for kernel in kernels for device in DEVICES]
    expected = run(str(source.with_suffix("")), *(str(n) for row in rows for n in row)).split()
    ours = [
        at_launch(f"sm_{sm}", Resources(registers, block_size=1), Launch(block, shared)).occupancy
        for sm, _, _, registers, shared, block in rows
    ]
    assert ours == [round(float(percent), 1) for percent in expected]


@pytest.mark.needs("clang-19")
@pytest.mark.parametrize(
    ("arch", "most"),
    [("gfx908", 10), ("gfx942", 8), ("gfx1010", 20), ("gfx1100", 16), ("gfx11-generic", 16)],
)
def test_amd_figures_agree_with_the_compilers_own(arch, most):
    kernels = itertools.product([20, 41, 60], [1, 1500, 5000, 16000], [32, 128, 192, 640, 1024])
    source = "".join(
        f"__global__ __attribute__((amdgpu_flat_work_group_size(1, {bound}))) void k{n}()"
        f'{{ __shared__ int s[{words}]; asm volatile("" :: "v"(s) : "v{vgpr}"); }}'
        for n, (vgpr, words, bound) in enumerate([*kernels, (100, 1, 256), (200, 1, 256)])
    )
    built = assembly(source, "-mcode-object-version=6", arch=arch)
    waves = map(int, re.findall(r"; Occupancy: (\d+)", built.read_text()))
    ours = [kernel.resources.occupancy for kernel in kernel_resources(built)]
    assert ours == [round(100 * count / most, 1) for count in waves]


@pytest.mark.needs("nvcc")
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_shared_memory_is_the_declared_size_and_the_block_is_the_launch_bound(arch):
    (gather,) = kernel_resources(cubin(MIXED_CUDA, arch=arch), kernel=["gather"])
    assert (gather.resources.shared_memory, gather.resources.block_size) == (256, 128)
