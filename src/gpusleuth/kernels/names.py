"""Symbol names: what in them is stable, how they read, and which of them a pattern selects."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from gpusleuth import process, tools

# nvcc puts a hash of the source's path and contents into the names of what has internal linkage.
_HASHED_IDENTIFIER = re.compile(r"(\d+)(_GLOBAL__N_|_INTERNAL_)")
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_UNIT_HASH = re.compile(r"(?:(?<=__hip_cuid_)|(?<=[._]intern[._])|(?<=[._]static[._]))[0-9a-f]{8,}")
# Compilers number these as they meet them, so that only their contents identify them.
_NUMBERED = re.compile(r"\$str|_?[._$]+str\b|_?\$_str|\.L|__unnamed|__hip_cuid_|__local_depot|$")


def stable_name(name: str) -> str:
    """The name without the hashes that differ from build to build."""
    if static := _STATIC_PREFIX.match(name):
        name = name[static.end() + int(static[1]) :]
    kept = ""
    while found := _HASHED_IDENTIFIER.search(name):
        # The digits before the identifier's length may be the end of the identifier before it.
        length = int(found[1][-3:] if found[1][-3:-2] == "1" else found[1][-2:])
        kept += name[: found.start()] + found[2]
        name = name[max(found.end(1) + length, found.end()) :]
    return _UNIT_HASH.sub("", kept + name)


def identifies(name: str) -> bool:
    """Whether the same name in two builds means the same thing."""
    return not _NUMBERED.match(name)


def demangle(names: Iterable[str]) -> dict[str, str]:
    """Names stay as they are without c++filt."""
    readable = {name: name for name in names}
    mangled = {name: found[0] for name in readable if (found := re.search(r"_Z[\w.$]+\Z", name))}
    if mangled and (program := tools.find("c++filt")):
        request = "\n".join(mangled.values()).encode()
        answer = process.capture([program, "--no-recurse-limit"], stdin=request, check=False)
        if len(lines := answer.text.splitlines()) == len(mangled):
            readable.update(zip(mangled, lines, strict=True))
    return readable


def bare_name(demangled: str) -> str:
    """`void ns::scale<4>(float*)` gives `ns::scale`."""
    head = re.split("[<(]", demangled.replace("(anonymous namespace)::", ""), maxsplit=1)[0]
    return head.rpartition(" ")[2]


def matches(patterns: Sequence[str], name: str, demangled: str) -> bool:
    """A glob may leave out the return type, the parameters and the template arguments."""
    bare = bare_name(demangled)
    signature = demangled.removeprefix("void ")
    spellings = {name, demangled, signature, signature.rpartition("(")[0] or signature}
    spellings |= {bare, bare.rpartition("::")[2]}
    return any(text == glob or fnmatchcase(text, glob) for glob in patterns for text in spellings)
