"""Names of architectures, and which image of a fatbin a GPU runs."""

import re
from collections.abc import Iterable

from gpusleuth.kernels.containers.image import Kind
from gpusleuth.kernels.model import UNNAMED_ARCH

#: The processors that run the code of each of AMD's generic targets.
_GENERIC_TARGETS = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx94[012]|gfx950",
    "gfx10-1-generic": "gfx101[0-3]",
    "gfx10-3-generic": "gfx103[0-6]",
    "gfx11-generic": "gfx110[0-3]|gfx115[0-3]",
    "gfx12-generic": "gfx120[01]",
}


def sm_number(arch: str) -> int:
    found = re.match(r"sm_(\d{1,4})", arch)
    return int(found[1]) if found else 0


def is_meant(name: str, arch: str) -> bool:
    """`sm_90` takes in `sm_90a`, and `gfx90a` takes in `gfx90a:xnack+`."""
    if arch in UNNAMED_ARCH.values():
        return name.startswith("gfx" if arch == "amdgcn" else "sm_")
    general = arch.rstrip("af") if arch.startswith("sm_") else arch.partition(":")[0]
    return name in (arch, general)


def is_member(gpu: str, generic_target: str) -> bool:
    members = _GENERIC_TARGETS.get(generic_target)
    return bool(members and re.fullmatch(members, gpu.partition(":")[0]))


def run_by(gpu: str, images: Iterable[tuple[Kind, str]]) -> tuple[Kind, str] | None:
    """The driver takes the newest cubin of the GPU's generation, or else the newest PTX."""
    number = sm_number(gpu)

    def can_run(kind: Kind, arch: str) -> bool:
        built_for = sm_number(arch)
        if arch.endswith("a"):
            return built_for == number
        if kind == "cubin" or arch.endswith("f"):
            return built_for <= number and built_for // 10 == number // 10
        return built_for <= number

    usable = [image for image in images if image[0] in ("cubin", "ptx") and can_run(*image)]
    return max(usable, key=lambda i: (i[0] == "cubin", sm_number(i[1]), i[1]), default=None)
