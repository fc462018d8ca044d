"""Compare versions of both worlds. conda's need not follow PEP 440: `2024a`, `9e`, `1.1.1w`."""

import fnmatch
import itertools
import operator
import re

_Part = tuple[int, int, str]
_ZERO: _Part = (2, 0, "")
_PARTS_COMPARED = 16
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}


def conda_key(version: str) -> tuple[_Part, ...]:
    """Letters come before any number, `dev` first; only `post` comes after."""
    epoch, _, rest = version.lower().rpartition("!")
    parts: list[_Part] = []
    for field in [epoch or "0", *re.split(r"[._+-]", rest)]:
        runs = re.findall(r"\d+|[a-z]+", field if field[:1].isdigit() else f"0{field}")
        # Fields line up only if each has as many runs.
        parts += itertools.islice(itertools.chain(map(_part, runs), itertools.repeat(_ZERO)), 4)
    return (*parts, *[_ZERO] * (4 * _PARTS_COMPARED - len(parts)))


def _part(run: str) -> _Part:
    if run.isdigit():
        return 2, int(run), ""
    return {"dev": 0, "post": 3}.get(run, 1), 0, run


def conda_admits(constraint: str, version: str, build: str) -> bool:
    """`constraint` follows the name in a package's `depends`, such as `>=1.2,<2.0a0 cuda*`."""
    versions, _, builds = constraint.strip().partition(" ")
    if builds and build and not fnmatch.fnmatchcase(build, builds.strip()):
        return False
    alternatives = (versions or "*").split("|")
    return any(all(_holds(term, version) for term in each.split(",")) for each in alternatives)


def _holds(term: str, version: str) -> bool:
    sign = term[: len(term) - len(term.lstrip("<>=!~"))]
    bound = term[len(sign) :].rstrip(".*")
    is_under = f"{version}.".startswith(f"{bound}.") or not bound
    if sign == "=" or (term.endswith("*") and sign in ("", "==", "!=")):
        return is_under != (sign == "!=")
    if sign == "~=":
        return _holds(f">={bound}", version) and _holds(f"={bound.rpartition('.')[0]}", version)
    return bool(_COMPARISONS.get(sign, operator.eq)(conda_key(version), conda_key(bound)))
