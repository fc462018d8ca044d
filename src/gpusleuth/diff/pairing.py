"""Decide which function before is which function after: by name, by body, then by similarity."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.model import Function
from gpusleuth.kernels.names import bare_name

#: How alike the instructions of two functions must be when their names say nothing.
_LEAST_SIMILARITY = 0.7
#: Past this many candidate pairs, a renamed function that also changed is not searched for.
_MOST_CANDIDATES = 4_000_000
#: Functions of one shape that differ in their data are tried against this many partners.
_MOST_TRIALS = 50

_Key = Callable[[Function], Hashable]


class Pair(NamedTuple):
    before: Function | None
    after: Function | None
    #: Whether the code and the data are known to be the same from their bytes alone.
    same_bytes: bool = False
    #: Whether only their likeness joins them.
    is_guess: bool = False

    @property
    def latest(self) -> Function:
        function = self.after or self.before
        assert function is not None
        return function


def pair_functions(
    before: Sequence[Function], after: Sequence[Function], judge: Judge, readable: Mapping[str, str]
) -> list[Pair]:
    files = {f.module.origin for f in before} & {f.module.origin for f in after}

    def name_in_file(function: Function) -> Hashable:
        origin = function.module.origin
        return function.stable_name, origin if origin in files else None

    def family(function: Function) -> Hashable:
        return bare_name(readable[function.name])

    matcher = _Matcher(before, after, judge)
    matcher.take_same_bytes(name_in_file)
    for function in (*matcher.before, *matcher.after):
        function.module.request(function)
    # A library may hold a function twice: in its object, and linked with the others.
    matcher.take_only_namesakes(lambda f: (name_in_file(f), f.module.is_linked))
    matcher.take_namesakes(name_in_file)
    matcher.take_namesakes(lambda f: f.stable_name)
    # Instances of one template keep to their family first, so that none takes another's partner.
    for key in (family, lambda f: f.is_kernel):
        matcher.take_same_bytes(key)
        matcher.take_equivalent(key)
    matcher.take_similar(lambda f: re.sub(r"\(.*", "", readable[f.name]), least=0)
    matcher.take_similar(lambda f: f.is_kernel, least=_LEAST_SIMILARITY)
    # A tuning parameter is part of a template's name, and may change the code beyond recognition.
    matcher.take_only_namesakes(family, is_guess=True)
    left_over = [*(Pair(f, None) for f in matcher.before), *(Pair(None, f) for f in matcher.after)]
    position = {function: n for n, function in enumerate([*after, *before])}
    return sorted([*matcher.pairs, *left_over], key=lambda pair: position[pair.latest])


class _Matcher:
    def __init__(self, before: Iterable[Function], after: Iterable[Function], judge: Judge) -> None:
        #: The functions that still lack a partner.
        self.before = dict.fromkeys(before)
        self.after = dict.fromkeys(after)
        self.pairs: list[Pair] = []
        self._judge = judge

    def take_same_bytes(self, key: _Key) -> None:
        def code(function: Function) -> Hashable:
            return key(function), function.code, function.module.environment

        self._take_equal(lambda f: (code(f), f.resources, *f.properties.items()), same_bytes=True)
        self._take_equal(code, same_bytes=True)

    def _take_equal(self, key: _Key, *, same_bytes: bool) -> None:
        for olds, news in self._groups(key):
            for old, new in zip(olds, news, strict=False):
                self._take(Pair(old, new, same_bytes, is_guess=not same_bytes))

    def take_only_namesakes(self, name: _Key, *, is_guess: bool = False) -> None:
        for olds, news in self._groups(name):
            if len(olds) == len(news) == 1:
                self._take(Pair(olds[0], news[0], is_guess=is_guess))

    def take_namesakes(self, name: _Key) -> None:
        """Names repeat within a library, and then the code decides."""
        self.take_only_namesakes(name)
        self.take_equivalent(name)
        self.take_similar(name, least=0)
        self._take_equal(name, same_bytes=False)

    def take_equivalent(self, key: _Key) -> None:
        def shapes(function: Function) -> Hashable:
            return key(function), frozenset(self._judge.body(function).shape_counts.items())

        among = {key(f) for f in self.before} & {key(f) for f in self.after}
        for olds, news in self._groups(lambda f: shapes(f) if key(f) in among else f):
            for old in olds:
                # Those that agree in what is cheap to see are tried first.
                free = sorted(filter(self.after.__contains__, news), key=_unlikeness_to(old))
                trials = (
                    new for new in free[:_MOST_TRIALS] if self._judge.compare(old, new).equivalent
                )
                if partner := next(trials, None):
                    self._take(Pair(old, partner))

    def take_similar(self, key: _Key, *, least: float) -> None:
        for olds, news in self._groups(key):
            if len(olds) * len(news) <= _MOST_CANDIDATES:
                for _, left, right in sorted(self._similarities(olds, news, least)):
                    if olds[left] in self.before and news[right] in self.after:
                        self._take(Pair(olds[left], news[right], is_guess=True))

    def _similarities(
        self, olds: list[Function], news: list[Function], least: float
    ) -> Iterator[tuple[float, int, int]]:
        """The distance from each function to its few nearest."""
        from rapidfuzz import process
        from rapidfuzz.distance import Indel

        choices = [self._judge.body(function).shapes for function in news]
        for left, old in enumerate(olds):
            nearest = process.extract(
                self._judge.body(old).shapes,
                choices,
                scorer=Indel.normalized_distance,
                score_cutoff=1 - least,
                limit=8,
            )
            yield from ((distance, left, right) for _, distance, right in nearest)

    def _groups(self, key: _Key) -> list[tuple[list[Function], list[Function]]]:
        groups: dict[Hashable, tuple[list[Function], list[Function]]] = defaultdict(
            lambda: ([], [])
        )
        if self.before and self.after:
            for side, functions in enumerate((self.before, self.after)):
                for function in functions:
                    groups[key(function)][side].append(function)
        return [(olds, news) for olds, news in groups.values() if olds and news]

    def _take(self, pair: Pair) -> None:
        assert pair.before and pair.after
        del self.before[pair.before], self.after[pair.after]
        self.pairs.append(pair)


def _unlikeness_to(old: Function) -> Callable[[Function], tuple[bool, ...]]:
    def contents(function: Function) -> list[bytes]:
        used = function.listing.references.values()
        return [r.symbol.content for listed in used for r in listed if r.symbol]

    return lambda new: (
        (old.properties, old.resources) != (new.properties, new.resources),
        contents(old) != contents(new),
        old.code != new.code,
    )
