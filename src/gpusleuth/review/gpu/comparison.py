"""Pair the functions of a file before and after the change, and align their statements."""

import difflib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gpusleuth.review.change.pull_request import ChangedFile
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.gpu.divergence import Divergence
from gpusleuth.review.gpu.expressions import Variable, calls_in, declared_by
from gpusleuth.review.gpu.outline import Function, Statement, functions_in
from gpusleuth.review.gpu.surroundings import Surroundings
from gpusleuth.review.gpu.values import Values

_ALIKE = 0.6


@dataclass(frozen=True)
class Bug:
    """The comment goes on the first of `places` that changed, or else on the nearest change."""

    places: tuple[Statement, ...]
    problem: str
    fix: str
    #: Likely enough for a note in the summary, and not for a comment.
    doubtful: bool = False
    #: Too weak to block a pull request, whatever the rule's tier.
    advisory: bool = False


class Version:
    """One side of a file."""

    def __init__(self, source: SourceFile, around: Surroundings) -> None:
        self._around = around
        self.source = source
        self.functions = functions_in(source)
        self.has = functools.cache(self._has)

    def _has(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(self.source.lexed.uncommented.decode("latin-1")))

    @functools.cached_property
    def named(self) -> dict[str, list[Function]]:
        named: dict[str, list[Function]] = {}
        for function in self.functions:
            named.setdefault(function.name, []).append(function)
        return named

    @functools.cached_property
    def outer(self) -> dict[str, Variable]:
        scopes = (function for function in self.functions if function.is_scope)
        own = {v.name: v for scope in scopes for each in scope.body for v in declared_by(each)}
        generic = set(re.findall(r"(?:typename|class) (\w+)", self.source.text.decode("latin-1")))
        return {name: v for name, v in self._around.aliases.items() if name not in generic} | own


class Side(Values):
    """One side of a function."""

    def __init__(self, function: Function, file: Version) -> None:
        super().__init__(function, file.outer)
        self.file = file
        self.statements = function.statements

    @functools.cached_property
    def divergence(self) -> Divergence:
        return Divergence(self)

    @functools.cached_property
    def thread_parameters(self) -> set[str]:
        function = self.function
        if function.is_kernel or not function.parameters or not function.is_device:
            return set()
        callers = (f for f in self.file.functions if f.head and function.name in f.source)
        calls = [
            [caller.original(argument, at) for argument in given]
            for caller in (Values(each, self.file.outer) for each in callers)
            for at in caller.function.statements
            for name, given in calls_in(at.text)
            if name == function.name and len(given) == len(function.parameters)
        ]
        return {
            variable.name
            for position, parameter in enumerate(function.parameters)
            if {given[position] for given in calls} == {"threadIdx.x"}
            for variable in declared_by(parameter)
        }

    def matching(self, pattern: re.Pattern[str]) -> list[Statement]:
        return [statement for statement in self.statements if pattern.search(statement.text)]


