"""Reduce a failure message to what stays the same from run to run."""

import re

_LONGEST = 4000
_PATH_PART = r"[\w.+@%~=-]+"
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"(?:[kKMGT]i?B|[mnuµ]?s|[fFuUlL]{1,3}|st|nd|rd|th|[Bij])"

_MASKS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # The shell's report of a signal holds a process id and the whole command line.
        (r"(?m)^\S*sh: line \d+: +\d+ (\w+(?: \w+)*).*$", r"\1"),
        (r"\(core dumped\)", ""),
        (r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", "<id>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*Z?", "<time>"),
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
        (rf"(?<![\w.]){_NUMBER}(?:x\d+)*(?: ?{_UNIT})?(?!\w)", "<n>"),
        (r"<n>(?:,? <n>)+", "<n>"),
        (r"\s+", " "),
    ]
]


def mask(text: str) -> str:
    """Replace addresses, numbers and paths. Digits inside a name, as in `float32`, stay."""
    text = text[:_LONGEST]
    for pattern, replacement in _MASKS:
        text = pattern.sub(replacement, text)
    return text.strip()
