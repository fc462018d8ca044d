"""What `bisect` returns."""

from typing import Literal

from gpusleuth.diff.result import DiffResult
from gpusleuth.records import Record, Result
from gpusleuth.search.answers import Check
from gpusleuth.search.verdicts.metric import Shift
from gpusleuth.spaces.explanation import Cause, Culprit, Link, Mention

Status = Literal[
    "found",
    "planned",
    "ambiguous",
    "good-fails",
    "bad-passes",
    "no-tests",
    "no-culprit",
    "unbuildable",
    "machine-unhealthy",
    "running",
    "paused",
]
Mode = Literal["script", "interactive", "hybrid"]


class Step(Record, frozen=True):
    """One build and the runs made on it. `runs` counts those that gave a verdict."""

    sha: str
    verdict: Literal["good", "bad", "skip"]
    reason: str
    runs: int
    failures: int
    log: str | None
    phase: Literal["triage", "search", "confirm", "mark"] = "search"
    submodule: str | None = None
    clean: bool = False
    seconds: float = 0.0
    build_log: str | None = None
    #: The median of `--metric`.
    metric: float | None = None
    #: Its place on the range's line, where the older end is 0; None off that line.
    position: int | None = None
    #: The earlier commits that were reverted for this step.
    reverted: tuple[str, ...] = ()


class Belief(Record, frozen=True):
    """The chance that the culprit's position is after `after`, and no later than `up_to`."""

    after: int
    up_to: int
    probability: float


class StagePlan(Record, frozen=True):
    name: str
    rebuilt: bool


class Plan(Record, frozen=True):
    good: str
    bad: str
    commits: int
    #: Commits on the line that is searched first, and those of them that may be probed.
    line_length: int
    suspects: int
    steps: int
    stages: tuple[StagePlan, ...]
    disk_bytes: int
    #: Whether `disk_bytes` and `seconds` come from an earlier run's builds.
    measured: bool = False
    seconds: float | None = None
    #: What is searched. `good`, `bad` and each `sha` hold the id of one.
    noun: str = "commit"
    #: The limit of the cache of downloaded packages, where the search fills it.
    download_bytes: int = 0
    #: Why the ends are not the ones that were given.
    note: str = ""


class KeptBuild(Record, frozen=True):
    sha: str
    path: str
    #: None on a worker, and for the user's own checkout.
    bytes: int | None
    worker: str | None = None


class BisectResult(Result, frozen=True, kw_only=True):
    status: Status
    plan: Plan
    mode: Mode
    #: Why the run ended as it did, where that is not `found`.
    reason: str = ""
    run: str | None = None
    find_fix: bool = False
    culprit: Culprit | None = None
    #: Further commits that must also go before the bad end passes.
    other_culprits: tuple[Culprit, ...] = ()
    #: What was found, from coarse to fine.
    chain: tuple[Link, ...] = ()
    proof: tuple[Check, ...] = ()
    #: The merges and submodule bumps that brought the culprit in, outermost first.
    via: tuple[Mention, ...] = ()
    #: For a merge that is itself the culprit: its sides, each of which is fine alone.
    sides: tuple[Mention, ...] = ()
    candidates: tuple[str, ...] = ()
    confidence: float | None = None
    seed: int | None = None
    signature: str | None = None
    shift: Shift | None = None
    steps: tuple[Step, ...] = ()
    #: The points that the search tested, without the ends and the proof, and those it skipped.
    steps_taken: int = 0
    steps_skipped: int = 0
    #: All of them: the ends, the steps, retries and the proof.
    builds: int = 0
    posterior: tuple[Belief, ...] = ()
    likely_cause: tuple[Cause, ...] = ()
    kernels: DiffResult | None = None
    #: A shell line that shows the failure at the culprit, and one that repeats this bisect.
    reproduce: str | None = None
    command: str = ""
    #: The step that an interactive run has paused at.
    awaiting: str | None = None
    #: The folder of the record and the logs, and its size.
    folder: str | None = None
    folder_bytes: int = 0
    kept: tuple[KeptBuild, ...] = ()
    warnings: tuple[str, ...] = ()
    next_steps: tuple[str, ...] = ()


class Removed(Result, frozen=True):
    """What `bisect reset` returns."""

    run: str
