"""What a run was asked to do. It is stored with the run, so a resumed run asks the same."""

from typing import Any

from gpusleuth.records import Record
from gpusleuth.search.settings import (
    DEFAULT_CONFIDENCE,
    DEFAULT_SLOTS,
    DEFAULT_TRIAGE_SECONDS,
    Goal,
    SearchSettings,
)
from gpusleuth.search.space import SearchSpace
from gpusleuth.search.verdicts.judge import Criterion
from gpusleuth.workspace.overlay import Overlay, Pin
from gpusleuth.workspace.recipe import Recipe

SEED_PLACEHOLDER = "{seed}"
COMMITS = "commits"


class Asked(Record, frozen=True):
    """The ends that the user gave. Those that are searched may come to differ."""

    good: str | None
    bad: str


class Settings(Record, frozen=True, omit_defaults=True):
    """`old` and `new` name the ends. `old` is the good one, unless a fix is sought."""

    #: The folder that the run belongs to. For commits, it is their checkout.
    repository: str
    old: str
    new: str
    goal: Goal
    recipe: Recipe
    #: Only commits that touch one of these are searched; empty for all commits.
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
    #: The kind of space, and what that reads beyond the fields above. It must be plain JSON.
    kind: str = COMMITS
    arguments: dict[str, Any] = {}
    #: What chooses that kind and its ends on the command line, after `gpusleuth bisect`.
    words: tuple[str, ...] = ()
    #: In a chain: what the search before this one looked for.
    earlier: Criterion | None = None
    #: Where the commands run, for a kind that checks nothing out.
    working_folder: str | None = None
    #: None where the ends are fixed.
    asked: Asked | None = None
    #: None: only the recipe's pins, which come from the bad end.
    laid_over: Overlay | None = None
    #: Of what the recipe file said at the start.
    recipe_digest: str | None = None
    #: Clones of the repositories that the project pins.
    dependencies: tuple[str, ...] = ()
    hunks: bool = False

    @property
    def good(self) -> str:
        return self.new if self.find_fix else self.old

    @property
    def bad(self) -> str:
        return self.old if self.find_fix else self.new

    @property
    def overlay(self) -> Overlay:
        if self.laid_over is not None:
            return self.laid_over
        return Overlay(tuple(Pin(self.bad, path) for path in self.recipe.test.pin))

    @property
    def has_seed(self) -> bool:
        is_run = self.goal in ("test", "metric")
        return is_run and SEED_PLACEHOLDER in (self.recipe.test.command or "")

    def for_search(self, space: SearchSpace) -> SearchSettings:
        test = self.recipe.test
        return SearchSettings(
            old=space.old,
            new=space.new,
            goal=self.goal,
            find_fix=self.find_fix,
            confidence=self.confidence,
            triage_seconds=self.triage_seconds,
            timeout=test.timeout,
            expect=test.expect,
            earlier=self.earlier,
            skipped_checks=self.skipped_checks,
            has_build=bool(self.recipe.stages),
            has_seed=self.has_seed,
            has_health_command=test.health is not None,
            always_clean=self.always_clean,
            in_place=self.in_place,
            interactive=self.interactive,
            slots=self.slots,
            jobs=self.jobs or 1,
            is_remote=self.scheduler is not None,
        )
