"""A finding while it is still tied to the graph."""

from dataclasses import dataclass

from gpusleuth.stale.graph import Step
from gpusleuth.stale.result import Kind


@dataclass(frozen=True)
class Fault:
    kind: Kind
    step: Step | None
    input: str | None
    #: What is wrong with the graph.
    cause: str
    stale: bool | None = False
    confirmed: bool = False
    #: Why it is, or is not, taken to be stale now.
    evidence: str = ""
    #: The cause is an event and no flaw in the rules: once shown harmless, it is dropped.
    passing: bool = False
    #: It rests on what the step is thought to read, which a trace can overrule.
    from_read: bool = False
    #: The other step concerned: the one that makes or writes the input.
    maker: Step | None = None
    location: str | None = None
    #: The file that is out of date, where configuring made it and so no step did.
    output: str | None = None

    @property
    def needs_rebuild(self) -> bool:
        return self.stale is not False

    @property
    def needs_configuring(self) -> bool:
        return self.step is None or self.kind in ("unchecked-glob", "leftover-header")
