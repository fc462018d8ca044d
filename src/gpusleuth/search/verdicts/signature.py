"""What the regression's failure looks like, and whether another failure is the same one."""

import itertools
import re
from collections.abc import Collection, Sequence

import msgspec

from gpusleuth.records import Record
from gpusleuth.testlog.outcome import ERROR_WORDS, FailedTest, Outcome
from gpusleuth.units import count

_KEY_LINES = 3
_WORD = re.compile(r"(?<!<)\b[^\W\d]\w+")
#: A line of these words alone could close any failure at all.
_VAGUE = re.compile(
    r"(?i)tests?|checks?|errors?|fail\w*|fatal|exit\w*|status|code|with|of|out|the|some|result"
    r"|passed|ran|run|total|not|ok|g?make|see|above|traceback|most|recent|call|last"
)


class Signature(Record, frozen=True, omit_defaults=True):
    status: int
    timed_out: bool = False
    signal: str | None = None
    tests: tuple[FailedTest, ...] = ()
    #: For a failure that names no test: the lines that tell it from others.
    key_lines: tuple[str, ...] = ()
    #: Whether those lines say what went wrong, so that the exit status adds nothing.
    is_specific: bool = False
    #: Every line that either end printed.
    familiar_lines: tuple[str, ...] = ()

    def matches(self, outcome: Outcome) -> bool:
        if self.tests:
            return any(_same_test(ours, test) for test in outcome.failing for ours in self.tests)
        if self.timed_out or outcome.timed_out:
            return self.timed_out == outcome.timed_out
        if outcome.failing or outcome.signal != self.signal:
            return False
        if outcome.status != self.status and not self.is_specific:
            return False
        strange = set(outcome.lines).difference(self.familiar_lines)
        if not self.is_specific and any(_is_specific(line) for line in strange):
            return False
        # Where the bad end says next to nothing, a failure that says anything is another one.
        if strange and not self.signal and all(map(_is_vague, self.key_lines)):
            return False
        shown = [line in outcome.lines for line in self.key_lines]
        # A later point may have added further errors to the bad end's.
        return all(shown) or (shown[0] and not strange)

    def describe(self) -> str:
        if self.tests:
            return _describe_tests(self.tests)
        return _describe_ending(self.timed_out, self.signal, self.status, self.key_lines)


def learn(failures: Sequence[Outcome], passes: Sequence[Outcome]) -> tuple[Signature, int]:
    """The commonest failure, and how often it was seen. A one-off accident loses the vote."""
    ordinary = {line for outcome in passes for line in outcome.lines}
    best: list[Outcome] = []
    for failure in dict.fromkeys(failures[:20]):
        draft = _signature_of([failure], ordinary)
        alike = [other for other in failures if other is failure or draft.matches(other)]
        best = max(best, alike, key=len)
    if len(best) == 1 < len(failures) and not any(failure.failing for failure in failures):
        # Lines that change from run to run, such as random names, may be all that differs.
        common = _signature_of(failures, ordinary)
        if common.key_lines and all(common.matches(failure) for failure in failures):
            return common, len(failures)
    return _signature_of(best, ordinary), len(best)


def of_build(failure: Outcome) -> Signature:
    """Parallel builds report errors in any order, so the first need only be among them."""
    key_lines = failure.lines[:1]
    return Signature(
        failure.status,
        key_lines=key_lines,
        is_specific=bool(key_lines),
        familiar_lines=failure.lines,
    )


def narrowed(signature: Signature, tests: tuple[FailedTest, ...]) -> Signature:
    return msgspec.structs.replace(signature, tests=tests)


def describe_failure(outcome: Outcome, familiar: Sequence[str] = ()) -> str:
    if outcome.failing:
        return _describe_tests(outcome.failing)
    lines, _ = _key_lines([line for line in outcome.lines if line not in familiar])
    return _describe_ending(outcome.timed_out, outcome.signal, outcome.status, lines)


def _signature_of(alike: Sequence[Outcome], ordinary: set[str]) -> Signature:
    first = alike[0]
    if first.failing:
        tests = tuple(dict.fromkeys(test for outcome in alike for test in outcome.failing))
        return Signature(first.status, first.timed_out, first.signal, tests)
    steady = [
        line
        for line in first.lines
        if line not in ordinary and all(line in other.lines for other in alike)
    ]
    key_lines, is_specific = _key_lines(steady)
    if first.signal or first.timed_out:
        # What a program printed last before it died is seldom about its death.
        key_lines = key_lines if is_specific and first.signal else ()
    familiar = tuple(sorted(ordinary.union(*(outcome.lines for outcome in alike))))
    return Signature(
        first.status, first.timed_out, first.signal, (), key_lines, is_specific, familiar
    )


def _key_lines(novel: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    specific = [line for line in novel if _is_specific(line)]
    return (tuple(specific[:_KEY_LINES]), True) if specific else (tuple(novel[-_KEY_LINES:]), False)


def _is_specific(line: str) -> bool:
    return ERROR_WORDS.search(line) is not None and not _is_vague(line)


def _is_vague(line: str) -> bool:
    return all(_VAGUE.fullmatch(word) for word in _WORD.findall(line))


def _same_test(ours: FailedTest, other: FailedTest) -> bool:
    """One message may hold more failed checks than the other."""
    if (ours.name, ours.kind) != (other.name, other.kind):
        return False
    fewer, more = sorted((set(ours.lines), set(other.lines)), key=len)
    if ours.kind == "failed" and _how_telling(fewer) < _how_telling(more):
        # A failure that says nothing of its cause would otherwise be part of every other.
        return False
    return fewer <= more


def _how_telling(lines: Collection[str]) -> int:
    return any(map(_is_specific, lines)) + (not all(map(_is_vague, lines)))


def _describe_tests(tests: Sequence[FailedTest]) -> str:
    first, others = tests[0], len({test.name for test in tests}) - 1
    verb = {"failed": "fails", "crashed": "crashes", "timed-out": "times out"}[first.kind]
    message = " ".join(itertools.dropwhile(_is_vague, first.lines))
    message = f": {message[:200]}{'...' * (len(message) > 200)}" if message else ""
    more = f" (and {count(others, 'other test')})" if others else ""
    return f"{first.name} {verb}{more}{message}"


def _describe_ending(timed_out: bool, signal: str | None, status: int, lines: Sequence[str]) -> str:
    if timed_out:
        return "time-out"
    ending = f"killed by {signal}" if signal else f"exit status {status}"
    return f"{ending}: {' / '.join(lines)[:300]}" if lines else ending
