"""Verdicts on the labelled pairs, and register widths against nvdisasm's own."""

import json
import sys
from collections import Counter
from pathlib import Path

import harness
from diff_speed import curand
from harness import Figure

from gpusleuth import process, tools
from gpusleuth.diff.files import diff_files
from gpusleuth.kernels.containers import binary
from gpusleuth.kernels.elf import Elf
from gpusleuth.kernels.inventory import Inventory
from gpusleuth.kernels.sass.nvdisasm import Decoder

TESTS = Path(__file__).parent.parent / "tests"
ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_120")


def labelled_pairs():
    folder = TESTS / "diff" / "cases"
    total, wrong = Counter(), Counter()
    for case in json.loads((folder / "cases.json").read_text()):
        result = diff_files(folder / case["before"], folder / case["after"])
        total[case["expect"]] += 1
        wrong[case["expect"]] += (result.status == "changed") != (case["expect"] == "changed")
    for what, kind in (("False alarms", "noise"), ("Changes missed", "changed")):
        yield Figure(what, f"{wrong[kind]} of {total[kind]}", target="none", met=not wrong[kind])


def covering_functions(inventory, arch):
    """Few small functions that hold every opcode between them, since -plr is slow."""
    (target,) = [target for target in inventory.targets if target.arch == arch]
    modules = inventory.load(target, Decoder(arch))
    functions = [function for module in modules for function in module.functions]
    for function in functions:
        function.module.request(function)
    covered, chosen = set(), []
    for function in sorted(functions, key=lambda function: len(function.listing)):
        if opcodes := {item.form.opcode for item in function.listing.instructions} - covered:
            covered |= opcodes
            chosen.append((modules.index(function.module), function.name))
    return chosen


def register_widths(scratch):
    sys.path.insert(0, str(TESTS))
    from kernels import life_ranges

    library = curand("10.4.4.72")
    images = [image for _, image in binary.find_images(binary.map_file(library), scratch)]
    checked, wrong = Counter(), {}
    for arch in ARCHITECTURES:
        chosen = covering_functions(Inventory(library), arch)
        cubins = [image for image in images if (image.kind, image.arch) == ("cubin", arch)]
        for number in {number for number, _ in chosen}:
            (scratch / "k.cubin").write_bytes(data := cubins[number].unpack())
            symbols = enumerate(Elf(data).symbols)
            indices = ",".join(str(i) for i, symbol in symbols if (number, symbol.name) in chosen)
            argv = [tools.require("nvdisasm"), "-plr", "-c", "-fun", indices, scratch / "k.cubin"]
            opcodes, differing = life_ranges.check(process.capture(argv).text)
            checked += opcodes
            wrong |= differing
    told = f"{len(wrong)} of {len(checked)}, in {checked.total():,} instructions {' '.join(wrong)}"
    return Figure(
        "Opcodes whose widths differ from `-plr`", told.strip(), target="none", met=not wrong
    )


def section(scratch: Path) -> str:
    return (
        "## diff: accuracy\n\n"
        "The pairs are the model-labelled ones in `tests/diff/cases`, which were at hand during "
        "development. Registers read and written are held against `nvdisasm -plr` on functions "
        f"that cover every opcode, with its modifiers, of cuRAND 10.4.4.72 at "
        f"{', '.join(ARCHITECTURES)}; branches and calls are left out.\n\n"
        + harness.figures([*labelled_pairs(), register_widths(scratch)])
    )


if __name__ == "__main__":
    harness.main(section)
