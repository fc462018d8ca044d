"""The mixes of two environments as a space."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpusleuth.errors import InputError
from gpusleuth.search.answers import Answer
from gpusleuth.search.points import Point
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.explanation import Explanation, Link
from gpusleuth.spaces.packages import installed, ties, to_versions
from gpusleuth.spaces.packages.difference import VARIABLE, Difference, Mix, variables_in
from gpusleuth.spaces.sets import SetSpace
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.installing import downloads
from gpusleuth.workspace.setup import Setup

KIND = "envs"
_BARE = " without what it needs"
#: Two packages that need each other, and do not say so, take two.
_MOST_TIES_LEARNED = 4


class EnvSpace(SetSpace):
    """An item is a variable, a package, or packages that need each other, named by their front end.

    A mix also takes what its items need. Those come earlier in the order, so each has been seen to
    pass without the item that needs it.
    """

    where_commands_run = installed.WHERE_COMMANDS_RUN

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._difference = msgspec.convert(settings.arguments, Difference)
        self._reach = ties.reach(list(self._difference.changes), self._difference.needs)
        self._not_searched: list[str] = []

    @cached_property
    def items(self) -> Sequence[str]:
        return sorted(self._groups, key=lambda name: (len(self._reach[name]), name))

    def describe(self, point: Point) -> str:
        whole = replace(point, id=point.id.removesuffix(_BARE))
        return super().describe(whole) + ("" if whole == point else f",{_BARE}")

    def setup(self, point: Point) -> Setup:
        chosen = self.chosen_at(replace(point, id=point.id.removesuffix(_BARE)))
        if point.id.endswith(_BARE):
            return self._setup_of(self._members(chosen))
        taken_out = set(self.chosen_at(Point(point.id))) - set(chosen)
        return self.setup_with([item for item in chosen if not self._reach[item] & taken_out])

    def setup_with(self, chosen: Sequence[str]) -> Setup:
        return self._setup_of(self._with_needs(chosen))

    def points_to_compare(self, answer: Answer) -> Sequence[Point]:
        return [Point(answer.new.id + _BARE)] if self._brought(self.items_of(answer)) else []

    def explain_items(self, found: Sequence[str], end: SearchEnd) -> Explanation:
        links = [
            self._link(name, item, end.conclusion.confidence)
            for item in dict.fromkeys([*found, *self._partners(end)])
            for name in self._groups[item]
        ]
        warnings = [*self._on_needs(end), *installed.on_programs(end, self.label)]
        warnings += self._not_searched
        return Explanation(
            tuple(links), warnings=tuple(warnings), next_steps=tuple(self._advice(found))
        )

    def next_searches(self, end: SearchEnd) -> Sequence[Settings]:
        searches = []
        for item, mix in self._mixes_to_search_in(end):
            try:
                if subject := to_versions.subject_for(self._difference, self._groups[item], mix):
                    searches.append(subject.in_settings(self.settings))
            except InputError as error:
                why = f"{error.message} {error.remedy}"
                self._not_searched.append(f"The releases of {item} were not searched. {why}")
        return searches

    def search_again(self, end: SearchEnd) -> Settings | None:
        """Mixes stopped working at one item and worked again at a later one, which it must need."""
        difference, passing = self._difference, self.chosen_at(end.answer.old[0])
        hidden = [item for item in self.chosen_at(end.answer.new) if item not in passing]
        if not end.answer.skipped or len(hidden) < 2 or difference.learned >= _MOST_TIES_LEARNED:
            return None
        needs = (*difference.needs, (hidden[0], hidden[-1]))
        warning = (
            f"Mixes with the bad side's {hidden[0]} gave no verdict until {hidden[-1]} moved too, "
            "so the search was repeated with that in mind."
        )
        warnings, learned = (*difference.warnings, warning), difference.learned + 1
        tied = replace(difference, needs=needs, warnings=warnings, learned=learned)
        return replace(self.settings, arguments=msgspec.to_builtins(tied))

    def next_steps(self, status: str) -> Iterator[str]:
        if status in ("good-fails", "bad-passes"):
            yield (
                "Both sides were made anew on this machine, so the cause may be in what cannot be "
                "swapped: the driver, the kernel, system libraries, Python, or your own code."
            )
        if status == "ambiguous":
            yield "If some of these must move together, name them with --together A,B."
        if status == "unbuildable":
            yield "Read that step's log. --leave-out NAME goes on without a package."

    def risks(self) -> Iterator[str]:
        if self._difference.sources:
            yield installed.RUNS_THEIR_CODE

    def warnings(self) -> Iterator[str]:
        yield from self._difference.warnings
        if self._difference.sources:
            folder = Path(self.settings.working_folder or ".")
            yield from installed.on_shadowing(self._difference.changes, folder)

    def bytes_per_slot(self) -> int:
        return self._difference.size

    def download_bytes(self) -> int:
        return downloads.limit_bytes() if self._difference.sources else 0

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        """Each item's members, its front end first."""
        changes = self._difference.changes

        def as_front_end(name: str) -> tuple[bool, int, int, str]:
            change = changes[name]
            return not (change.before and change.after), -change.rank, len(name), name

        groups: dict[frozenset[str], list[str]] = {}
        for name in sorted(changes, key=as_front_end):
            groups.setdefault(self._reach[name], []).append(name)
        return {members[0]: members for members in groups.values()}

    def _members(self, items: Collection[str]) -> set[str]:
        return {name for item in items for name in self._groups[item]}

    def _with_needs(self, items: Collection[str]) -> set[str]:
        return {name for item in items for name in self._reach[item]}

    def _brought(self, items: Collection[str]) -> list[str]:
        needed = self._with_needs(items)
        return [item for item in self.items if item in needed and item not in items]

    def _setup_of(self, changed: Collection[str]) -> Setup:
        mix = self._difference.mix(changed)
        packages = self._difference.packages_in(mix)
        return Setup(values={"flags": ()}, env=variables_in(mix), packages=packages)

    def _needs_more(self, end: SearchEnd) -> bool:
        return end.conclusion.compared.get(Point(end.answer.new.id + _BARE)) == "old"

    def _partners(self, end: SearchEnd) -> list[str]:
        """The one further item that the failure is known to need."""
        brought = self._brought(self.items_of(end.answer))
        return brought if len(brought) == 1 and self._needs_more(end) else []

    def _link(self, name: str, item: str, confidence: float | None) -> Link:
        change, others = self._difference.changes[name], self._groups[item][1:]
        before, after = (held.value if held else None for held in (change.before, change.after))
        if change.before and change.after and before == after:
            before, after = (f"{h.value} ({h.build})" for h in (change.before, change.after))
        note = ""
        if others and name == item:
            note = f"Moves together with {installed.listed(others)}; the fault may be in any."
        kind = "variable" if name.startswith(VARIABLE) else "package"
        return Link(kind, name.removeprefix(VARIABLE), before, after, confidence, note=note)

    def _on_needs(self, end: SearchEnd) -> Iterator[str]:
        found = self.items_of(end.answer)
        named = " and ".join(found)
        if (brought := self._brought(found)) and not self._partners(end):
            role = (
                "The failure needs some of them too"
                if self._needs_more(end)
                else "They pass without it"
            )
            yield f"These had to move along with {named}: {installed.listed(brought)}. {role}."
        gone = [i for i in self.items if i not in found and self._reach[i] & set(found)]
        if gone:
            yield (
                f"To take {named} back on the bad side, these had to go back too: "
                f"{installed.listed(gone)}."
            )

    def _mixes_to_search_in(self, end: SearchEnd) -> Iterator[tuple[str, Mix]]:
        """Each item found, with the smallest mix in which it fails."""
        for answer in (end.answer, *end.conclusion.other_culprits):
            items = self.items_of(answer)
            mix = self._difference.mix(self._with_needs(items))
            for item in (*items, *(self._partners(end) if answer is end.answer else ())):
                yield item, mix

    def _advice(self, found: Sequence[str]) -> Iterator[str]:
        for name in sorted(self._members(found)):
            before = self._difference.changes[name].before
            if name.startswith(VARIABLE):
                undo = f"set it to {before.value!r} again" if before else "unset it"
                yield f"Find out what changed {name[1:]}, or {undo}."
            elif before is None and name in found:
                yield f"Find out what installs {name}, or uninstall it."
