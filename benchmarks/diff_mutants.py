"""Small edits to a library's source, none of which diff may call the same."""

import random
import re
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
from harness import Figure
from kernels.building import HIP_FLAGS, HIP_PRELUDE, MIXED_CUDA, MIXED_HIP

from gpusleuth import tools
from gpusleuth.diff.files import diff_files
from gpusleuth.kernels.containers import binary

SAMPLED = 15
ATTRIBUTES = """
__device__ __attribute__((aligned(16))) int counters[4] = {1, 2, 3, 4};
__device__ int read_by_the_host = 5;
__constant__ float never_read[2] = {6, 7};
__device__ const char* label = "even";
extern "C" __global__ void tally(int* out) {
  __shared__ __attribute__((aligned(8))) int scratch[64];
  scratch[out[1] & 31] = counters[out[0] & 3] + label[out[2]];
  out[3] = scratch[out[4] & 31];
}
"""
DATA_EDITS = [
    ("aligned(16)", "aligned(256)"),
    ("{1, 2, 3, 4}", "{1, 2, 3, 5}"),
    ("host = 5", "host = 0"),
    ("__device__ int read", "__constant__ int read"),
    ("{6, 7}", "{7, 6}"),
    ("never_read[2]", "never_read[3]"),
    ('"even"', '"evem"'),
    ("scratch[64]", "scratch[65]"),
]
CUDA_EDITS = [
    ("__device__ int read", "__managed__ int read"),
    ("void tally", "void __launch_bounds__(96) tally"),
    ("void tally", "void __cluster_dims__(2) tally"),
]
HIP_EDITS = [("void tally", "__attribute__((amdgpu_flat_work_group_size(1, 96))) void tally")]
CUDA = ["nvcc", "-arch=sm_90", "-fatbin", "-x", "cu"]
HIP = ["clang-19", *HIP_FLAGS, "--offload-arch=gfx942", "--cuda-device-only", "-c"]


def mutants(source, edits):
    yield from (source.replace(old, new, 1) for old, new in edits)
    places = list(re.finditer(r"(?<![\w.])\d+(?![\dx])| [-+*<] ", source))
    for found in random.Random(0).sample(places, SAMPLED):
        new = str(int(found[0]) + 1) if found[0].isdigit() else " - " if "+" in found[0] else " + "
        yield source[: found.start()] + new + source[found.end() :]


def library(scratch, name, command, source):
    """An archive of the edited file and one that stays the same. None if it does not compile."""
    members = {"kept": "__global__ void kept(int* p) { *p = 1; }", "edited": source}
    for member, text in members.items():
        if member == "edited" or name == "original.a":
            (scratch / "k.src").write_text(HIP_PRELUDE * (command is HIP) + text)
            argv = [tools.require(command[0]), *command[1:], "k.src", "-o", member]
            if subprocess.run(argv, cwd=scratch, capture_output=True).returncode:
                return None
    (scratch / name).unlink(missing_ok=True)
    subprocess.run(["ar", "rcS", name, *members], cwd=scratch, check=True)
    return scratch / name


def machine_code(path):
    images = binary.find_images(binary.map_file(path), path.parent)
    return [bytes(image.unpack()) for _, image in images if image.kind != "ptx"]


def figure(scratch, what, command, source, edits):
    original = library(scratch, "original.a", command, source)
    total, passed_over = 0, 0
    for mutant in mutants(source, edits):
        built = library(scratch, "mutant.a", command, mutant)
        if built and machine_code(built) != machine_code(original):
            total += 1
            if diff_files(original, built, top=0).status in ("identical", "noise"):
                passed_over += 1
                print(set(mutant.splitlines()) - set(source.splitlines()), file=sys.stderr)
    return Figure(what, f"{passed_over} of {total}", target="none", met=not passed_over)


def section(scratch: Path) -> str:
    cuda, hip = MIXED_CUDA + ATTRIBUTES, MIXED_HIP + ATTRIBUTES
    rows = [
        figure(scratch, "CUDA, sm_90", CUDA, cuda, DATA_EDITS + CUDA_EDITS),
        figure(
            scratch, "CUDA with -rdc, sm_90", [*CUDA, "-rdc=true"], cuda, DATA_EDITS + CUDA_EDITS
        ),
        figure(scratch, "HIP, gfx942", HIP, hip, DATA_EDITS + HIP_EDITS),
    ]
    return (
        "## diff: source mutants\n\n"
        "Mutants of a small static library that are called identical or noise. Each has one edit: "
        "a listed one to data or an attribute, or a random one to a number or an operator. Those "
        "that do not compile, or that leave the device binaries the same byte for byte, are left "
        "out.\n\n" + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
