"""Planted slowdowns that diff names, and harmless edits that it calls worse."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
from diff import planted
from harness import Figure

ARCHITECTURES = ("sm_80", "sm_90", "sm_120", "gfx90a", "gfx942")


def figures_for(arch):
    slowed = planted.compared("slowdowns", arch, top=0)
    missed, total = planted.missed(slowed), len(slowed.kernels)
    told = f"{total - len(missed)} of {total}" + (f" (not {', '.join(missed)})" if missed else "")
    yield Figure(f"{arch}: slowdowns named", told, target="90%", met=len(missed) <= total / 10)
    edited = planted.compared("harmless", arch, top=0)
    worse = planted.called_worse(edited)
    changed = sum(kernel.status == "changed" for kernel in edited.kernels)
    told = f"{len(worse)} of {changed} {', '.join(worse)}".strip()
    yield Figure(f"{arch}: harmless edits called worse", told, target="none", met=not worse)


def section(scratch: Path) -> str:
    return (
        "## diff: diagnoses\n\n"
        "The kernels are the model-written ones in `tests/diff/planted`, built with nvcc and with "
        "clang 19. A slowdown is named when its own kind is diagnosed as worse. Harmless edits "
        "count only if they change the code. The rules were developed on these kernels at sm_90 "
        "and gfx942, so expect less on other code. None was timed on a GPU.\n\n"
        + harness.figures([row for arch in ARCHITECTURES for row in figures_for(arch)])
    )


if __name__ == "__main__":
    harness.main(section)
