"""Which changes cannot be made without another, going by what the packages declare."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.requirements import Requirement

from gpusleuth.spaces.packages.ordering import conda_admits
from gpusleuth.spaces.packages.sides.side import Held
from gpusleuth.workspace.installing import uv
from gpusleuth.workspace.installing.conda import CondaPackage
from gpusleuth.workspace.installing.packages import name_in


@dataclass(frozen=True)
class Demand:
    """What one package asks of another."""

    name: str
    admits: Callable[[Held], bool]
    #: An optional one holds only if the other package is there.
    is_optional: bool = False

    def is_met_in(self, side: Mapping[str, Held]) -> bool:
        return self.admits(side[self.name]) if self.name in side else self.is_optional


Demands = Mapping[str, Sequence[Demand]]


def of_python(requirements: Sequence[Requirement], python_version: str) -> list[Demand]:
    def admits(wanted: Requirement, held: Held) -> bool:
        return "/" in held.value or wanted.specifier.contains(held.value, prereleases=True)

    return [
        Demand(
            name_in(each.name), partial(admits, each), not uv.applies(each.marker, python_version)
        )
        for each in requirements
    ]


def of_conda(package: CondaPackage) -> list[Demand]:
    def admits(constraint: str, held: Held) -> bool:
        return conda_admits(constraint, held.value, held.build)

    return [
        Demand(name, partial(admits, constraint), is_optional)
        for specs, is_optional in ((package.depends, False), (package.constrains, True))
        for name, _, constraint in (spec.partition(" ") for spec in specs)
    ]


def needs(
    good: Mapping[str, Held], bad: Mapping[str, Held], of_good: Demands, of_bad: Demands
) -> Iterator[tuple[str, str]]:
    """Pairs in which the change to the first needs the change to the second."""
    for name, demands in of_bad.items():
        for demand in demands:
            if demand.is_met_in(bad) and not demand.is_met_in(good):
                yield name, demand.name
    for name, demands in of_good.items():
        for demand in demands:
            if demand.is_met_in(good) and not demand.is_met_in(bad):
                yield demand.name, name


def reach(names: Sequence[str], edges: Sequence[tuple[str, str]]) -> dict[str, frozenset[str]]:
    """For each name: itself, and all that it needs, however indirectly."""
    direct: dict[str, list[str]] = {name: [] for name in names}
    for name, needed in edges:
        direct[name].append(needed)
    reached = {}
    for name in names:
        seen, waiting = {name}, [name]
        while waiting:
            new = set(direct[waiting.pop()]) - seen
            seen |= new
            waiting += new
        reached[name] = frozenset(seen)
    return reached
