"""Decide whether a diff fails a check that lets harmless changes pass."""

from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from gpusleuth import units
from gpusleuth.diff.result import DiagnosisKind, DiffResult, Gate
from gpusleuth.errors import InputError

CHOICES = ("worse", *get_args(DiagnosisKind))


def check_request(fail_on: Sequence[str]) -> None:
    for kind in fail_on:
        if kind not in CHOICES:
            raise InputError(
                f"--fail-on {kind} names no diagnosis.", f"Choose from: {', '.join(CHOICES)}."
            )


def with_gate(result: DiffResult, fail_on: Sequence[str]) -> DiffResult:
    if not fail_on:
        return result
    kinds = list(dict.fromkeys(fail_on))
    worse = {diagnosis.kind for diagnosis in result.diagnoses if diagnosis.effect == "worse"}
    if failing := sorted(worse if "worse" in kinds else worse.intersection(kinds)):
        gate = Gate(kinds, "failed", f"worse in {', '.join(failing)}")
    elif result.unread:
        gate = Gate(kinds, "undecided", "some device code was not compared")
    elif name := _undiagnosed(result):
        gate = Gate(kinds, "undecided", f"{name} changed as PTX, and diagnoses need machine code")
    elif result.kernels and all(k.status in ("added", "removed") for k in result.kernels):
        gate = Gate(kinds, "undecided", "no function is on both sides")
    elif "occupancy" in kinds and _lacks_occupancy(result):
        gate = Gate(kinds, "undecided", "the occupancy of this code is not known")
    else:
        added = sum(kernel.status == "added" for kernel in result.kernels)
        unjudged = f", leaving aside {units.count(added, 'new function')}" if added else ""
        gate = Gate(kinds, "passed", f"no such diagnosis is worse{unjudged}")
    return replace(result, gate=gate)


def _lacks_occupancy(result: DiffResult) -> bool:
    sides = (kernel.resources.after for kernel in result.kernels)
    return result.status == "changed" and all(not s or s.occupancy is None for s in sides)


def _undiagnosed(result: DiffResult) -> str | None:
    """Machine code of the same function speaks for its PTX."""
    judged = {kernel.name for kernel in result.kernels if kernel.isa != "ptx"}
    changed = (k for k in result.kernels if k.status == "changed" and k.name not in judged)
    return next((kernel.demangled for kernel in changed), None)
