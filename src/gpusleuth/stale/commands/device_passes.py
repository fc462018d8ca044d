"""Ask clang which files its device passes read. Its depfile tells of the host pass alone."""

import os
import re
from pathlib import Path

from gpusleuth import process
from gpusleuth.errors import GpusleuthError
from gpusleuth.formats.paths import absolute
from gpusleuth.stale.commands.shell import Invocation
from gpusleuth.stale.readers import depfile

MAX_SECONDS = 60

_WRITES_NEXT = re.compile(r"-o|-M[FTQJ]|--?serialize-diagnostics")
_WRITES = re.compile(r"-[cS]|-MM?D|-MP|-M[FTQJ].+|-o[^f].*|-Wp,-M.*|--?save-temps.*|-ftime-trace.*")
_ENVIRONMENT = {"CCACHE_DISABLE": "1"}


def files_read(call: Invocation) -> set[str] | None:
    """Only the preprocessor runs, and it writes no file. None if the compiler does not tell."""
    words = [
        word
        for before, word in zip(["", *call.words], call.words, strict=False)
        if not (_WRITES_NEXT.fullmatch(before) or _WRITES_NEXT.fullmatch(word))
        and not _WRITES.fullmatch(word)
    ]
    # OpenMP and SYCL have device passes too, which this option does not select.
    if any(word.startswith(("-fopenmp-targets", "-fsycl")) for word in words):
        return None
    try:
        listing = process.capture(
            [*words, "--cuda-device-only", "-M"],
            cwd=Path(call.cwd),
            env=call.variables | _ENVIRONMENT,
            timeout=MAX_SECONDS,
        )
    except (GpusleuthError, OSError):
        return None
    names = depfile.prerequisites(os.fsdecode(listing.stdout))
    return {absolute(call.cwd, name) for name in names} or None
