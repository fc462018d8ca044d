"""Two releases of NCCL, in which nearly every function differs. It takes about 15 CPU-minutes."""

import json
from pathlib import Path

import harness
from diff_speed import Runner, wheel
from harness import Figure

VERSIONS = ("2.32.3", "2.32.7")
MOST_MEGABYTES = 1500


def section(scratch: Path) -> str:
    libraries = [wheel("nccl", "nvidia-nccl-cu13", v, "nccl/lib/libnccl.so.2") for v in VERSIONS]
    ours = harness.measure([*harness.GPUSLEUTH, "diff", *libraries, "--arch", "sm_90", "--json"])
    kernels = json.loads(ours.stdout)["kernels"]
    changed = sum(kernel["status"] == "changed" for kernel in kernels)
    baseline = Runner(scratch).baseline_seconds(*libraries)
    ratio, peak = baseline / ours.cpu_seconds, ours.peak_megabytes
    measured = f"{ratio:.1f}x: {ours.cpu_seconds:.0f} s"
    rows = [
        Figure("CPU time", measured, f"{baseline:.0f} s", "3x", ratio >= 3),
        Figure(
            "Peak memory", f"{peak:,.0f} MB", "", f"{MOST_MEGABYTES:,} MB", peak < MOST_MEGABYTES
        ),
    ]
    return (
        "## diff: a large library\n\n"
        f"This compares the nvidia-nccl-cu13 wheels {' and '.join(VERSIONS)} at sm_90. Of their "
        f"{len(kernels):,} functions, {changed:,} changed. The baseline is `cuobjdump -sass` of "
        "both and `diff`.\n\n" + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
