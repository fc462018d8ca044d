"""Decide which loop before is which loop after, and how their unrolling compares."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from gpusleuth.diff.diagnosing.stretches import Stretch, common_ratio, ratios

#: How alike two loops must be where either side has others to choose from.
_LEAST_LIKENESS = 0.3
_FEW_LOOPS = 8


@dataclass(eq=False)
class Match:
    """Two stretches that stand for the same source."""

    old: Stretch
    new: Stretch
    inner: list["Match"] = field(default_factory=list)
    #: The loops directly inside that have no partner.
    only_old: Sequence[Stretch] = ()
    only_new: Sequence[Stretch] = ()

    def reversed(self) -> "Match":
        inner = [match.reversed() for match in self.inner]
        return Match(self.new, self.old, inner, self.only_new, self.only_old)

    def walk(self) -> Iterator["Match"]:
        yield self
        for match in self.inner:
            yield from match.walk()

    @functools.cached_property
    def copies(self) -> tuple[int, int] | None:
        """The iterations of the source in a pass of each loop, if both are known."""
        old, new = self.old.copies, self.new.copies
        by_work = ratios(self.new.work, self.old.work)
        # A counter that goes in bytes shows the ratio, though not the unrolling itself.
        ratio = self._step_ratio if self._step_ratio != 1 else None
        if self.old.remainders or self.new.remainders:
            ratio = ratio or common_ratio(self.new.work, self.old.work)
        if not (old and new) and ratio and ratio in by_work:
            if new and (new / ratio).denominator == 1:
                old = int(new / ratio)
            elif old and (old * ratio).denominator == 1:
                new = int(old * ratio)
            elif not old and not new and ratio != 1 and 1 in (ratio.numerator, ratio.denominator):
                old, new = ratio.denominator, ratio.numerator
        if not (old and new):
            return None
        # More copies make a longer loop, unless they are another loop's.
        if old != new and (old < new) != (len(self.old.indices) < len(self.new.indices)):
            return (old, new) if Fraction(new, old) in by_work else None
        return old, new

    @property
    def _step_ratio(self) -> Fraction | None:
        old, new = self.old.step, self.new.step
        is_known = old and new and old.is_number == new.is_number
        return Fraction(new.size, old.size) if old and new and is_known else None

    @functools.cached_property
    def scale(self) -> Fraction:
        """How much more of the source a pass holds after than before."""
        if not self.old.depth:
            # A loop that is fully unrolled may have another trip count.
            old, new = self.old, self.new
            if not old.work["global load"] or not new.work["global load"]:
                return Fraction(1)
            ratio = Fraction(new.work["global load"], old.work["global load"])
            is_echoed = (ratio - 1) * (new.arithmetic - old.arithmetic) > 0
            is_uniform = ratio * old.work["global store"] == new.work["global store"] > 0
            return ratio if is_echoed or is_uniform else Fraction(1)
        if self.copies:
            return Fraction(self.copies[1], self.copies[0])
        by_work = ratios(self.new.work, self.old.work)
        return min(by_work, key=lambda r: (-by_work.count(r), max(r, 1 / r)), default=Fraction(1))

    @property
    def may_be_mispaired(self) -> bool:
        """Among many loops, one without a partner suggests that others have the wrong one."""
        is_crowded = max(len(self.old.parts), len(self.new.parts)) > _FEW_LOOPS
        return is_crowded and any(match.only_old or match.only_new for match in self.walk())

    @property
    def is_comparable(self) -> bool:
        """Unrolling an inner loop puts copies of its body into the code around it."""
        if self.only_old or self.only_new:
            return False
        return all(
            match.scale == 1 and len(match.old.remainders) == len(match.new.remainders)
            for match in self.inner
        )


def match_stretches(old: Stretch, new: Stretch) -> Match:
    olds, news = dict.fromkeys(old.inner), dict.fromkeys(new.inner)
    least = 0 if len(olds) == len(news) else _LEAST_LIKENESS
    traits = {loop: _traits(loop) for loop in (*olds, *news)}
    candidates = []
    for left, this in enumerate(olds):
        for right, that in enumerate(news):
            alike = len(traits[this] & traits[that]) / len(traits[this] | traits[that])
            alike += (this.work == that.work) / 4
            apart = abs(left / len(olds) - right / len(news))
            candidates.append((alike - apart / 4, alike, this, that))
    inner = []
    for _, alike, this, that in sorted(candidates, key=lambda candidate: -candidate[0]):
        if alike >= least and this in olds and that in news:
            del olds[this], news[that]
            inner.append(match_stretches(this, that))
    inner.sort(key=lambda match: match.new.head)
    return Match(old, new, inner, list(olds), list(news))


def _traits(loop: Stretch) -> set[str]:
    """What a loop and those inside it are made of, however often."""
    return set().union(*(part.traits for part in loop.parts))
