"""What a run was asked to do. It is stored with the run, so a resumed run asks the same."""

from typing import Literal

from gpusleuth.records import Record
from gpusleuth.workspace.recipe import Recipe
from gpusleuth.workspace.worktree import Pins, Revision

#: What decides a commit: the test, a number that it prints, the build, the machine code, the user.
Goal = Literal["test", "metric", "build", "kernel", "manual"]

SEED_PLACEHOLDER = "{seed}"
DEFAULT_CONFIDENCE = 0.99
DEFAULT_SLOTS = 4
DEFAULT_TRIAGE_SECONDS = 1800.0


class Settings(Record, frozen=True, omit_defaults=True):
    """`old` is an ancestor of `new`, and the good end unless a fix is sought."""

    repository: str
    old: str
    new: str
    goal: Goal
    recipe: Recipe
    #: Only commits that touch one of these are suspects; empty for all commits.
    paths: tuple[str, ...] = ()
    #: Those given with `--path`, and the file that the recipe came from.
    chosen_paths: tuple[str, ...] = ()
    recipe_file: str | None = None
    #: The stages to rebuild at every step; None for those that a step touches.
    stages: tuple[str, ...] | None = None
    kernel: str | None = None
    when: str | None = None
    find_fix: bool = False
    first_parent: bool = False
    in_place: bool = False
    interactive: bool = False
    always_clean: bool = False
    confidence: float = DEFAULT_CONFIDENCE
    triage_seconds: float = DEFAULT_TRIAGE_SECONDS
    slots: int = DEFAULT_SLOTS
    jobs: int | None = None
    scheduler: str | None = None
    resource: str | None = None
    skipped_checks: tuple[str, ...] = ()

    @property
    def good(self) -> Revision:
        return Revision(self.new if self.find_fix else self.old)

    @property
    def bad(self) -> Revision:
        return Revision(self.old if self.find_fix else self.new)

    @property
    def pins(self) -> Pins:
        return Pins(self.bad.commit, self.recipe.test.pin)

    @property
    def has_seed(self) -> bool:
        is_run = self.goal in ("test", "metric")
        return is_run and SEED_PLACEHOLDER in (self.recipe.test.command or "")

    @property
    def is_deterministic(self) -> bool:
        """Whether one look at a commit settles it."""
        return self.goal in ("build", "kernel", "manual")
