"""What differs between two environments, and any mix of them. It is stored with the run."""

from collections.abc import Collection

from gpusleuth.records import Record
from gpusleuth.spaces.packages import variables
from gpusleuth.spaces.packages.sides.side import Held
from gpusleuth.spaces.packages.to_commits import Source
from gpusleuth.workspace.installing.packages import Packages, Sources

#: Before a variable's name, where it stands among the packages' names.
VARIABLE = "$"
#: Every package and variable of an environment. None for one that it must not have.
Mix = dict[str, Held | None]


class Change(Record, frozen=True, omit_defaults=True):
    before: Held | None = None
    after: Held | None = None
    #: How many of the other changed packages it asks for. Of those tied together, the front end
    #: asks for the most.
    rank: int = 0


class Difference(Record, frozen=True, omit_defaults=True):
    changes: dict[str, Change]
    same: dict[str, Held] = {}
    #: In each pair, the change to the first needs the change to the second.
    needs: tuple[tuple[str, str], ...] = ()
    #: None where only variables are compared.
    sources: Sources | None = None
    size: int = 0
    warnings: tuple[str, ...] = ()
    source: Source | None = None
    prereleases: bool = False
    #: How many of `needs` were learned from mixes that did not work.
    learned: int = 0

    def mix(self, changed: Collection[str]) -> Mix:
        taken = {n: c.after if n in changed else c.before for n, c in self.changes.items()}
        return {**self.same, **taken}

    def packages_in(self, mix: Mix) -> Packages | None:
        held = [each for _, each in sorted(mix.items()) if each]
        if self.sources is None:
            return None
        return Packages(
            self.sources,
            pins=tuple(each.pin for each in held if each.pin),
            copies=tuple(each.copy for each in held if each.copy),
            conda=tuple(each.conda for each in held if each.conda),
        )


def variables_in(mix: Mix) -> dict[str, str]:
    return {
        name[1:]: variables.as_set(name[1:], held.value if held else None)
        for name, held in mix.items()
        if name.startswith(VARIABLE)
    }
