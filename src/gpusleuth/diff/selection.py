"""Apply --arch and --kernel."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpusleuth.errors import InputError
from gpusleuth.kernels.architectures import sm_number
from gpusleuth.kernels.inventory import Inventory, Target
from gpusleuth.kernels.model import Function, Module
from gpusleuth.kernels.names import matches
from gpusleuth.kernels.symbols import Symbol


def split_architectures(values: Iterable[str]) -> list[str]:
    """`90`, `compute_90` and `SM_90` all mean `sm_90`, and a value may be a list."""
    names = [name for value in values for name in value.lower().replace(";", ",").split(",")]
    names = [name.strip().removeprefix("compute_") for name in names if name.strip()]
    return [f"sm_{name.replace('.', '')}" if name[0].isdigit() else name for name in names]


class TargetPair(NamedTuple):
    before: Target
    after: Target
    #: Whether the two may be called the same if their code is.
    is_equivalent: bool = True


def architectures_of_sides(values: Sequence[str]) -> tuple[list[str], list[str]]:
    """`sm_90=sm_90a` names one for each side."""
    if not any("=" in value for value in values):
        return split_architectures(values), split_architectures(values)
    before, after = (split_architectures([half]) for half in values[0].partition("=")[::2])
    if len(values) > 1 or len(before) != 1 or len(after) != 1:
        raise InputError(
            "--arch BEFORE=AFTER takes one architecture for each side, and no other --arch.",
            "Try --arch sm_90=sm_90a.",
        )
    return before, after


def pair_targets(sides: Sequence[Inventory], gpus: Sequence[Sequence[str]]) -> list[TargetPair]:
    """Each architecture goes with its own, unless each side has just one."""
    if gpus[0] != gpus[1]:
        old, new = (_target_named(side, own[0]) for side, own in zip(sides, gpus, strict=True))
        if old.isa != new.isa:
            raise InputError(f"{old.arch} {old.isa} cannot be compared with {new.arch} {new.isa}.")
        return [TargetPair(old, new)]
    targets = targets_of(sides, gpus[0])
    if [len(side.targets) for side in sides] == [1, 1]:
        (old,), (new,) = (side.targets for side in sides)
        if old.isa == new.isa:
            is_one_gpu = old == new or sm_number(old.arch) == sm_number(new.arch) > 0
            return [TargetPair(old, new, is_one_gpu)]
    return [TargetPair(target, target) for target in targets]


def _target_named(side: Inventory, gpu: str) -> Target:
    return min(targets_of([side], [gpu]), key=lambda t: (t.arch != gpu, t.isa == "ptx"))


def targets_of(sides: Sequence[Inventory], gpus: Sequence[str]) -> list[Target]:
    for name in gpus:
        if not any(name in side.served for side in sides):
            present = sorted({a for side in sides for a in side.architectures}, key=_oldest_first)
            raise InputError(
                f"There is no device code for {name}.", f"Choose --arch from: {', '.join(present)}."
            )
    targets = {target for side in sides for target in side.targets}
    return sorted(targets, key=lambda target: (_oldest_first(target.arch), target.isa == "ptx"))


def _oldest_first(arch: str) -> tuple[int, int, str]:
    return sm_number(arch), len(arch), arch


def is_chosen(name: str, patterns: Sequence[str], readable: Mapping[str, str]) -> bool:
    return not patterns or matches(patterns, name, readable[name])


def matching(
    functions: Iterable[Function], patterns: Sequence[str], readable: Mapping[str, str]
) -> list[Function]:
    return [function for function in functions if is_chosen(function.name, patterns, readable)]


class Reach:
    """The functions and data that some functions use, through any of one side's modules."""

    def __init__(self, roots: Sequence[Function], modules: Sequence[Module]) -> None:
        self._modules = modules
        self.functions = dict.fromkeys(roots)
        self.data: set[Symbol] = set()
        pending = list(roots)
        while pending:
            callers = [function for function in pending if _may_reach_further(function.module)]
            for function in callers:
                function.module.request(function)
            callees = [callee for function in callers for callee in self._callees(function)]
            pending = [callee for callee in dict.fromkeys(callees) if callee not in self.functions]
            self.functions |= dict.fromkeys(pending)

    def _callees(self, function: Function) -> Iterator[Function]:
        references = [r for listed in function.listing.references.values() for r in listed]
        used = [(r.symbol, function.module) for r in references if r.symbol]
        for symbol, module in used:
            if callee := module.function_named.get(symbol.name):
                yield callee
            elif symbol.kind == "external":
                used += self._definitions.get(symbol.name, ())
            elif symbol not in self.data:
                self.data.add(symbol)
                used += [(to.symbol, module) for to in symbol.pointers.values() if to.symbol]

    @functools.cached_property
    def _definitions(self) -> dict[str, list[tuple[Symbol, Module]]]:
        found = defaultdict(list)
        for module in self._modules:
            for symbol in module.symbols:
                if symbol.kind != "external":
                    found[symbol.name].append((symbol, module))
        return found


def _may_reach_further(module: Module) -> bool:
    return not module.is_linked or not all(function.is_kernel for function in module.functions)


def require_matches(patterns: Sequence[str], readable: Mapping[str, str]) -> None:
    for pattern in patterns:
        if not any(matches([pattern], name, text) for name, text in readable.items()):
            examples = "; ".join(text[:60] for text in list(readable.values())[:3])
            raise InputError(
                f"No kernel matches {pattern!r}.",
                f"--kernel takes a shell glob on a mangled or demangled name. Some are: {examples}",
            )
