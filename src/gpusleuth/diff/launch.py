"""Work occupancy out for the launch that the user names, or that Triton recorded."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from gpusleuth.errors import InputError
from gpusleuth.kernels.model import Module
from gpusleuth.kernels.occupancy import LARGEST_BLOCK, Launch, at_launch

_WARP_SIZE = 32


class _TritonMetadata(msgspec.Struct):
    num_warps: int
    shared: int


def given_launch(block_size: int | None, dynamic_shared: int | None) -> Launch:
    if block_size is not None and not 1 <= block_size <= LARGEST_BLOCK:
        raise InputError(f"A block has 1 to {LARGEST_BLOCK:,} threads, not {block_size}.")
    if dynamic_shared is not None and dynamic_shared < 0:
        raise InputError(f"Dynamic shared memory cannot be {dynamic_shared} bytes.")
    return Launch(block_size, dynamic_shared)


def apply_launch(modules: Iterable[Module], side: Path, given: Launch) -> None:
    """`side` is the file or folder that the modules came from."""
    for module in modules:
        recorded = _recorded_beside(side / module.origin if side.is_dir() else side)
        for function in module.functions if recorded or given != Launch() else ():
            if recorded:
                threads = recorded.num_warps * (function.resources.wave_size or _WARP_SIZE)
                launch = Launch(threads, recorded.shared)
                function.resources = at_launch(module.arch, function.resources, launch)
            function.resources = at_launch(module.arch, function.resources, given)
            function.is_launch_known = bool(recorded or given.block_size)


def _recorded_beside(path: Path) -> _TritonMetadata | None:
    if path.suffix not in (".cubin", ".hsaco", ".amdgcn", ".sass"):
        return None
    try:
        return msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=_TritonMetadata)
    except (OSError, msgspec.DecodeError):
        # Another program's file, or none.
        return None
