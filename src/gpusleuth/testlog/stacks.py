"""Where a process died: the top of the stack that a sanitizer, LLVM or Python printed."""

import itertools
import re
from collections.abc import Iterator, Sequence

#: Deeper frames change with every refactoring, and seldom tell two faults apart.
_TOP_FRAMES = 2

_NATIVE_FRAME = re.compile(
    r"\s*(?:(?:frame )?#\d+:? +0x[0-9a-f]+ (?:in )?"  # sanitizers, LLVM, gdb
    r"|#\d+ (?=.*\+0x[0-9a-f]+\))|frame #\d+: "  # ThreadSanitizer; PyTorch
    r"|\d+ +\S+ +0x[0-9a-f]{8,}(?: |$)"  # LLVM without its symbolizer
    r"|={9} +at (?:0x[0-9a-f]+ in (?:\S+:\d+:)?)?)(.*)"  # compute-sanitizer
)
_PYTHON_FRAME = re.compile(r'\s*(?:File "(.+)", line \d+(,?)|(\S+\.py):\d+:) in (\S+)$')
_PASS = re.compile(r"""Running pass ['"](.+?)['"] on """)
#: Frames that report a failure, and so top the stack whatever its cause.
_REPORTING = re.compile(
    r"__\w+|_nl_\w+|llvm::sys::.*|.*(?:SignalHandler|CrashRecovery|[Bb]acktrace|[Aa]bort|[Aa]ssert).*"
    r"|raise|gsignal|(?:pthread_)?kill\w*|wait\w*|.*(?:report_fatal|unreachable_internal).*"
    r"|c10::.*(?:Error|Fail|check).*|std::.*|operator|[mc]alloc|free|mem(?:cpy|move|set)"
)
_RUNNERS_OWN = re.compile(r"/unittest/|/_pytest/|/pluggy/|<frozen ")
#: The stack ends here, so that renaming a test changes nothing.
_TEST_ITSELF = re.compile(
    r"test\w*|main|<module>|.*::TestBody|.*(?:C_A_T_C_H|CATCH2_INTERNAL|DOCTEST_ANON).*"
)


def is_frame(text: str) -> bool:
    return bool(_NATIVE_FRAME.match(text) or _PYTHON_FRAME.match(text))


def top_frames(lines: Sequence[str]) -> dict[int, str]:
    """Function names by the position of their line, innermost first, after LLVM's pass if any."""
    passes = [
        (at, f"pass {ran[1]}") for at, text in enumerate(lines) if (ran := _PASS.search(text))
    ]
    native = list(_native_stack(lines))
    stack = native or _python_stack(lines)
    top = list(itertools.takewhile(lambda frame: not _TEST_ITSELF.fullmatch(frame[1]), stack))
    if native and not top:
        top = [(native[0][0], "the test itself")]
    return dict(passes[-1:] + top[:_TOP_FRAMES])


def _native_stack(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The first one. A sanitizer goes on to say where the memory was allocated."""
    frames = ((at, _NATIVE_FRAME.match(text)) for at, text in enumerate(lines))
    for at, frame in itertools.dropwhile(lambda pair: not pair[1], frames):
        if not frame:
            return
        function = re.sub(r"^void |\(anonymous namespace\)::", "", frame[1])
        name = re.match(r"[A-Za-z_][\w:~]*(?=$|[(<+ ]|\.(?:cold|part|isra|constprop))", function)
        if name and not _REPORTING.fullmatch(name[0]):
            yield at, name[0]


def _python_stack(lines: Sequence[str]) -> list[tuple[int, str]]:
    """A fatal signal's stack starts at the innermost frame, and an exception's ends there."""
    headings = ("Traceback (most recent", "Current thread 0x")
    start = max(
        (at for at, text in enumerate(lines) if text.strip().startswith(headings)), default=0
    )
    frames = [(at, f) for at in range(start, len(lines)) if (f := _PYTHON_FRAME.match(lines[at]))]
    if frames and frames[0][1][2] != "":
        frames.reverse()
    return [(at, f[4]) for at, f in frames if not _RUNNERS_OWN.search(f[1] or f[3])]
