"""Two releases of NCCL, in which nearly every function differs.

It measures a sample of the library. `--whole` measures all of it, in about 15 CPU-minutes.
"""

import json
import random
import shlex
import sys
from collections import Counter
from pathlib import Path

import harness
from diff_speed import start_seconds, wheel
from harness import Figure

from gpusleuth import tools
from gpusleuth.kernels.containers import binary
from gpusleuth.kernels.elf import RELOCATABLE, Elf

VERSIONS = ("2.32.3", "2.32.7")
#: On each side. It is just enough that functions are summed up, as they are in the whole.
SAMPLED_INSTRUCTIONS = 1_550_000
MOST_MEGABYTES = 1500
DUMP_OPTIONS = ("-sass", "-arch", "sm_90")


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
    """Returns the paths of the objects, which leaves out the linked cubin."""
    folder.mkdir()
    objects = []
    for number, cubin in enumerate(cubins):
        if not names.isdisjoint(sizes_in(cubin)):
            path = folder / f"{number}.cubin"
            path.write_bytes(cubin.data)
            objects += [path] if cubin.type == RELOCATABLE else []
    return objects


def baseline_seconds(files_of_sides, scratch):
    listings, seconds = [scratch / "before.sass", scratch / "after.sass"], 0
    for files, listing in zip(files_of_sides, listings, strict=True):
        for file in files:
            command = shlex.join(map(str, [tools.require("cuobjdump"), *DUMP_OPTIONS, file]))
            dumped = harness.measure(["sh", "-c", f"{command} >> {shlex.quote(str(listing))}"])
            assert dumped.status == 0
            seconds += dumped.cpu_seconds
    compared = harness.measure(["sh", "-c", 'diff "$0" "$1" > /dev/null', *listings])
    assert compared.status == 1
    return seconds + compared.cpu_seconds


def compare(sides, *options):
    ours = harness.measure([*harness.GPUSLEUTH, "diff", *sides, *options, "--json"])
    kernels = json.loads(ours.stdout)["kernels"]
    changed = sum(kernel["status"] == "changed" for kernel in kernels)
    return ours, f"Of the {len(kernels):,} functions compared, {changed:,} changed."


def speed(ours, baseline, told):
    ratio = baseline / ours.cpu_seconds
    return Figure("CPU time", f"{ratio:.1f}x: {ours.cpu_seconds:.0f} s", told, "3x", ratio >= 3)


def whole(libraries, scratch):
    ours, outcome = compare(libraries, "--arch", "sm_90")
    baseline = baseline_seconds([[library] for library in libraries], scratch)
    peak = ours.peak_megabytes
    return f"{outcome} The baseline is `cuobjdump -sass` and `diff`, in the same run.", [
        speed(ours, baseline, f"{baseline:.0f} s"),
        Figure(
            "Peak memory", f"{peak:,.0f} MB", "", f"{MOST_MEGABYTES:,} MB", peak < MOST_MEGABYTES
        ),
    ]


def sample(cubins, scratch):
    names = sampled_names(cubins[0])
    sides = [scratch / version for version in VERSIONS]
    objects = [write_sample(own, names, side) for own, side in zip(cubins, sides, strict=True)]
    sizes = Counter()
    for cubin in (cubin for side in cubins for cubin in side):
        sizes[cubin.type] += sum(size for name, size in sizes_in(cubin).items() if name in names)
    ours, outcome = compare(sides, *(f"--kernel={name}" for name in sorted(names)))
    measured = baseline_seconds(objects, scratch)
    starts = start_seconds(scratch) * sum(map(len, objects))
    baseline = starts + (measured - starts) * sizes.total() / sizes[RELOCATABLE]
    method = (
        f"This is a **sample** of {sizes.total():,}: the functions of randomly chosen objects, and "
        f"their copies in the library's linked cubin, which `--kernel` picks out. {outcome} The "
        "baseline is `cuobjdump -sass` and `diff` of those objects, in the same run. The copies "
        "are added at the same time per instruction, without start-up, because `cuobjdump -fun` "
        "takes twice as long to pick them out. The whole library needs more memory than the "
        "sample; `python benchmarks/diff_large.py --whole` measures it."
    )
    return method, [
        speed(ours, baseline, f"{baseline:.0f} s, of which {measured:.0f} s is for the objects"),
        Figure("Peak memory", f"{ours.peak_megabytes:,.0f} MB"),
    ]


def section(scratch: Path) -> str:
    libraries = [wheel("nccl", "nvidia-nccl-cu13", v, "nccl/lib/libnccl.so.2") for v in VERSIONS]
    cubins = [cubins_in(library) for library in libraries]
    total = sum(sum(sizes_in(cubin).values()) for side in cubins for cubin in side)
    method, rows = whole(libraries, scratch) if "--whole" in sys.argv else sample(cubins, scratch)
    return (
        "## diff: a large library\n\n"
        f"The nvidia-nccl-cu13 wheels {' and '.join(VERSIONS)} hold {total:,} instructions at "
        f"sm_90. {method}\n\n" + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
