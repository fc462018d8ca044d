"""Two releases of NCCL, in which nearly every function differs."""

import json
import random
from pathlib import Path

import harness
from diff_speed import start_seconds, wheel
from harness import Figure

from gpusleuth import tools
from gpusleuth.kernels.containers import binary
from gpusleuth.kernels.elf import Elf

VERSIONS = ("2.32.3", "2.32.7")
SAMPLED_CUBINS = 6
MOST_MEGABYTES = 1500


def instructions_in(cubin):
    return sum(s.size for s in Elf(cubin).sections if s.name.startswith(".text.")) // 16


def baseline_seconds(libraries, scratch):
    """cuobjdump's time for an instruction, on a sample of the cubins, times all instructions."""
    found = (binary.find_images(binary.map_file(path), scratch) for path in libraries)
    images = [i for side in found for _, i in side if (i.kind, i.arch) == ("cubin", "sm_90")]
    sizes = [instructions_in(image.unpack()) for image in images]
    usual = [n for n, size in enumerate(sizes) if 20_000 < size < 200_000]
    start, seconds, sampled = start_seconds(scratch), 0, 0
    for number in random.Random(0).sample(usual, SAMPLED_CUBINS):
        (scratch / "k.cubin").write_bytes(images[number].unpack())
        dumped = harness.measure([tools.require("cuobjdump"), "-sass", scratch / "k.cubin"])
        assert dumped.status == 0
        seconds += dumped.cpu_seconds - start
        sampled += sizes[number]
    return seconds / sampled * sum(sizes) + start * len(images), sum(sizes)


def section(scratch: Path) -> str:
    libraries = [wheel("nccl", "nvidia-nccl-cu13", v, "nccl/lib/libnccl.so.2") for v in VERSIONS]
    ours = harness.measure([*harness.GPUSLEUTH, "diff", *libraries, "--arch", "sm_90", "--json"])
    kernels = json.loads(ours.stdout)["kernels"]
    changed = sum(kernel["status"] == "changed" for kernel in kernels)
    baseline, instructions = baseline_seconds(libraries, scratch)
    ratio, peak = baseline / ours.cpu_seconds, ours.peak_megabytes
    rows = [
        Figure(
            "CPU time",
            f"{ours.cpu_seconds:.0f} s: {ratio:.1f}x",
            f"{baseline:.0f} s, estimated",
            "3x",
            ratio >= 3,
        ),
        Figure(
            "Peak memory", f"{peak:,.0f} MB", "", f"{MOST_MEGABYTES:,} MB", peak < MOST_MEGABYTES
        ),
    ]
    return (
        "## diff: a large library\n\n"
        f"The nvidia-nccl-cu13 wheels {' and '.join(VERSIONS)} at sm_90 hold {instructions:,} "
        f"instructions, and {changed:,} of {len(kernels):,} functions changed. The baseline is "
        f"`cuobjdump -sass`, timed on {SAMPLED_CUBINS} of the cubins and scaled by "
        "instructions and starts. It leaves out the `diff` of the listings.\n\n"
        + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
