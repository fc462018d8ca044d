"""What the regression's failure looks like, and whether another failure is the same one."""

import itertools
from collections.abc import Collection, Mapping, Sequence

import msgspec

from gpusleuth.records import Record
from gpusleuth.testlog.causes import is_specific, is_vague, words_of
from gpusleuth.testlog.outcome import FailedTest, Outcome
from gpusleuth.units import count

_KEY_LINES = 3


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
    #: The top of its stack, and the last line before a fatal signal.
    frames: tuple[str, ...] = ()
    last_line: str | None = None
    #: The key lines as they were printed.
    printed: tuple[str, ...] = ()
    #: Where a test says only that a program failed: the run's errors that the good end lacks.
    other_errors: tuple[str, ...] = ()

    @property
    def holds_cause(self) -> bool:
        """Whether it says more than that something failed, crashed or hung."""
        if self.tests:
            own = (test for test in self.tests if not test.is_second_hand)
            return any(test.frames or _how_telling(test.lines) for test in own)
        return bool(self.frames or self.last_line or _how_telling(self.key_lines))

    def is_close(self, outcome: Outcome) -> bool:
        """Whether it could be the same fault, told in other words."""
        if self.tests:
            return any(_is_close(ours, test) for test in outcome.failing for ours in self.tests)
        shares_words = self.is_specific and not set(self.key_lines).isdisjoint(outcome.lines)
        return shares_words or (self.signal is not None and self.signal == outcome.signal)

    def matches(self, outcome: Outcome, former_names: Mapping[str, str] = {}) -> bool:
        if self.tests:
            return any(
                _is_same_test(ours, test, former_names)
                and _has_same_cause(ours, test)
                and not (ours.is_second_hand and self._has_other_errors(outcome))
                for test in outcome.failing
                for ours in self.tests
            )
        if self.timed_out or outcome.timed_out:
            return self.timed_out == outcome.timed_out
        if outcome.failing or outcome.signal != self.signal:
            return False
        if outcome.status != self.status and not self.is_specific:
            return False
        strange = set(outcome.lines).difference(self.familiar_lines)
        if _differ(self.frames, outcome.frames) or self._dies_elsewhere(outcome, strange):
            return False
        if not self.is_specific and any(map(is_specific, strange)):
            return False
        # Where the bad end says next to nothing, a failure that says anything is another one.
        if strange and not self.signal and all(map(is_vague, self.key_lines)):
            return False
        shown = [line in outcome.lines for line in self.key_lines]
        # A later point may have added further errors to the bad end's.
        return all(shown) or (shown[0] and not strange)

    def describe(self) -> str:
        if self.tests:
            return _describe_tests(self.tests)
        lines = self.printed or self.key_lines
        return _describe_ending(self.timed_out, self.signal, self.status, lines, self.frames)

    def _has_other_errors(self, outcome: Outcome) -> bool:
        lacks = not set(self.other_errors) <= set(outcome.lines)
        adds = any(map(is_specific, set(outcome.lines).difference(self.familiar_lines)))
        # One more failing test adds its errors, and one fewer takes them away.
        more_tests = len(outcome.failing) - len({test.full_name for test in self.tests})
        return (lacks and more_tests >= 0) or (adds and more_tests <= 0)

    def _dies_elsewhere(self, outcome: Outcome, strange: Collection[str]) -> bool:
        """An abort follows its reason. Before another signal, a new line may be mere progress."""
        if self.last_line is None or outcome.last_line == self.last_line:
            return False
        return self.signal == "SIGABRT" or outcome.last_line not in (None, *strange)


def learn(failures: Sequence[Outcome], passes: Sequence[Outcome]) -> tuple[Signature, int]:
    """The commonest failure, and how often it was seen. A one-off accident loses the vote."""
    ordinary = {line for outcome in passes for line in outcome.lines}
    best: list[Outcome] = []
    for failure in dict.fromkeys(failures[:20]):
        # One fault, such as a race, may crash in several places.
        draft = _signature_of([failure], ordinary)
        draft = msgspec.structs.replace(draft, frames=(), last_line=None)
        alike = [other for other in failures if other is failure or draft.matches(other)]
        best = max(best, alike, key=len)
    if len(best) == 1 < len(failures):
        # Lines that change from run to run, such as random names, may be all that differs.
        common = _signature_of(failures, ordinary)
        common = narrowed(common, tuple(_steady(test, failures) for test in failures[0].failing))
        if (common.key_lines or common.tests) and all(map(common.matches, failures)):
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
        printed=(failure.diagnostic,) if failure.diagnostic else (),
    )


def narrowed(signature: Signature, tests: tuple[FailedTest, ...]) -> Signature:
    return msgspec.structs.replace(signature, tests=tests)


def describe_failure(
    outcome: Outcome, familiar: Sequence[str] = (), *, masked: bool = False
) -> str:
    """`masked` gives the same text for every run that fails in this way."""
    if outcome.failing:
        return _describe_tests([_masked(t) for t in outcome.failing] if masked else outcome.failing)
    lines, _ = _key_lines([line for line in outcome.lines if line not in familiar])
    shown = lines if masked else _as_printed(lines, outcome)
    return _describe_ending(
        outcome.timed_out, outcome.signal, outcome.status, shown, outcome.frames
    )


