"""Compare the device code in two files or two folders."""

import gc
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.diff import dumps as dump_files
from gpusleuth.diff import gate, selection
from gpusleuth.diff.launch import apply_launch, given_launch
from gpusleuth.diff.result import DiffResult, KernelResources
from gpusleuth.diff.run import Request, Run
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener, Progress
from gpusleuth.kernels.architectures import is_meant
from gpusleuth.kernels.inventory import Inventory, Target
from gpusleuth.kernels.malformed import reading
from gpusleuth.kernels.model import UNNAMED_ARCH
from gpusleuth.kernels.names import demangle
from gpusleuth.kernels.occupancy import Launch
from gpusleuth.kernels.sass.nvdisasm import Decoder
from gpusleuth.safekeeping import Keeper


def diff_files(
    before: str | Path,
    after: str | Path,
    *,
    arch: Sequence[str] = (),
    kernel: Sequence[str] = (),
    ptx: bool = False,
    top: int = 5,
    dumps: str | Path | None = None,
    fail_on: Sequence[str] = (),
    block_size: int | None = None,
    dynamic_shared: int | None = None,
    listener: Listener = SILENT,
) -> DiffResult:
    """Say whether the GPU code differs by more than noise, where, and why that may cost speed.

    `arch` and `kernel` (shell globs on mangled or demangled names) narrow the comparison. `ptx`
    compares PTX in place of NVIDIA machine code. `dumps` is the folder for the listings.
    An `arch` of "sm_90=sm_90a" compares one architecture before with another after. Occupancy is
    for `block_size` threads and `dynamic_shared` bytes. `fail_on` holds "worse" or kinds of
    diagnosis, and sets the result's `gate`.
    Raises `InputError` for a damaged file, for one without device code, and for a filter that
    matches nothing; `MissingProgram` when the disassembler is absent or does not know the target.
    """
    gate.check_request(fail_on)
    request = Request(kernel, top, given_launch(block_size, dynamic_shared))
    gpus = selection.architectures_of_sides(arch)
    sides = [_open(path, ptx, own) for path, own in zip((before, after), gpus, strict=True)]
    _name_unnamed_targets(*sides)
    if not kernel:
        sides[0].drop_equal_ptx(sides[1])
    targets = selection.pair_targets(sides, gpus)
    _require_comparable(sides, targets)
    keeper = Keeper(dump_files.create_folder(dumps))
    run = Run(sides, request, keeper, listener)
    for done, pair in enumerate(targets):
        if len(targets) > 1:
            listener.progress(Progress(f"Comparing {pair.after.arch}", done, len(targets)))
        if done:
            # The last architecture's modules and functions refer to each other.
            gc.collect()
        with reading(f"{before} or {after}"):
            run.compare(pair)
    stand_ins = _stand_ins([pair.after for pair in targets], gpus[1])
    result = gate.with_gate(run.finish(list(stand_ins)), fail_on)
    notices = keeper.notices("The dumps replaced")
    for notice in notices:
        listener.warn(notice)
    return replace(result, warnings=[*result.warnings, *notices])


def kernel_resources(
    path: str | Path, *, kernel: Sequence[str] = (), arch: Sequence[str] = ()
) -> list[KernelResources]:
    """The registers, spills, memory and occupancy of each function in a file or folder.

    It needs no disassembler, and raises `InputError` as `diff_files` does.
    """
    gpus = selection.split_architectures(arch)
    inventory = _open(path, False, gpus)
    targets = selection.targets_of([inventory], gpus)
    # PTX states no registers, so it would only repeat the names.
    targets = [target for target in targets if target.isa != "ptx"] or targets
    found = []
    for target in targets:
        modules = inventory.load(target, Decoder(target.arch))
        apply_launch(modules, inventory.path, Launch())
        found += [(f.name, target.arch, f.resources) for m in modules for f in m.functions]
    readable = demangle(name for name, _, _ in found)
    selection.require_matches(kernel, readable)
    return [
        KernelResources(name, readable[name], target, resources)
        for name, target, resources in found
        if selection.is_chosen(name, kernel, readable)
    ]


def _open(path: str | Path, ptx: bool, gpus: Sequence[str]) -> Inventory:
    inventory = Inventory(Path(path), ptx=ptx, gpus=gpus)
    inventory.require_code()
    return inventory


def _name_unnamed_targets(before: Inventory, after: Inventory) -> None:
    """A listing that names no architecture is taken to be for the other side's only one."""
    for side, other in ((before, after), (after, before)):
        for target in side.targets:
            candidates = [t for t in other.targets if t.isa == target.isa and t != target]
            if target.arch == UNNAMED_ARCH.get(target.isa) and len(candidates) == 1:
                side.rename_target(target, candidates[0])


def _require_comparable(
    sides: Sequence[Inventory], targets: Sequence[selection.TargetPair]
) -> None:
    old, new = ({target.isa for target in side.targets} for side in sides)
    if old and new and not old & new:
        raise InputError(
            f"{sides[0].path} holds {', '.join(sorted(old))} code and {sides[1].path} holds "
            f"{', '.join(sorted(new))} code, which cannot be compared.",
            "Give two builds of one kind; --ptx compares the PTX that a binary embeds.",
        )
    for pair in targets:
        sides[0].require_disassembler(pair.before)
        sides[1].require_disassembler(pair.after)


def _stand_ins(targets: Sequence[Target], gpus: Sequence[str]) -> Iterator[str]:
    others = [t for t in targets if gpus and not any(is_meant(gpu, t.arch) for gpu in gpus)]
    if others:
        listed = ", ".join(f"{target.arch} {target.isa}" for target in others)
        yield f"Where {', '.join(gpus)} has no code of its own, it runs {listed}: compared too."
