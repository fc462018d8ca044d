"""Pick the lines that say why, out of all that a failing process printed."""

import itertools
import re
from collections.abc import Iterable, Sequence

from gpusleuth.testlog import stacks
from gpusleuth.testlog.outcome import ERROR_WORDS

_FIRST_ERRORS = 3
_LAST_LINES = 5
_EXCEPTION_LINES = 10

_WORD = re.compile(r"(?<!<)\b[^\W\d]\w+")
#: A line of these words alone could close any failure or crash at all.
_VAGUE = re.compile(
    r"(?i)tests?|checks?|errors?|fail\w*|fatal|exit\w*|status|code|with|of|out|the|some|result"
    r"|passed|ran|run|total|not|ok|g?make|see|above|traceback|most|recent|call|last|case|command"
    r"|sig(?:nal|abrt|segv|bus|ill|fpe|kill)|abort(?:ed)?|abnormal|termination|killed|crashed|by"
    r"|segmentation|segfault|fault|violation|core|dumped|exception|subprocess|child|due|to"
    r"|condition|python|filecheck|stdin|is|empty"
)
#: After one of these comes a dump, and no longer what the program had to say.
_DEATH = re.compile(
    r"(?:ERROR|WARNING): \w+Sanitizer|Fatal Python error|PLEASE submit a bug|^Stack dump:"
    r"|^={9} (?:Invalid|Uninitialized|Program hit|Error:|Race|Barrier error|Leaked)"
)
_DETAIL = re.compile(r"what\(\):|^(?:READ|WRITE) of size|signal is caused by")
_NOISE = re.compile(
    r"[\W_]*$|PLEASE submit a bug|Stack dump|Traceback \(most recent|FileCheck command line"
    r"|\d+\.\s+Program arguments|AddressSanitizer:DEADLYSIGNAL"
    r"|[| ]*(?:The above exception was the direct cause|During handling of the above exception)"
)
_RERUN_HINT = re.compile(r"(?m)^\s*(?:\w+=\S+ )*(?:python[\d.]*|pytest) \S")


def words_of(lines: Iterable[str]) -> set[str]:
    """Those that could tell one failure from another."""
    words = (word.lower() for line in lines for word in _WORD.findall(line))
    return {word for word in words if not _VAGUE.fullmatch(word)}


def is_vague(line: str) -> bool:
    return all(_VAGUE.fullmatch(word) for word in _WORD.findall(line))


def is_specific(line: str) -> bool:
    """Whether it says what went wrong."""
    return ERROR_WORDS.search(line) is not None and not is_vague(line)


def gist(output: Iterable[str], aftermath: Iterable[str] = ()) -> list[str]:
    """The first errors, the last words, and the top of the stack.

    `aftermath` follows the line that told of a crash. Only a stack or a detail is taken from it.
    """
    own = [text.rstrip() for text in output]
    lines = [*own, *aftermath]
    end = next((at + 1 for at, text in enumerate(own) if _DEATH.search(text)), len(own))
    said = [at for at in range(end) if _is_speech(lines, at)]
    errors = itertools.islice((at for at in said if is_specific(lines[at])), _FIRST_ERRORS)
    details = [at for at in range(end, len(lines)) if _DETAIL.search(lines[at])][:1]
    chosen = sorted({*errors, *said[-_LAST_LINES:], *details})
    return [lines[at].strip() for at in (*chosen, *sorted(stacks.top_frames(lines)))]


def exception_in(traceback: Sequence[str]) -> list[str]:
    """What a Python traceback says was raised, and where. Empty if the lines hold none."""
    frames = [at for at, text in enumerate(traceback) if text.lstrip().startswith('File "')]
    if not frames:
        return []
    margin = _indent(traceback[frames[-1]])
    raised = itertools.dropwhile(lambda text: _indent(text) >= margin, traceback[frames[-1] :])
    return with_stack(list(raised), traceback)


def with_stack(raised: Sequence[str], traceback: Sequence[str]) -> list[str]:
    """An exception's text up to any hint on how to rerun the test, then the top of its stack."""
    first, *later = re.split(r"\n\s*\n", "\n".join(raised))
    kept = [first, *itertools.takewhile(lambda text: not _RERUN_HINT.search(text), later)]
    lines = [text for text in "\n".join(kept).splitlines() if not stacks.is_frame(text)]
    frames = [traceback[at] for at in sorted(stacks.top_frames(traceback))]
    return [text for text in lines if text.strip()][:_EXCEPTION_LINES] + frames


def without_stacks(lines: Sequence[str]) -> list[str]:
    return [text for at, text in enumerate(lines) if _is_speech(lines, at)]


def _is_speech(lines: Sequence[str], at: int) -> bool:
    text, above = lines[at], lines[at - 1] if at else ""
    is_source = above.lstrip().startswith('File "') and _indent(text) > _indent(above)
    is_stack = stacks.is_frame(text) or "Running pass " in text
    return not (is_source or is_stack or _NOISE.match(text.strip()))


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())
