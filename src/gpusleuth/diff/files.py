"""Compare the device code in two files or two folders."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from gpusleuth.diff import dumps as dump_files
from gpusleuth.diff import selection
from gpusleuth.diff.function_diff import FunctionDiff
from gpusleuth.diff.regions import Ranking, ordered
from gpusleuth.diff.result import DiffResult, Kernel, KernelResources, ResourceChange, Unread
from gpusleuth.diff.target import compare_modules
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener, Progress
from gpusleuth.kernels.architectures import is_meant
from gpusleuth.kernels.inventory import Inventory, Target
from gpusleuth.kernels.malformed import reading
from gpusleuth.kernels.model import UNNAMED_ARCH, Module, digest
from gpusleuth.kernels.names import demangle
from gpusleuth.kernels.resources import Category, Noise
from gpusleuth.kernels.sass.nvdisasm import Decoder
from gpusleuth.safekeeping import Keeper

_SIDES = ("before", "after")
# Any other difference changes these as well, so they are named only when they stand alone.
_SIDE_EFFECTS: set[Noise] = {"formatting", "packaging"}


def diff_files(
    before: str | Path,
    after: str | Path,
    *,
    arch: Sequence[str] = (),
    kernel: Sequence[str] = (),
    ptx: bool = False,
    top: int = 5,
    dumps: str | Path | None = None,
    listener: Listener = SILENT,
) -> DiffResult:
    """Say whether the GPU code differs by more than noise, where, and at what cost.

    `arch` and `kernel` (shell globs on mangled or demangled names) narrow the comparison. `ptx`
    compares PTX in place of NVIDIA machine code. `dumps` is the folder for the listings.
    Raises `InputError` for a damaged file, for one without device code, and for a filter that
    matches nothing; `MissingProgram` when the disassembler is absent or does not know the target.
    """
    gpus = selection.split_architectures(arch)
    sides = [_open(path, ptx, gpus) for path in (before, after)]
    _name_unnamed_targets(*sides)
    if not kernel:
        sides[0].drop_equal_ptx(sides[1])
    targets = selection.targets_of(sides, gpus)
    _require_comparable(sides, targets)
    keeper = Keeper(dump_files.create_folder(dumps))
    run = _Run(sides, kernel, top, keeper)
    for done, target in enumerate(targets):
        if len(targets) > 1:
            listener.progress(Progress(f"Comparing {target.arch}", done, len(targets)))
        if done:
            # The last architecture's modules and functions refer to each other.
            gc.collect()
        with reading(f"{before} or {after}"):
            run.compare(target)
    result = run.finish(list(_stand_ins(targets, gpus)))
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
    found = [
        (function.name, target.arch, function.resources)
        for target in targets
        for module in inventory.load(target, Decoder(target.arch))
        for function in module.functions
    ]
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


def _require_comparable(sides: Sequence[Inventory], targets: Sequence[Target]) -> None:
    old, new = ({target.isa for target in side.targets} for side in sides)
    if old and new and not old & new:
        raise InputError(
            f"{sides[0].path} holds {', '.join(sorted(old))} code and {sides[1].path} holds "
            f"{', '.join(sorted(new))} code, which cannot be compared.",
            "Give two builds of one kind; --ptx compares the PTX that a binary embeds.",
        )
    for side in sides:
        for target in targets:
            side.require_disassembler(target)


def _stand_ins(targets: Sequence[Target], gpus: Sequence[str]) -> Iterator[str]:
    others = [t for t in targets if gpus and not any(is_meant(gpu, t.arch) for gpu in gpus)]
    if others:
        listed = ", ".join(f"{target.arch} {target.isa}" for target in others)
        yield f"Where {', '.join(gpus)} has no code of its own, it runs {listed}: compared too."


def with_unread(result: DiffResult, unread: Sequence[Unread]) -> DiffResult:
    """A change that was found stands, whatever was not read."""
    if unread and result.status != "changed":
        result = replace(result, status="incomplete")
    return replace(result, unread=[*result.unread, *unread])


def _unread(sides: Sequence[Inventory]) -> list[Unread]:
    old, new = (Counter(part.content for part in side.skipped) for side in sides)
    differing = [p for side in sides for p in side.skipped if old[p.content] != new[p.content]]
    return list(dict.fromkeys(Unread(part.path, part.what) for part in differing))


def _spare_ptx_differs(sides: Sequence[Inventory]) -> bool:
    old, new = ({digest(image.unpack()) for image in side.spare_ptx} for side in sides)
    return bool(old and new and old != new)


class _Run:
    """Takes one architecture at a time, so that only its code is in memory."""

    def __init__(
        self, sides: Sequence[Inventory], patterns: Sequence[str], top: int, dumps: Keeper
    ) -> None:
        self._sides = sides
        self._patterns = patterns
        self._dumps = dumps
        self._readable: dict[str, str] = {}
        self._ranking = Ranking(top, self._readable)
        self._kernels: list[Kernel] = []
        self._categories: set[Category] = set()
        self._noise: set[Noise] = set()
        self._lacking: set[str] = set()
        self._warnings: list[str] = []

    def compare(self, target: Target) -> None:
        decoder = Decoder(target.arch)
        before, after = (side.load(target, decoder) for side in self._sides)
        self._take_note(target, before, after)
        comparison = compare_modules(before, after, self._patterns, self._readable)
        differences = [
            difference
            for function_diff in comparison.function_diffs
            for difference in function_diff.differences
        ]
        differences += comparison.general_differences
        self._ranking.add(target.arch, differences)
        self._categories.update(
            category for difference in differences for category in difference.categories
        )
        self._noise |= comparison.noise.union(
            *(function_diff.noise for function_diff in comparison.function_diffs)
        )
        self._kernels += [
            self._kernel(target, function_diff) for function_diff in comparison.function_diffs
        ]
        for number, side in enumerate(_SIDES):
            decoded = [f for pair in comparison.decoded if (f := (pair.before, pair.after)[number])]
            dump_files.write_listings(self._dumps, side, target, decoded)

    def _take_note(self, target: Target, before: list[Module], after: list[Module]) -> None:
        names = {function.name for module in (*before, *after) for function in module.functions}
        self._readable |= demangle(sorted(names - self._readable.keys()))
        self._lacking.update(*(module.lacks for module in (*before, *after)))
        for side, modules in zip(_SIDES, (before, after), strict=True):
            if not modules:
                self._warnings.append(
                    f"The side {side} has no {target.isa} code for {target.arch}."
                )

    def _kernel(self, target: Target, function_diff: FunctionDiff) -> Kernel:
        before, after, latest = (
            function_diff.pair.before,
            function_diff.pair.after,
            function_diff.pair.latest,
        )
        return Kernel(
            latest.name,
            self._readable[latest.name],
            target.arch,
            function_diff.status,
            ordered(function_diff.categories),
            ResourceChange(*(side.resources if side else None for side in (before, after))),
            _ordered_noise(function_diff.noise),
            before.name if before and before.name != latest.name else None,
            latest.module.origin,
        )

    def finish(self, warnings: list[str]) -> DiffResult:
        selection.require_matches(self._patterns, self._readable)
        if not (self._kernels or self._categories or _unread(self._sides)):
            raise InputError(
                f"{self._sides[0].path} and {self._sides[1].path} hold no device code at all.",
                "Check that the kernels are compiled in, and that templates are instantiated.",
            )
        if self._lacking:
            hidden = ", ".join(sorted(self._lacking))
            warnings.append(f"The listing does not show: {hidden}. Compare the binaries for those.")
        dump_files.write_index(self._dumps, self._kernels)
        noise = self._noise - _SIDE_EFFECTS or self._noise
        if self._categories:
            noise = {kind for k in self._kernels if k.status == "noise" for kind in k.noise}
        elif _spare_ptx_differs(self._sides):
            warnings.append(
                "The PTX beside the machine code differs. Newer GPUs run it, and --ptx compares it."
            )
        result = DiffResult(
            "changed" if self._categories else "noise" if noise else "identical",
            str(self._sides[0].path),
            str(self._sides[1].path),
            ordered(self._categories),
            _ordered_noise(noise),
            self._kernels,
            self._ranking.regions(),
            self._ranking.count,
            str(self._dumps.base),
            [*self._warnings, *warnings],
        )
        return with_unread(result, _unread(self._sides))


def _ordered_noise(kinds: set[Noise]) -> list[Noise]:
    return sorted(kinds, key=get_args(Noise).index)
