"""What `gpusleuth stale` returns."""

from typing import Literal

from gpusleuth.records import Record, Result

Kind = Literal[
    "undeclared-include",
    "undeclared-input",
    "undeclared-tool",
    "undeclared-linker-script",
    "undeclared-output",
    "ordering-only",
    "missing-edge",
    "wrong-depfile",
    "mtime-backwards",
    "future-time",
    "leftover-header",
    "shadowed-header",
    "unchecked-glob",
    "configure-input",
    "unexplained-difference",
    "not-rebuilt",
    "appeared-header",
    "leftover-member",
    "changed-command",
    "false-cache-hit",
]
Certainty = Literal["confirmed", "suspect"]
Status = Literal["faults", "unverified", "clean"]


class Finding(Record, frozen=True):
    """`stale` is False for a latent fault, and None where the evidence does not say."""

    kind: Kind
    output: str | None
    input: str | None
    stale: bool | None
    certainty: Certainty
    why: str
    fix: str
    #: `FILE:LINE` of the command or rule to change.
    location: str | None = None


class Unchecked(Record, frozen=True):
    output: str
    why: str


class Input(Record, frozen=True):
    """`newer` is None where the input or the output does not exist."""

    path: str
    newer: bool | None
    note: str = ""


class Explanation(Record, frozen=True):
    """One output's inputs, by the way in which the build tool knows of them."""

    output: str
    command: str
    built: str | None
    will_rebuild: bool
    declared: tuple[Input, ...]
    order_only: tuple[Input, ...]
    discovered: tuple[Input, ...]
    undeclared: tuple[Input, ...]


class Repair(Record, frozen=True):
    """What `--fix` did. Leftovers are kept under `kept_in`, and not destroyed."""

    mended: bool
    rebuilt: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    kept_in: str | None = None
    log: str | None = None
    #: What could be neither checked nor rebuilt, where that alone keeps `mended` false.
    unchecked: tuple[Unchecked, ...] = ()


class StaleResult(Result, frozen=True, kw_only=True):
    status: Status
    build_dir: str
    tool: Literal["ninja", "make"]
    steps: int
    audited: bool
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]
    explanation: Explanation | None = None
    repair: Repair | None = None
    warnings: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        if self.repair and self.repair.unchecked:
            return 3
        return int(not self.repair.mended if self.repair else self.status == "faults")
