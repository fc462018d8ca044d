"""Rank the hunks of the culprit's diff by their ties to the failure."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from gpusleuth.diff.result import DiffResult
from gpusleuth.formats.file_kinds import is_document, is_test
from gpusleuth.spaces.commits.changes import Hunk
from gpusleuth.spaces.commits.source_text import IDENTIFIER
from gpusleuth.spaces.commits.words import COMMON, identifiers_in, words_in
from gpusleuth.spaces.explanation import Cause
from gpusleuth.testlog.outcome import ERROR_WORDS
from gpusleuth.workspace.recipe import is_under

_MOST_CAUSES = 10
_MOST_HUNKS = 5000
_NEARBY_LINES = 3
_DEEPEST_CALL = 6
#: A failure is nearly always reported at a line of its test, which says little about the cause.
_SHARE_FOR_TESTS = 0.1

_LOCATION = re.compile(r"""([\w./+-]+\.[A-Za-z]\w*)(?::|\(|", line )(\d+)""")
_NATIVE_FRAME = re.compile(r"^\s*(?:frame )?#\d+:? +(.*)", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'(?:", line \d+,?|\.py:\d+:) in (\w+)$', re.MULTILINE)

_Tie = tuple[float, str]


@dataclass(frozen=True)
class Clues:
    tests: Sequence[str] = ()
    #: Of the failing run, and of the debugger after a crash.
    output: str = ""
    test_sources: Sequence[str] = ()
    kernels: DiffResult | None = None
    #: The files that the test reads or is built from. Empty if that is not known.
    sources: Collection[str] = ()
    #: The paths that were the same at every commit.
    overlaid: Sequence[str] = ()
    #: By function, the names in its body.
    names_used: Mapping[str, Collection[str]] = field(default_factory=dict)


class _Standing(Enum):
    """The likeliest first. Each value says why it is no likelier."""

    CODE = ""
    NOT_READ = "the test is not built from this file, and does not read it"
    OTHER_TEST = "it changes a test that has no tie to the failure"
    OVERLAID = "this file was the same at every commit, through --pin or --copy"
    COMMENT = "it changes only comments or spacing"


def rank(hunks: Sequence[Hunk], clues: Clues, prefix: str = "") -> tuple[Cause, ...]:
    """`prefix` is the path of the submodule or dependency that the hunks belong to."""
    # A document counts only where it is known to be a test's input, or nothing else changed.
    listed = [hunk for hunk in hunks if not is_document(hunk.path)]
    listed = listed or [hunk for hunk in hunks if hunk.path in clues.sources] or list(hunks)
    scorer = _Scorer(clues, listed[:_MOST_HUNKS])
    scored = [(scorer.standing_of(h), scorer.ties_of(h), h) for h in listed[:_MOST_HUNKS]]
    order = list(_Standing)
    scored.sort(key=lambda row: (order.index(row[0]), -sum(weight for weight, _ in row[1])))
    causes: list[Cause] = []
    for standing, ties, hunk in scored[:_MOST_CAUSES]:
        reasons = [reason for _, reason in sorted(ties, reverse=True) if reason][:3]
        is_tied = bool(reasons) and standing is _Standing.CODE
        if len(hunks) == 1:
            reasons.insert(0, "it is the commit's only change")
        elif standing is not _Standing.CODE:
            reasons = [standing.value]
        why = "; ".join(reasons or ["it changes code, with no visible tie to the failure"])
        shown = hunk.text if is_tied or not causes else ""
        causes.append(Cause(posixpath.join(prefix, hunk.path), hunk.lines[0], why, shown))
    return tuple(causes)


def own_name(test: str) -> str:
    """The part of a test's name that stands in its source: `Suite/Fft.Large/0` gives `Large`."""
    bare = re.sub(r"/\d+$|\[.*\]$", "", test).rpartition("::")[2].strip()
    return bare if " " in bare else bare.rpartition(".")[2].partition("/")[0]


def first_definition(text: str) -> str:
    """Up to where the next test would begin."""
    return re.split(r"\n(?=\}|def |TEST|@)", text, maxsplit=1)[0]


def has_stack(output: str) -> bool:
    return bool(_frames(output))


class _Scorer:
    def __init__(self, clues: Clues, hunks: Sequence[Hunk]) -> None:
        self._clues = clues
        located = _LOCATION.findall(clues.output)[:200]
        self._locations = [(path, int(line)) for path, line in located]
        self._frames = _frames(clues.output)
        message = _message_in(clues.output)
        self._message_names, self._message_words = identifiers_in(message), words_in(message)
        self._test_names = identifiers_in("\n".join(clues.test_sources))
        self._test_words = words_in(" ".join(clues.tests[:20]))
        self._calls_away = _calls_away(self._test_names, clues.names_used)
        self._knows_sources = any(hunk.path in clues.sources for hunk in hunks)
        self._names = {
            hunk: identifiers_in(" ".join([*hunk.functions, *hunk.removed, *hunk.added]))
            | identifiers_in(" ".join(hunk.guarded)) & self._message_names
            for hunk in hunks
        }
        self._words = {
            hunk: words_in(" ".join([posixpath.splitext(hunk.path)[0], *names]))
            for hunk, names in self._names.items()
        }
        self._frequency = Counter(
            t for hunk in hunks for t in self._names[hunk] | self._words[hunk]
        )

    def standing_of(self, hunk: Hunk) -> _Standing:
        if not hunk.changes_code:
            return _Standing.COMMENT
        if is_under(hunk.path, self._clues.overlaid):
            return _Standing.OVERLAID
        if is_test(hunk.path) and not self._is_in_failing_test(hunk):
            return _Standing.OTHER_TEST
        is_unread = self._knows_sources and hunk.path not in self._clues.sources
        return _Standing.NOT_READ if is_unread and not hunk.file.deleted else _Standing.CODE

    def ties_of(self, hunk: Hunk) -> list[_Tie]:
        ties = [
            *self._location_ties(hunk),
            *self._function_ties(hunk),
            *self._kernel_ties(hunk),
            *self._name_ties(hunk),
        ]
        # Most regressions change what a function already did.
        ties.append((bool(hunk.functions) + 0.5 * bool(hunk.removed), ""))
        share = _SHARE_FOR_TESTS if is_test(hunk.path) else 1
        return [(share * weight, reason) for weight, reason in ties]

    def _is_in_failing_test(self, hunk: Hunk) -> bool:
        if hunk.written is None:
            return hunk.path in self._clues.sources
        names = {*map(own_name, self._clues.tests)}
        is_named = any(name in hunk.text for name in names) or names.intersection(hunk.functions)
        is_pointed_at = any(_is_near(line, hunk) for line in self._lines_named_in(hunk))
        return bool(is_named or is_pointed_at or any(self._function_ties(hunk)))

    def _lines_named_in(self, hunk: Hunk) -> list[int]:
        return [line for path, line in self._locations if _is_same_file(path, hunk.path)]

    def _location_ties(self, hunk: Hunk) -> Iterator[_Tie]:
        in_file = self._lines_named_in(hunk)
        if near := [line for line in in_file if _is_near(line, hunk)]:
            yield 30.0, f"the failure points at line {near[0]} of this file"
        elif in_file:
            yield 3.0, "the failure's output names this file"

    def _function_ties(self, hunk: Hunk) -> Iterator[_Tie]:
        functions = set(hunk.functions) - COMMON
        for depth, frame in enumerate(self._frames):
            if on_stack := functions & frame:
                yield 15 + 15 / (depth + 1), f"`{min(on_stack)}` is on the failure's stack"
                break
        if reached := [(self._calls_away[f], f) for f in functions if f in self._calls_away]:
            calls, function = min(reached)
            how = "leads to" if calls else "calls"
            yield 6 + 4 / (calls + 1), f"the failing test {how} `{function}`"

    def _name_ties(self, hunk: Hunk) -> Iterator[_Tie]:
        names, words = self._names[hunk], self._words[hunk]
        for weight, shared, what in (
            (4.0, names & self._message_names, "the failure's output names"),
            (2.0, (names - set(hunk.functions)) & self._test_names, "the failing test uses"),
            (2.0, words & self._test_words, "the failing test's name has"),
            (1.0, words & (self._message_words - self._test_words), "the failure mentions"),
        ):
            if rarest := sorted(shared, key=lambda token: (self._frequency[token], token))[:3]:
                rarities = (math.log(len(self._names) / self._frequency[t] + 0.1) for t in rarest)
                # A long hunk shares many names by chance, so each further one counts for less.
                rarity = sum(each / 2**place for place, each in enumerate(rarities))
                yield weight * rarity, f"{what} {', '.join(f'`{t}`' for t in rarest)}"

    def _kernel_ties(self, hunk: Hunk) -> Iterator[_Tie]:
        for region in self._clues.kernels.regions if self._clues.kernels else ():
            kernel = region.demangled.partition("(")[0]
            lines = [n for s in region.source if _is_same_file(s.path, hunk.path) for n in s.lines]
            if any(_is_near(line, hunk) for line in lines):
                yield 25.0, f"the machine code of `{kernel}` changed at these lines"
                return
            if (
                re.sub(r"<.*", "", kernel).rpartition(":")[2].rpartition(" ")[2]
                in self._names[hunk]
            ):
                yield 15.0, f"it is in `{kernel}`, whose machine code changed"
                return


def _frames(output: str) -> list[set[str]]:
    """The names in each frame's function, innermost first."""
    native = [re.split(r" \(| at | /", frame)[0] for frame in _NATIVE_FRAME.findall(output)]
    frames = native or _PYTHON_FRAME.findall(output)[::-1]
    return [set(IDENTIFIER.findall(frame)) for frame in frames[:200]]


def _message_in(output: str) -> str:
    """The lines of errors, and those after them, where values and a stack are printed."""
    lines = output.splitlines()
    near = {n + d for n, line in enumerate(lines) if ERROR_WORDS.search(line) for d in range(8)}
    message = "\n".join(line for n, line in enumerate(lines) if n in near or not near)
    return _LOCATION.sub("", re.sub(r"(?m)^\[ +(?:RUN|OK) +\].*", "", message))


def _calls_away(start: set[str], names_used: Mapping[str, Collection[str]]) -> dict[str, int]:
    distances, reached = dict.fromkeys(start, 0), start
    for distance in range(1, _DEEPEST_CALL + 1):
        used = {name for function in reached for name in names_used.get(function, ())}
        reached = used - distances.keys() - COMMON
        distances |= dict.fromkeys(reached, distance)
    return distances


def _is_same_file(printed: str, path: str) -> bool:
    printed = re.sub(r"^(?:\.\.?/)+", "", printed)
    return f"/{printed}".endswith(f"/{path}") or f"/{path}".endswith(f"/{printed}")


def _is_near(line: int, hunk: Hunk) -> bool:
    return any(abs(line - changed) <= _NEARBY_LINES for changed in hunk.lines)