def _signature_of(alike: Sequence[Outcome], ordinary: set[str]) -> Signature:
    first = alike[0]
    steady = [
        line
        for line in first.lines
        if line not in ordinary and all(line in other.lines for other in alike)
    ]
    familiar = tuple(sorted(ordinary.union(*(outcome.lines for outcome in alike))))
    if first.failing:
        tests = {_masked(test): test for outcome in alike for test in outcome.failing}
        named = Signature(first.status, first.timed_out, first.signal, tuple(tests.values()))
        if not any(test.is_second_hand for test in tests):
            return named
        errors = tuple(filter(is_specific, steady))
        return msgspec.structs.replace(named, familiar_lines=familiar, other_errors=errors)
    key_lines, has_cause = _key_lines(steady)
    if first.signal or first.timed_out:
        # What a program printed last before it died is seldom about its death.
        key_lines = key_lines if has_cause and first.signal else ()
    last_line = None
    if first.signal and not key_lines and all(o.last_line == first.last_line for o in alike):
        is_reason = first.signal == "SIGABRT" or first.last_line in ordinary
        last_line = first.last_line if is_reason else None
    return Signature(
        first.status,
        first.timed_out,
        first.signal,
        key_lines=key_lines,
        is_specific=has_cause,
        familiar_lines=familiar,
        frames=first.frames if all(other.frames == first.frames for other in alike) else (),
        last_line=last_line,
        printed=_as_printed([last_line] if last_line else key_lines, first),
    )


def _steady(test: FailedTest, failures: Sequence[Outcome]) -> FailedTest:
    """With just the lines that it prints whenever it fails."""
    runs = [t for failure in failures for t in failure.failing if t.full_name == test.full_name]
    lines = tuple(line for line in test.lines if all(line in run.lines for run in runs))
    return msgspec.structs.replace(test, lines=lines)


def _masked(test: FailedTest) -> FailedTest:
    return msgspec.structs.replace(test, message="")


def _as_printed(lines: Sequence[str], outcome: Outcome) -> tuple[str, ...]:
    printed = dict(zip(outcome.lines, outcome.printed, strict=False))
    return tuple(printed.get(line, line) for line in lines)


def _key_lines(novel: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    specific = list(filter(is_specific, novel))
    return (tuple(specific[:_KEY_LINES]), True) if specific else (tuple(novel[-_KEY_LINES:]), False)


def _is_same_test(ours: FailedTest, other: FailedTest, former_names: Mapping[str, str]) -> bool:
    names = (ours.full_name, former_names.get(ours.full_name))
    return other.full_name in names or (ours.entry is None and ours.name == other.name)


def _is_close(ours: FailedTest, other: FailedTest) -> bool:
    """Another test with the same message, or the same test with a like one."""
    if ours.name != other.name:
        return ours.lines == other.lines and _how_telling(ours.lines) > 0
    if ours.signal is not None and ours.signal == other.signal:
        return True
    words, others = words_of(ours.lines), words_of(other.lines)
    return 2 * len(words & others) >= min(len(words), len(others))


def _has_same_cause(ours: FailedTest, other: FailedTest) -> bool:
    """One message may hold more failed checks than the other."""
    signals = {ours.signal, other.signal} - {None}
    if ours.kind != other.kind or len(signals) > 1 or _differ(ours.frames, other.frames):
        return False
    fewer, more = sorted((set(ours.lines), set(other.lines)), key=len)
    # A failure that says nothing of its cause would otherwise be part of every other. Only
    # before a signal that gives no warning may a line be mere progress.
    is_sudden = ours.kind == "crashed" and "SIGABRT" not in signals
    if _how_telling(fewer) < _how_telling(more) and (not is_sudden or any(map(is_specific, more))):
        return False
    return fewer <= more


def _differ(frames: Sequence[str], others: Sequence[str]) -> bool:
    """As far as both stacks go."""
    return any(ours != other for ours, other in zip(frames, others, strict=False))


def _how_telling(lines: Collection[str]) -> int:
    return any(map(is_specific, lines)) + (not all(map(is_vague, lines)))


def _describe_tests(tests: Sequence[FailedTest]) -> str:
    first, others = tests[0], len({test.full_name for test in tests}) - 1
    verb = {"failed": "fails", "crashed": "crashes", "timed-out": "times out"}[first.kind]
    message = first.message or " ".join(itertools.dropwhile(is_vague, first.lines))
    message = f": {message[:200]}{'...' * (len(message) > 200)}" if message else ""
    how = f" with {first.signal}" if first.signal else ""
    more = f" (and {count(others, 'other test')})" if others else ""
    return f"{first.full_name} {verb}{how}{more}{message}{_describe_stack(first.frames)}"


def _describe_ending(
    timed_out: bool, signal: str | None, status: int, lines: Sequence[str], frames: Sequence[str]
) -> str:
    if timed_out:
        return "time-out"
    ending = f"killed by {signal}" if signal else f"exit status {status}"
    said = f": {' / '.join(lines)[:300]}" if lines else ""
    return f"{ending}{said}{_describe_stack(frames)}"


def _describe_stack(frames: Sequence[str]) -> str:
    return f" (in {', under '.join(frames)})" if frames else ""
