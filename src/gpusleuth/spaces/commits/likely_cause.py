"""Rank the hunks of the culprit's diff by their ties to the failure."""

import itertools
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpusleuth.diff.result import DiffResult
from gpusleuth.formats import patches
from gpusleuth.spaces.explanation import Cause
from gpusleuth.testlog.outcome import ERROR_WORDS

_MOST_CAUSES = 10
_MOST_HUNKS = 5000
_HUNK_LINES_SHOWN = 40
_NEARBY_LINES = 3

_IDENTIFIER = re.compile(r"[A-Za-z_]\w{2,}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LOCATION = re.compile(r"""([\w./+-]+\.[A-Za-z]\w*)(?::|\(|", line )(\d+)""")
_COMMENT = re.compile(r"\s*(?://.*|/\*.*|\*(?:[\s/].*)?|#\s.*)?")
_PROSE = re.compile(r"(?i)(?:^|/)(?:docs?/|readme|changelog|license|notes)|\.(?:md|rst)$")
_COMMON_WORDS = """
    and are auto bool char class const def double else error expect expected fail failed failure
    false float for from inc include inline int lib long main not return run src static std struct
    test tests the this true unsigned value void which while with
    __device__ __forceinline__ __global__ __host__ __restrict__ __shared__
"""
_COMMON = frozenset(_COMMON_WORDS.split())


@dataclass(frozen=True)
class Clues:
    tests: Sequence[str]
    output: str
    test_sources: Sequence[str]
    kernels: DiffResult | None


@dataclass(frozen=True)
class _Hunk:
    path: str
    #: In the culprit's numbering; for a deletion, the line that now stands there.
    lines: Sequence[int]
    removed: Sequence[str]
    added: Sequence[str]
    #: The heading and the unchanged lines before the change, where its function is named.
    lead: str
    text: str

    @cached_property
    def names(self) -> set[str]:
        code = [line for line in (*self.removed, *self.added) if not _COMMENT.fullmatch(line)]
        return _identifiers("\n".join([self.lead, *code]))

    @cached_property
    def words(self) -> set[str]:
        return _words(" ".join([posixpath.splitext(self.path)[0], *self.names]))

    @property
    def changes_code(self) -> bool:
        before, after = (
            "".join(
                "".join(line.split("//")[0].split())
                for line in side
                if not _COMMENT.fullmatch(line)
            )
            for side in (self.removed, self.added)
        )
        return before != after and not _PROSE.search(self.path)


def rank(diff: str, clues: Clues, prefix: str = "") -> tuple[Cause, ...]:
    """`prefix` is the path of the submodule that the diff belongs to."""
    hunks = list(itertools.islice(_hunks(diff), _MOST_HUNKS))
    scorer = _Scorer(clues, hunks)
    scored = [(scorer.ties_of(hunk), hunk) for hunk in hunks]
    scored.sort(key=lambda pair: (not pair[1].changes_code, -sum(w for w, _ in pair[0])))
    causes: list[Cause] = []
    for ties, hunk in scored[:_MOST_CAUSES]:
        reasons = [reason for _, reason in sorted(ties, reverse=True)[:3]]
        if len(hunks) == 1:
            reasons.insert(0, "it is the commit's only change")
        elif not hunk.changes_code:
            reasons = ["it changes only comments, spacing or documents"]
        why = "; ".join(reasons or ["it changes code, with no visible tie to the failure"])
        shown = hunk.text if (ties and hunk.changes_code) or not causes else ""
        causes.append(Cause(posixpath.join(prefix, hunk.path), hunk.lines[0], why, shown))
    return tuple(causes)


def own_name(test: str) -> str:
    """The part of a test's name that stands in its source: `Suite/Fft.Large/0` gives `Large`."""
    bare = re.sub(r"/\d+$|\[.*\]$", "", test).rpartition("::")[2].strip()
    return bare if " " in bare else bare.rpartition(".")[2].partition("/")[0]


def first_definition(text: str) -> str:
    """Up to where the next test would begin."""
    return re.split(r"\n(?=\}|def |TEST|@)", text, maxsplit=1)[0]


class _Scorer:
    def __init__(self, clues: Clues, hunks: Sequence[_Hunk]) -> None:
        self._clues = clues
        self._locations = [(path, int(line)) for path, line in _LOCATION.findall(clues.output)][
            :200
        ]
        lines = clues.output.splitlines()
        # With the lines that follow an error, where its values and its stack are printed.
        near_error = {
            n + d for n, line in enumerate(lines) if ERROR_WORDS.search(line) for d in range(8)
        }
        message = "\n".join(
            line for n, line in enumerate(lines) if n in near_error or not near_error
        )
        message = _LOCATION.sub("", re.sub(r"(?m)^\[ +(?:RUN|OK) +\].*", "", message))
        self._message_names, self._message_words = _identifiers(message), _words(message)
        self._test_names = _identifiers("\n".join(clues.test_sources))
        self._test_words = _words(" ".join(clues.tests[:20]))
        self._hunk_count = len(hunks)
        self._frequency = Counter(token for hunk in hunks for token in hunk.names | hunk.words)

    def ties_of(self, hunk: _Hunk) -> list[tuple[float, str]]:
        ties = [*self._location_ties(hunk), *self._kernel_ties(hunk)]
        for weight, shared, what in (
            (4.0, hunk.names & self._message_names, "the failure's output names"),
            (3.0, hunk.names & self._test_names, "the failing test uses"),
            (2.0, hunk.words & self._test_words, "the failing test's name has"),
            (1.0, hunk.words & (self._message_words - self._test_words), "the failure mentions"),
        ):
            if rarest := sorted(shared, key=lambda token: (self._frequency[token], token))[:3]:
                rarity = sum(math.log(self._hunk_count / self._frequency[t] + 0.1) for t in rarest)
                ties.append((weight * rarity, f"{what} {', '.join(f'`{t}`' for t in rarest)}"))
        return ties

    def _location_ties(self, hunk: _Hunk) -> Iterator[tuple[float, str]]:
        in_file = [line for path, line in self._locations if _is_same_file(path, hunk.path)]
        if near := [line for line in in_file if _is_near(line, hunk)]:
            yield 30.0, f"the failure points at line {near[0]} of this file"
        elif in_file:
            yield 3.0, "the failure's output names this file"

    def _kernel_ties(self, hunk: _Hunk) -> Iterator[tuple[float, str]]:
        for region in self._clues.kernels.regions if self._clues.kernels else ():
            kernel = region.demangled.partition("(")[0]
            lines = [n for s in region.source if _is_same_file(s.path, hunk.path) for n in s.lines]
            if any(_is_near(line, hunk) for line in lines):
                yield 25.0, f"the machine code of `{kernel}` changed at these lines"
                return
            if re.sub(r"<.*", "", kernel).rpartition(":")[2].rpartition(" ")[2] in hunk.names:
                yield 15.0, f"it is in `{kernel}`, whose machine code changed"
                return


def _is_same_file(printed: str, path: str) -> bool:
    printed = re.sub(r"^(?:\.\.?/)+", "", printed)
    return f"/{printed}".endswith(f"/{path}") or f"/{path}".endswith(f"/{printed}")


def _is_near(line: int, hunk: _Hunk) -> bool:
    return any(abs(line - changed) <= _NEARBY_LINES for changed in hunk.lines)


def _identifiers(text: str) -> set[str]:
    return {name for name in _IDENTIFIER.findall(text) if name.lower() not in _COMMON}


def _words(text: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(text) if len(word) > 2} - _COMMON


def _hunks(diff: str) -> Iterator[_Hunk]:
    for file in patches.parse(f"{diff}\n".encode()):
        if not file.body:
            yield _Hunk(file.path, [1], [], [file.path], "", "")
        for hunk in file.hunks():
            yield _from_hunk(file.path, hunk)


def _from_hunk(path: str, hunk: patches.Hunk) -> _Hunk:
    lines = [line.decode() for line in hunk.lines]
    changed, lead, number = [], [hunk.heading.decode()], hunk.new_start
    for line in lines:
        sign, text = line[0], line[1:]
        if sign in "+-":
            is_comment = bool(_COMMENT.fullmatch(text.rstrip()))
            changed.append((is_comment, max(number, 1)))
        elif not changed:
            # After a closing brace, the heading names the function before this one.
            lead = [] if text.startswith("}") else [*lead, text]
        if sign in "+ ":
            number += 1
    return _Hunk(
        path,
        [number for _, number in sorted(changed)] or [1],
        [line[1:].rstrip() for line in lines if line.startswith("-")],
        [line[1:].rstrip() for line in lines if line.startswith("+")],
        "\n".join(lead),
        "".join([_header(hunk), *lines][:_HUNK_LINES_SHOWN]),
    )


def _header(hunk: patches.Hunk) -> str:
    ranges = f"@@ -{hunk.old_start},{hunk.old_length} +{hunk.new_start},{hunk.new_length} @@"
    return f"{ranges} {hunk.heading.decode()}\n" if hunk.heading else f"{ranges}\n"
