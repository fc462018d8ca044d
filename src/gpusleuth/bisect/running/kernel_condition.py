"""Judge a commit by its machine code, in the artifacts that its build left."""

import operator
import re
from collections.abc import Sequence
from pathlib import Path

from gpusleuth import storage
from gpusleuth.errors import InputError
from gpusleuth.testlog.outcome import Outcome

_CONDITION = re.compile(r"\s*([a-z_-]+)\s*(<=|>=|==|!=|<|>)\s*(\d+(?:\.\d+)?)\s*%?\s*")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
#: By the name in a condition, the field of a kernel's resources.
_QUANTITIES = {
    "registers": "registers",
    "spills": "spills",
    "occupancy": "occupancy",
    "shared": "shared_memory",
    "local": "local_memory",
}
_HOLDS = Outcome(1, 0.0, lines=("the condition of --when holds",))
_DOES_NOT_HOLD = Outcome(0, 0.0)


def check_request(pattern: str | None, when: str | None, artifacts: Sequence[str]) -> None:
    if not pattern or not when:
        raise InputError(
            "--kernel and --when go together.", "Try --kernel '*gemm*' --when changed."
        )
    parsed = _CONDITION.fullmatch(when)
    if when != "changed" and not (parsed and parsed[1] in _QUANTITIES):
        raise InputError(
            f"--when {when!r} is not a condition.",
            f"Use `changed`, or compare {', '.join(_QUANTITIES)} with a number: 'registers>64'.",
        )
    if not artifacts:
        raise InputError(
            "--kernel needs to know where the build leaves its machine code.",
            "Add --artifact GLOB, such as --artifact 'build/*.so'.",
        )


def examine(artifacts: Path, at_good_end: Path, pattern: str, when: str) -> Outcome:
    """It "fails" where the condition holds. Raises InputError where there is nothing to judge."""
    from gpusleuth.diff.files import diff_files, kernel_resources

    if not artifacts.exists():
        raise InputError("The build left no file that --artifact matches.", "Check that pattern.")
    if parsed := _CONDITION.fullmatch(when):
        found = kernel_resources(artifacts, kernel=[pattern])
        values = [getattr(kernel.resources, _QUANTITIES[parsed[1]]) for kernel in found]
        known = [value for value in values if value is not None]
        if not known:
            raise InputError(f"The artifacts do not tell the {parsed[1]} of {pattern}.")
        holds = any(_COMPARISONS[parsed[2]](value, float(parsed[3])) for value in known)
        return _HOLDS if holds else _DOES_NOT_HOLD
    dumps = artifacts.with_name(f"{artifacts.name}-dumps")
    try:
        result = diff_files(at_good_end, artifacts, kernel=[pattern], top=1, dumps=dumps)
    finally:
        storage.remove(dumps)
    if result.status == "incomplete":
        raise InputError(
            f"Device code in the artifacts cannot be compared: {result.unread[0].what}.",
            "Point --artifact at linked programs or libraries.",
        )
    return _HOLDS if result.status == "changed" else _DOES_NOT_HOLD