@dataclass
class Change:
    """A new function has an empty one as `old`."""

    old: Side
    new: Side
    around: Surroundings

    @functools.cached_property
    def _steps(self) -> list[tuple[str, list[Statement], list[Statement]]]:
        old, new = self.old.statements, self.new.statements
        before, after = ([each.spelling for each in side] for side in (old, new))
        steps = difflib.SequenceMatcher(None, before, after, len(after) > 2000).get_opcodes()
        return [(tag, old[a:b], new[c:d]) for tag, a, b, c, d in steps]

    @functools.cached_property
    def kept(self) -> dict[Statement, Statement]:
        """The old statement that each unchanged one was."""
        same = (zip(new, old, strict=True) for tag, old, new in self._steps if tag == "equal")
        return dict(pair for pairs in same for pair in pairs)

    @functools.cached_property
    def is_rewrite(self) -> bool:
        """Little of the old function is left, so what it had says little about the new one."""
        return len(self.kept) < 0.4 * len(self.new.statements)

    @functools.cached_property
    def rewritten(self) -> list[tuple[Statement, Statement]]:
        """Each changed statement, with those that may be its new form."""
        steps = ((old, new) for tag, old, new in self._steps if tag == "replace")
        return [
            pair
            for old, new in steps
            for pair in (
                itertools.product(old, new) if len(old) < 10 else zip(old, new, strict=False)
            )
        ]

    def replacement(self, gone: Statement) -> list[Statement]:
        """What now stands where an old statement stood."""
        return next((new for tag, old, new in self._steps if tag != "equal" and gone in old), [])

    def stood_alone(self, gone: Statement) -> bool:
        """Whether an old statement went by itself, and not along with the code that needed it."""
        removed = next(old for _, old, _ in self._steps if gone in old)
        others = [each for each in removed if each.kind == "plain" and each is not gone]
        return len(others) <= len(self.replacement(gone)) and not self.around.is_restructuring

    def place_of(self, gone: Statement) -> tuple[Statement, ...]:
        """The statements that are now nearest to where an old one was."""
        before: list[Statement] = []
        for position, (_, old, new) in enumerate(self._steps):
            if gone in old:
                after = [each for _, _, later in self._steps[position + 1 :] for each in later]
                return (*new, *after[:1], *before[-1:])
            before += new
        return ()

    def dropped(self, pattern: re.Pattern[str]) -> list[Statement]:
        """Old statements of a kind that neither this function nor the pull request makes up for."""
        before, after = self.old.matching(pattern), self.new.matching(pattern)
        if len(after) >= len(before) or self.around.gain(pattern) >= 0 or self.is_rewrite:
            return []
        kept = set(self.kept.values())
        return [statement for statement in before if statement not in kept]

    def may_stand_in(self, gone: Statement, name: str) -> bool:
        """Whether a new call, with a name like this, may do the old statement's job."""
        known = {called for called, _ in calls_in(self.old.function.text)}
        added = (each for each in self.new.statements if each not in self.kept)
        return any(
            re.search(name, called, re.IGNORECASE) and called not in known
            for statement in (*self.replacement(gone), *added)
            for called, _ in calls_in(statement.text)
        )

    def introduced(self, find: Callable[[Side], Iterable[Bug]]) -> Iterator[Bug]:
        """Bugs that the new code shows by itself, unless it had them before, here or elsewhere."""
        if not (bugs := list(find(self.new))):
            return
        earlier = list(find(self.old))
        old_problems = {bug.problem for bug in earlier}
        old_places = {bug.places[0] for bug in earlier}
        for bug in bugs if len(bugs) > len(earlier) else ():
            is_old = bug.problem in old_problems or self.kept.get(bug.places[0]) in old_places
            was_moved = not self.old.statements and all(map(self.around.removes, bug.places))
            if not is_old and not was_moved:
                yield bug


Check = Callable[[Change], Iterable[Bug]]


def changes_in(file: ChangedFile, source: SourceFile, around: Surroundings) -> Iterator[Change]:
    old, new = Version(SourceFile(file.path, file.old_text), around), Version(source, around)
    before, after = _differing(old, new), _differing(new, old)
    earlier: dict[Function, Function] = {}
    for was, function in _likest_first(before, after, old, new):
        if function not in earlier and was not in earlier.values():
            earlier[function] = was
    for function in after:
        yield Change(Side(earlier.get(function, Function("")), old), Side(function, new), around)
    # Where an `#if` chose between two values of a macro, the one that is left now serves for both.
    for was in (each for each in before if each not in earlier.values() and _is_value(each)):
        left = new.named.get(was.name, [])
        if len(left) == 1 and left[0] not in after and _is_value(left[0]):
            yield Change(Side(was, old), Side(left[0], new), around)


def _is_value(macro: Function) -> bool:
    return not macro.head and bool(re.fullmatch(r"\s*\w+\s*", macro.source))


def _differing(version: Version, other: Version) -> list[Function]:
    return [
        function
        for function in version.functions
        if all(
            (each.source or each.text) != (function.source or function.text)
            for each in other.named.get(function.name, ())
        )
    ]


def _likest_first(
    before: list[Function], after: list[Function], old: Version, new: Version
) -> list[tuple[Function, Function]]:
    """Overloads share a name, and a renamed function has lost its own."""
    likeness = {}
    said = {each: {statement.spelling for statement in each.statements} for each in before + after}
    for was, function in itertools.product(before, after):
        is_renamed = was.name not in new.named and function.name not in old.named
        if was.name == function.name or is_renamed:
            ratio = (
                2 * len(said[was] & said[function]) / (len(said[was]) + len(said[function]) or 1)
            )
            if ratio >= _ALIKE or not is_renamed:
                likeness[was, function] = ratio
    return sorted(likeness, key=lambda pair: -likeness[pair])
