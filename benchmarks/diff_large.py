"""Two releases of NCCL, in which nearly every function differs.

It measures a sample of the library. `--whole` measures all of it, in about 15 CPU-minutes.
"""

import json
import random
import shlex
import sys
from pathlib import Path

import harness
from diff_speed import wheel
from harness import Figure

from gpusleuth import tools
from gpusleuth.kernels.containers import binary
from gpusleuth.kernels.elf import RELOCATABLE, Elf

VERSIONS = ("2.32.3", "2.32.7")
#: On each side. It is just enough that functions are summed up, as they are in the whole.
SAMPLED_INSTRUCTIONS = 1_550_000
MOST_MEGABYTES = 1500


def cubins_in(library):
    images = (image for _, image in binary.find_images(binary.map_file(library), library.parent))
    return [Elf(i.unpack()) for i in images if (i.kind, i.arch) == ("cubin", "sm_90")]


def sizes_in(cubin):
    """The instructions of each function."""
    code = (section for section in cubin.sections if section.name.startswith(".text."))
    return {section.name.removeprefix(".text."): section.size // 16 for section in code}


def sampled_names(cubins):
    """The functions of random objects, leaving out the objects that dispatch to all others."""
    objects = [
        cubin
        for cubin in cubins
        if cubin.type == RELOCATABLE and all(s.name != "ncclDevFuncTable" for s in cubin.symbols)
    ]
    random.Random(0).shuffle(objects)
    everywhere = [item for cubin in cubins for item in sizes_in(cubin).items()]
    names = set()
    for cubin in objects:
        names.update(name for name in sizes_in(cubin) if "nccl" in name)
        if sum(size for name, size in everywhere if name in names) > SAMPLED_INSTRUCTIONS:
            break
    return names


def write_sample(cubins, names, folder):
    """Returns the cuobjdump arguments that list the sampled functions, one list for each cubin."""
    folder.mkdir()
    dumps = []
    for number, cubin in enumerate(cubins):
        if own := [name for name in sizes_in(cubin) if name in names]:
            path = folder / f"{number}.cubin"
            path.write_bytes(cubin.data)
            dumps.append([path] if cubin.type == RELOCATABLE else ["-fun", ",".join(own), path])
    return dumps


def baseline_seconds(dumps_of_sides, scratch):
    listings, seconds = [scratch / "before.sass", scratch / "after.sass"], 0
    for dumps, listing in zip(dumps_of_sides, listings, strict=True):
        for arguments in dumps:
            command = shlex.join(map(str, [tools.require("cuobjdump"), "-sass", *arguments]))
            dumped = harness.measure(["sh", "-c", f"{command} >> {shlex.quote(str(listing))}"])
            assert dumped.status == 0
            seconds += dumped.cpu_seconds
    compared = harness.measure(["sh", "-c", 'diff "$0" "$1" > /dev/null', *listings])
    assert compared.status == 1
    return seconds, compared.cpu_seconds


def section(scratch: Path) -> str:
    sides = [wheel("nccl", "nvidia-nccl-cu13", v, "nccl/lib/libnccl.so.2") for v in VERSIONS]
    cubins = [cubins_in(library) for library in sides]
    sizes = [item for side in cubins for cubin in side for item in sizes_in(cubin).items()]
    method = f"at sm_90 hold {sum(size for _, size in sizes):,} instructions."
    if "--whole" in sys.argv:
        dumps, options = [[["-arch", "sm_90", library]] for library in sides], ["--arch", "sm_90"]
    else:
        names = sampled_names(cubins[0])
        sides = [scratch / version for version in VERSIONS]
        dumps = [write_sample(own, names, side) for own, side in zip(cubins, sides, strict=True)]
        options = [f"--kernel={name}" for name in sorted(names)]
        method += (
            f" This is a **sample** of {sum(size for name, size in sizes if name in names):,}: "
            "the functions of randomly chosen objects, and their copies in the library's linked "
            "cubin, which `--kernel` and `cuobjdump -fun` pick out. The targets are for the whole "
            "library, which needs more memory. `python benchmarks/diff_large.py --whole` runs it."
        )
    del cubins
    ours = harness.measure([*harness.GPUSLEUTH, "diff", *sides, *options, "--json"])
    kernels = json.loads(ours.stdout)["kernels"]
    changed = sum(kernel["status"] == "changed" for kernel in kernels)
    dumping, comparing = baseline_seconds(dumps, scratch)
    ratio, peak = (dumping + comparing) / ours.cpu_seconds, ours.peak_megabytes
    baseline = f"{dumping:.0f} s and {comparing:.0f} s"
    is_small = peak < MOST_MEGABYTES
    rows = [
        Figure("CPU time", f"{ratio:.1f}x: {ours.cpu_seconds:.0f} s", baseline, "3x", ratio >= 3),
        Figure("Peak memory", f"{peak:,.0f} MB", "", f"{MOST_MEGABYTES:,} MB", is_small)
        if "--whole" in sys.argv
        else Figure("Peak memory", f"{peak:,.0f} MB"),
    ]
    return (
        "## diff: a large library\n\n"
        f"The nvidia-nccl-cu13 wheels {' and '.join(VERSIONS)} {method} "
        f"Of the {len(kernels):,} functions compared, {changed:,} changed. The baseline is "
        "`cuobjdump -sass` of the same code and `diff`, in the same run.\n\n"
        + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
