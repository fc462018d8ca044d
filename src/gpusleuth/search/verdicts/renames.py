"""Follow a failing test that the good end knows under another name."""

import difflib
import re
from collections.abc import Collection, Sequence

from gpusleuth.testlog.outcome import Outcome

_SIMILAR = 0.6
#: Comparing every pair of names is too slow beyond this.
_MOST_PAIRS = 20_000


def former_names(
    names: Collection[str], at_good: Sequence[Outcome], at_bad: Sequence[Outcome]
) -> dict[str, str]:
    """For each of `names` that the good end lacks, the test there that the bad end lacks."""
    if any(outcome.unnamed_passes for outcome in at_good):
        return {}
    before, after = (_named_in(outcomes) for outcomes in (at_good, at_bad))
    new = [name for name in names if name not in before]
    passed = dict.fromkeys(name for outcome in at_good for name in outcome.passed)
    gone = [name for name in passed if name not in after]
    if len(gone) == len(new) == len(after - before) == 1:
        return {new[0]: gone[0]}
    if not gone or len(gone) * len(new) > _MOST_PAIRS:
        return {}
    likeliest = {name: max(gone, key=lambda old: _likeness(old, name)) for name in new}
    return {name: old for name, old in likeliest.items() if _likeness(old, name)[0] >= _SIMILAR}


def doubt(
    former: dict[str, str], at_old: Sequence[Outcome], at_new: Sequence[Outcome], *, is_next: bool
) -> str | None:
    """Why a pass under one name and then a failure under the other shows no change.

    It does show one if a single step replaced the one test by the other.
    """
    before, after = _named_in(at_old), _named_in(at_new)
    for name, old in former.items():
        if name not in before and name in after and (old in after or not is_next):
            return (
                f"{name} fails wherever it was seen to run. It was taken for a new name of {old}, "
                "but may be a new test of an older fault. Use --pin to run it everywhere."
            )
    return None


def _named_in(outcomes: Sequence[Outcome]) -> set[str]:
    names: set[str] = set()
    for outcome in outcomes:
        names.update(outcome.passed, outcome.skipped)
        for test in outcome.failing:
            names |= {test.full_name, test.entry or test.full_name}
    return names


def _likeness(one: str, other: str) -> tuple[float, float]:
    """Of the tests' own names, and then with their files and suites."""
    own = (re.split(r"::|\.(?=\w+(?:$|[/\[ ]))", name)[-1] for name in (one, other))
    short, long = sorted((name.lower().removeprefix("test") for name in own), key=len)
    ratio = difflib.SequenceMatcher(None, short, long).ratio()
    whole = difflib.SequenceMatcher(None, one, other).ratio()
    return max(ratio, _SIMILAR * (short in long)), whole
