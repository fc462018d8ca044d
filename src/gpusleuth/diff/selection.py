"""Apply --arch and --kernel."""

from collections.abc import Iterable, Mapping, Sequence

from gpusleuth.errors import InputError
from gpusleuth.kernels.inventory import Target
from gpusleuth.kernels.model import UNNAMED_ARCH, Function
from gpusleuth.kernels.names import matches
from gpusleuth.kernels.occupancy import sm_number


def split_architectures(values: Iterable[str]) -> list[str]:
    """`90`, `compute_90` and `SM_90` all mean `sm_90`, and a value may be a list."""
    names = [name for value in values for name in value.lower().replace(";", ",").split(",")]
    names = [name.strip().removeprefix("compute_") for name in names if name.strip()]
    return [f"sm_{name.replace('.', '')}" if name[0].isdigit() else name for name in names]


def choose_targets(available: Iterable[Target], wanted: Sequence[str]) -> list[Target]:
    targets = sorted(set(available), key=lambda t: (sm_number(t.arch), len(t.arch), t))
    names = split_architectures(wanted)
    for name in names:
        if not any(_is_meant(name, target) for target in targets):
            present = ", ".join(dict.fromkeys(target.arch for target in targets))
            raise InputError(
                f"There is no device code for {name}.", f"Choose --arch from: {present}."
            )
    return [t for t in targets if not names or any(_is_meant(name, t) for name in names)]


def _is_meant(name: str, target: Target) -> bool:
    """`sm_90` takes in `sm_90a`, and `gfx90a` takes in `gfx90a:xnack+`."""
    if target.arch == UNNAMED_ARCH.get(target.isa):
        return name.startswith("gfx" if target.isa == "amdgcn" else "sm_")
    general = target.arch.rstrip("af") if target.isa != "amdgcn" else target.arch.partition(":")[0]
    return name in (target.arch, general)


def is_chosen(name: str, patterns: Sequence[str], readable: Mapping[str, str]) -> bool:
    return not patterns or matches(patterns, name, readable[name])


def matching(
    functions: Iterable[Function], patterns: Sequence[str], readable: Mapping[str, str]
) -> list[Function]:
    return [function for function in functions if is_chosen(function.name, patterns, readable)]


def with_callees(functions: Sequence[Function]) -> list[Function]:
    """A kernel has changed when a function that it calls has."""
    modules = {function.module for function in functions}
    with_calls = {m for m in modules if not all(function.is_kernel for function in m.functions)}
    found = dict.fromkeys(functions)
    pending = [function for function in functions if function.module in with_calls]
    for function in (f for module in with_calls for f in module.functions):
        if function in found or not function.is_kernel:
            function.module.request(function)
    for function in pending:
        used = [r for listed in function.listing.references.values() for r in listed]
        used += [pointer for r in used if r.symbol for pointer in r.symbol.pointers.values()]
        for reference in used:
            callee = function.module.function_named.get(
                reference.symbol.name if reference.symbol else ""
            )
            if callee and callee not in found:
                found[callee] = None
                pending.append(callee)
    return list(found)


def require_matches(patterns: Sequence[str], readable: Mapping[str, str]) -> None:
    for pattern in patterns:
        if not any(matches([pattern], name, text) for name, text in readable.items()):
            examples = "; ".join(text[:60] for text in list(readable.values())[:3])
            raise InputError(
                f"No kernel matches {pattern!r}.",
                f"--kernel takes a shell glob on a mangled or demangled name. Some are: {examples}",
            )
