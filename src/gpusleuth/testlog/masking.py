"""Reduce a failure message to what stays the same from run to run."""

import re

from msgspec.structs import replace

from gpusleuth.testlog.outcome import Outcome

_LONGEST = 4000
_PATH_PART = r"[\w.+@%~=-]+"
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"(?:[kKMGT]i?B|[mnuµ]?s|[fFuUlL]{1,3}|st|nd|rd|th|[Bij])"
_PRERELEASE = r"[.-]?(?:a|b|rc|dev|post|alpha|beta|git)\d*\b"
#: What cannot be a plain number: it has three parts, or a suffix.
_VERSION = rf"\d+\.\d+(?:(?:\.\d+)+|(?={_PRERELEASE}|\+[a-z]))"
_VERSION_SUFFIX = rf"(?:{_PRERELEASE})*(?:[+~]\w+(?:\.\w+)*|-\d\w*(?:-g?[0-9a-f]+\b)?)?"
_ERROR_CODE = (
    r"(?:cu|hip|roc|hsa|nccl|rccl|miopen|nv)\w* ?(?:runtime |driver |API )?(?:error|status|failure)"
    r"|errno|(?:error|status)[ _]?code|code(?=[:=])(?<!exit code)"
)

_MASKS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # The shell's report of a signal holds a process id and the whole command line.
        (r"(?m)^\S*sh: line \d+: +\d+ (\w+(?: \w+)*).*$", r"\1"),
        (r"\(core dumped\)", ""),
        (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<id>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*Z?", "<time>"),
        # An error's number is its name, so it is joined to the word before it and stays.
        (rf"(?i)\b({_ERROR_CODE})[ :=(#]+(\d{{1,4}})\b(?![.,]\d)", r"\1_\2"),
        (r"\bgw\d+\b", "<worker>"),
        (r"(?<=\.so)(?:\.\d+)+", ""),
        (r"-byte object <[^<>]*>", "-byte object"),
        (r"\b0[xX][0-9a-fA-F]+\b|\(nil\)", "<address>"),
        (r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}\b", "<address>"),
        # Folder names may hold spaces, which only quotes or a file name with a line can delimit.
        (r"""(?<=["'])/[^"'\n]+(?=["'])""", "<path>"),
        (r"(?m)^/[^:\n]+\.\w+(?=:\d)", "<path>"),
        (rf"(?<![\w/)>])(?:[A-Za-z]:|\.\.?|~)?(?:[/\\]+{_PATH_PART})+/?", "<path>"),
        (rf"(?<![\w.+@%~=/-])(?:{_PATH_PART}/)+[\w+-]+(?:\.[A-Za-z]\w*)+", "<path>"),
        (r"(?<![\w.+-])[\w.+-]+\.[A-Za-z]\w*(?=:\d+|\(\d+\):)", "<path>"),
        (r"<path>(?::\d+)+|<path>\(\d+\)", "<path>"),
        (rf"(?:(?<![\w.]){_VERSION}|(?<=[A-Za-z_])\d+(?:\.\d+)+){_VERSION_SUFFIX}", "<n>"),
        (rf"(?<![\w.]){_NUMBER}(?:x\d+)*(?: ?{_UNIT})?(?!\w)", "<n>"),
        (r"<n>(?:,? <n>)+", "<n>"),
        (r"\s+", " "),
    ]
]


def mask(text: str) -> str:
    """Replace addresses, numbers, versions and paths. Digits in a name, as in `float32`, stay."""
    text = text[:_LONGEST]
    for pattern, replacement in _MASKS:
        text = pattern.sub(replacement, text)
    return text.strip()


def without_name(outcome: Outcome, name: str) -> Outcome:
    """A test may print the name of what it tests, such as an image's tag, in its failure."""
    if mask(name) in ("<n>", "<path>", "<address>", ""):
        return outcome
    word = re.compile(rf"(?<!\w){re.escape(mask(name))}(?!\w)")

    def masked(lines: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(word.sub("<item>", line) for line in lines)

    return replace(
        outcome,
        lines=masked(outcome.lines),
        last_line=outcome.last_line and word.sub("<item>", outcome.last_line),
        failing=tuple(replace(test, lines=masked(test.lines)) for test in outcome.failing),
    )
