"""A build as steps and the files between them, whichever tool runs it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
NO_IDS: Ids = np.empty(0, np.int32)


class Recipe(Protocol):
    """Worked out on demand, since most steps of a large build are never asked."""

    @property
    def command(self) -> str:
        """A shell line, to be run in the build folder."""

    @property
    def description(self) -> str:
        """What the build tool prints when it runs the command."""


@dataclass(frozen=True)
class PlainRecipe:
    command: str
    description: str = ""


@dataclass(eq=False, slots=True)
class Step:
    """One rule. Paths are absolute; a step without a recipe only groups its inputs."""

    outputs: Sequence[str]
    inputs: Sequence[str] = ()
    order_only: Sequence[str] = ()
    recipe: Recipe | None = None
    #: What its depfile listed, as indexes into `Graph.headers`.
    discovered: Ids = field(default_factory=lambda: NO_IDS)
    #: Steps of one shape have the same command, but for their own inputs and outputs.
    shape: Hashable = None
    #: The time in Ninja's log: 0 where the log lacks the step, None where the tool keeps none.
    logged: int | None = None
    #: The latest mtime that its logged run can have given its output; None where that is unknown.
    ended: int | None = None
    #: Whether the log's time stands in for that of an output which the command left alone.
    restat: bool = False
    #: It runs in every build that reaches it, so it cannot go stale.
    always: bool = False
    #: What to ask the build tool for, to have the step run.
    goal: str = ""
    #: `FILE:LINE` of a rule in a hand-written build file.
    location: str | None = None
    #: Why its command may not be the one that ran, where the build tool does not remember that.
    varies: str = ""
    #: Whether one such reason is a `$(shell)` call.
    asks_shell: bool = False

    @property
    def output(self) -> str:
        return self.outputs[0]


class HeaderTable:
    """Numbers the files that depfiles name, so that millions of mentions fit in arrays."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}

    def add(self, paths: Iterable[str]) -> Ids:
        ids = self.ids
        return np.array([ids.setdefault(path, len(ids)) for path in paths], np.int32)


@dataclass(eq=False)
class Graph:
    root: str
    steps: list[Step]
    header_ids: dict[str, int]
    #: The files from which the build files are made, and whose change makes them again.
    configure_inputs: Sequence[str] = ()
    #: The step that writes the build files. It is none of `steps`.
    configure: Step | None = None
    #: Build files that the tool reads, but whose changes rebuild nothing.
    unwatched_rules: Sequence[str] = ()
    #: Files that some step once made, with the latest mtime that it can have given them.
    former_outputs: dict[str, int] = field(default_factory=dict)

    @cached_property
    def headers(self) -> list[str]:
        return list(self.header_ids)

    @cached_property
    def producer(self) -> dict[str, Step]:
        return {output: step for step in reversed(self.steps) for output in step.outputs}

    @cached_property
    def commands(self) -> list[Step]:
        return [step for step in self.steps if step.recipe]

    @cached_property
    def always_run(self) -> list[Step]:
        return [step for step in self.commands if step.always]

    @cached_property
    def _aliases(self) -> set[str]:
        return {output for step in self.steps if not step.recipe for output in step.outputs}

    def discovered(self, step: Step) -> list[str]:
        return [self.headers[index] for index in step.discovered.tolist()]

    def is_read(self, path: str) -> bool:
        return path in self.header_ids or path in self.consumers

    def is_alias(self, path: str) -> bool:
        return path in self._aliases

    def declared(self, step: Step) -> Sequence[str]:
        """The step's inputs, with those that its aliases stand for."""
        if self._aliases.isdisjoint(step.inputs):
            return step.inputs
        return list(self._walk(step.inputs, lambda other: () if other.recipe else other.inputs))

    def order_only_files(self, step: Step) -> list[str]:
        def members(alias: Step) -> Sequence[str]:
            return () if alias.recipe else [*alias.inputs, *alias.order_only]

        paths = self._walk(step.order_only, members)
        return [path for path in paths if not self.is_alias(path) and path != self.root]

    def upstream(self, step: Step, *, ordering: bool) -> set[str]:
        """Every file that the step waits for, at any distance."""

        def before(other: Step) -> Sequence[str]:
            return [*other.inputs, *(other.order_only if ordering else ())]

        return set(self._walk(before(step), lambda other: [*other.outputs, *before(other)]))

    def _walk(self, start: Iterable[str], follow: Callable[[Step], Iterable[str]]) -> Iterator[str]:
        seen: set[str] = set()
        followed: set[Step] = set()
        waiting = list(start)
        for path in waiting:
            if path in seen:
                continue
            seen.add(path)
            yield path
            if (step := self.producer.get(path)) and step not in followed:
                followed.add(step)
                waiting += follow(step)

    @cached_property
    def consumers(self) -> dict[str, list[Step]]:
        """The steps that declare each file as an input."""
        found: dict[str, list[Step]] = {}
        for step in self.steps:
            for path in step.inputs:
                found.setdefault(path, []).append(step)
        return found

    @cached_property
    def _mentions(self) -> tuple[Ids, NDArray[np.int64]]:
        """All depfile entries end to end, and where those of each step start."""
        lists = [step.discovered for step in self.steps]
        return np.concatenate([NO_IDS, *lists]), np.cumsum([0, *map(len, lists)])

    def mentions_of(self, headers: Iterable[str]) -> tuple[NDArray[np.intp], Ids]:
        """Each time that a depfile names one of `headers`: the step's index, and the header's."""
        wanted = np.zeros(len(self.header_ids), bool)
        wanted[[self.header_ids[path] for path in headers if path in self.header_ids]] = True
        flat, starts = self._mentions
        places = np.flatnonzero(wanted[flat] if wanted.any() else NO_IDS)
        return np.searchsorted(starts, places, side="right") - 1, flat[places]

    def readers_of(self, headers: Iterable[str]) -> list[Step]:
        return [self.steps[index] for index in np.unique(self.mentions_of(headers)[0]).tolist()]

    def highest_discovered(self, value_of_header: Sequence[int]) -> dict[Step, int]:
        """For each step with a depfile, the highest value among the files that it names."""
        flat, starts = self._mentions
        if not len(flat):
            return {}
        filled = np.flatnonzero(np.diff(starts))
        values = np.array(value_of_header, np.int64)
        highest = np.maximum.reduceat(values[flat], starts[filled]).tolist()
        return dict(zip([self.steps[index] for index in filled.tolist()], highest, strict=True))

    def downstream(self, paths: Iterable[str]) -> set[Step]:
        """The steps that the build tool may rerun once `paths` change."""
        found: set[Step] = set()
        frontier = set(paths)
        while frontier:
            users = {step for path in frontier for step in self.consumers.get(path, ())}
            fresh = users.union(self.readers_of(frontier)) - found
            found |= fresh
            frontier = {output for step in fresh for output in step.outputs}
        return found
