"""The dependencies that a culprit moves: those that can be searched, and what to say of others."""

import posixpath
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from gpusleuth.git import Repository
from gpusleuth.spaces.commits import subtrees
from gpusleuth.spaces.commits.culprit import CulpritCommit
from gpusleuth.spaces.commits.moved_pins import MovedPin, moved_pins
from gpusleuth.spaces.commits.placement import Bump
from gpusleuth.units import short_id

_MOST_PINS_LOOKED_UP = 100
_MOST_PINS_NAMED = 3


class Bumps:
    def __init__(self, culprit: CulpritCommit) -> None:
        self._culprit = culprit
        self._before, self._after = culprit.previous.inner_id, culprit.point.inner_id
        self._clones = [Repository(Path(folder)) for folder in culprit.settings.dependencies]

    @cached_property
    def searchable(self) -> list[Bump]:
        """Not one that only goes back to an older commit, since that brings in no commit."""
        return [b for b in self._known if not Repository(Path(b.clone)).is_ancestor(b.new, b.old)]

    def next_steps(self, command: Sequence[str]) -> Iterator[str]:
        """`command` bisects the top repository's culprit alone, with this run's options."""
        known = {(pin.path, pin.line) for bump in self._known for pin in bump.pins}
        # A line may name the release too, in a comment after its hash.
        by_line = {(pin.path, pin.line): pin for pin in reversed(self._pins) if pin.is_evident}
        unknown = [by_line[place] for place in sorted(by_line.keys() - known)]
        moves = [
            f"the pin in {posixpath.join(self._culprit.point.path, pin.path)}:{pin.line} from "
            f"{short_id(pin.old)} to {short_id(pin.new)}"
            for pin in unknown[:_MOST_PINS_NAMED]
        ]
        subtree = self._subtree
        if subtree and subtree.old and not any(bump.subtree for bump in self._known):
            moves.append(
                f"{subtree.folder} from {short_id(subtree.old)} to {short_id(subtree.new)}"
            )
        if moves:
            lacking = " No --dependency has both; `git fetch` may get them." * bool(self._clones)
            yield (
                f"{short_id(self._after)} moves {', and '.join(moves)}.{lacking} To search inside, "
                f"with a clone of the dependency as DIR: `{shlex.join(command)} --dependency DIR`."
            )
        for bump in self._known:
            if bump not in self.searchable:
                good, bad = short_id(bump.old), short_id(bump.new)
                yield (
                    f"{short_id(self._after)} moves {bump.name} back from {good} to {bad}, which "
                    f"may lack a fix: `git -C {shlex.quote(bump.clone)} log {bad}..{good}`."
                )

    @cached_property
    def _pins(self) -> list[MovedPin]:
        pins = sorted(moved_pins(self._culprit.change.files), key=lambda pin: not pin.is_evident)
        return pins[:_MOST_PINS_LOOKED_UP]

    @cached_property
    def _subtree(self) -> subtrees.Subtree | None:
        return subtrees.imported_by(self._culprit.repository, self._before, self._culprit.commit)

    @cached_property
    def _known(self) -> list[Bump]:
        own = self._culprit.repository
        if (subtree := self._subtree) and (old := subtree.old):
            folder, new = subtree.folder, subtree.new
            name = posixpath.join(self._culprit.point.path, folder)
            holders = [c for c in (own, *self._clones) if c.has_commit(old) and c.has_commit(new)]
            return [self._bump(name, clone, old, new, (), folder) for clone in holders[:1]]
        found = []
        for clone in self._clones:
            by_range: dict[tuple[str, str], list[MovedPin]] = {}
            for pin in self._pins if clone != own else ():
                new_commit = clone.find_commit(pin.new)
                old_commit = new_commit and clone.find_commit(pin.old)
                if old_commit and new_commit and clone.merge_base(old_commit, new_commit):
                    by_range.setdefault((old_commit, new_commit), []).append(pin)
            for (first, last), pins in by_range.items():
                name = clone.root.name.removesuffix(".git")
                found.append(self._bump(name, clone, first, last, tuple(pins), None))
        return [bump for bump in found if bump.old != bump.new]

    def _bump(
        self,
        name: str,
        clone: Repository,
        old: str,
        new: str,
        pins: tuple[MovedPin, ...],
        subtree: str | None,
    ) -> Bump:
        caller = str(self._culprit.repository.root)
        return Bump(
            caller, self._before, self._after, name, str(clone.root), old, new, pins, subtree
        )
