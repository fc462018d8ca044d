"""Work out the difference between two environments, as the user gave them."""

import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace
from packaging.markers import Marker

from gpusleuth.errors import InputError
from gpusleuth.events import Listener, Progress
from gpusleuth.spaces.packages import installed, ties, variables
from gpusleuth.spaces.packages.difference import VARIABLE, Change, Difference
from gpusleuth.spaces.packages.request import Request, python_sources
from gpusleuth.spaces.packages.settling import Settling
from gpusleuth.spaces.packages.sides.reading import read_side
from gpusleuth.spaces.packages.sides.side import Held, Side
from gpusleuth.spaces.packages.subjects import TOGETHER
from gpusleuth.workspace.installing import uv
from gpusleuth.workspace.installing.packages import name_in


class Comparison:
    def __init__(
        self,
        given: tuple[str, str],
        request: Request,
        leave_out: Collection[str],
        listener: Listener,
    ) -> None:
        python_version = functools.cache(
            lambda: python_sources((), request.python, False).python_version
        )

        def applies(marker: Marker | None) -> bool:
            return marker is None or uv.applies(marker, python_version())

        good, bad = (read_side(each, applies) for each in given)
        _check_alike(good, bad)
        for side, name in itertools.product((good, bad), leave_out):
            side.variables.pop(name, None)
            side.packages = {n: h for n, h in side.packages.items() if name_in(n) != name_in(name)}
        warnings = [*_on_machines(good, bad), *_take_in_variables(good, bad)]
        self._settling = settling = Settling(good, bad, request, leave_out)
        if bad.has_packages:
            listener.progress(Progress("Looking up the packages"))
            warnings += settling.settle()
        self._before, self._after = before, after = _everything_in(good), _everything_in(bad)
        changes = {
            name: Change(before.get(name), after.get(name))
            for name in sorted({*before, *after})
            if installed.differ(before.get(name), after.get(name))
        }
        if not changes:
            raise InputError(
                f"{good.name} and {bad.name} are equal in all that can be swapped.",
                " ".join(warnings)
                or "Check the two paths, or add the output of `env` to each file.",
            )
        told = (
            pair
            for group in _told_together(request, changes)
            for pair in itertools.permutations(group, 2)
        )
        #: Enough for a plan. It lacks the ties that only the packages themselves declare.
        self.outline = Difference(
            changes,
            same={name: held for name, held in after.items() if name not in changes},
            needs=_among(changes, told),
            sources=settling.sources if bad.has_packages else None,
            size=settling.size,
            warnings=tuple(warnings),
            source=request.clone(),
            prereleases=request.prereleases,
        )

    def completed(self, listener: Listener) -> Difference:
        """Downloads the packages that differ."""
        if self.outline.sources is None:
            return self.outline
        listener.progress(Progress("Fetching the packages that differ"))
        of_good, of_bad = self._settling.demands()
        changes = dict(self.outline.changes)
        for name, demands in of_bad.items():
            rank = sum(demand.name in changes for demand in demands)
            changes[name] = replace(changes[name], rank=rank)
        declared = ties.needs(self._before, self._after, of_good, of_bad)
        needs = _among(changes, [*declared, *self.outline.needs])
        return replace(self.outline, changes=changes, needs=needs)


def _among(
    changes: Mapping[str, Change], pairs: Iterable[tuple[str, str]]
) -> tuple[tuple[str, str], ...]:
    return tuple(sorted({pair for pair in pairs if changes.keys() >= set(pair)}))


def _check_alike(good: Side, bad: Side) -> None:
    for one, other in ((good, bad), (bad, good)):
        _check_no_mistyped_pin(one, other)
        if one.has_packages and not other.has_packages:
            problem = f"{one.name} shows packages, and {other.name} shows none."
        elif one.is_conda and not other.is_conda:
            problem = f"{one.name} is a conda environment, and {other.name} is not."
        else:
            continue
        raise InputError(problem, "Describe both environments in the same way.")


def _check_no_mistyped_pin(one: Side, other: Side) -> None:
    """Read as a variable, `numpy=2.0` would make numpy seem to be removed."""
    for name in sorted(one.variables.keys() - other.variables.keys() - one.packages.keys()):
        if name in other.packages:
            raise InputError(
                f"In {one.name}, {name}= sets a variable, but {other.name} has such a package.",
                f"For the package, write {name}==VERSION.",
            )


def _told_together(request: Request, changes: Mapping[str, Change]) -> Iterator[list[str]]:
    yield from map(list, TOGETHER)
    by_name = {name_in(name.removeprefix(VARIABLE)): name for name in changes}
    for group in request.together:
        if unknown := [name for name in group if name_in(name) not in by_name]:
            raise InputError(f"--together names {unknown[0]}, which does not differ.", "Check it.")
        yield [by_name[name_in(name)] for name in group]


def _everything_in(side: Side) -> dict[str, Held]:
    return side.packages | {VARIABLE + name: Held(value) for name, value in side.variables.items()}


def _on_machines(good: Side, bad: Side) -> Iterator[str]:
    before, after = good.machine, bad.machine
    shared = [name for name in before if name in after and before[name] != after[name]]
    differing = [installed.change(name, before[name], after[name]) for name in shared]
    if good.python_version and bad.python_version and good.python_version != bad.python_version:
        differing.insert(0, installed.change("Python", good.python_version, bad.python_version))
    if differing:
        yield f"These differ too, and cannot be swapped: {installed.listed(differing)}."


def _take_in_variables(good: Side, bad: Side) -> Iterator[str]:
    """Leaves in each side only the variables that are to be set."""
    before, after = good.variables, bad.variables
    good.variables, bad.variables = {}, {}
    if bool(before) != bool(after):
        yield f"Only {(good if before else bad).name} shows variables, so none were compared."
        return
    secrets, of_session = [], []
    for name in sorted({*before, *after}):
        values = before.get(name), after.get(name)
        differs = values[0] != values[1]
        if variables.is_of_the_session(name):
            of_session += [name] * differs
        elif any(variables.is_secret(name, value) for value in values if value):
            secrets += [name] * differs
        # Which GPU a probe gets is decided here, unless it is a suspect.
        elif differs or (values[0] != os.environ.get(name) and "VISIBLE_DEVICES" not in name):
            for side, value in zip((good, bad), values, strict=True):
                side.variables |= {} if value is None else {name: value}
    if named := installed.listed(secrets):
        yield f"These variables differ, but may be secrets, so stay as they are: {named}."
    if of_session:
        yield (
            "These variables differ, but belong to a shell, a job or a cache, so are not swapped: "
            f"{installed.listed(of_session)}."
        )
