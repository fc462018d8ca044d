"""Each option of `bisect`, declared once: its keyword, its type and an `Option`.

The flags, the API's keywords, the MCP arguments and the repeat command are all made from these.
`gpusleuth --help` imports this module, so it imports only the standard library.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_args, get_origin

if TYPE_CHECKING:
    from gpusleuth.spaces.settings import Settings

#: The name of a stage that a kind of search adds, and that no flag describes.
OWN_STAGE = "(prepare)"


@dataclass(frozen=True)
class Option:
    flag: str
    metavar: str | None
    help: str
    #: The option's value in a run's settings.
    read: "Callable[[Settings], Any]"
    #: What an MCP client is told, where the help alone would not do.
    for_agents: str | None = None
    offered_to_agents: bool = True
    default: float | None = None
    #: Whether the flag refuses zero and less. A count always does.
    positive: bool = False
    #: The least that a count may be.
    least: int = 1
    #: For a switch whose flag takes a word: the word for off, and the word for on.
    words: tuple[str, str] | None = None
    #: Whether it overrides a key of the recipe.
    in_recipe: bool = False


def _of_only_stage(settings: "Settings", command: str) -> str | None:
    """Flags describe one stage, so several stages can only have come from the recipe file."""
    stages = [stage for stage in settings.recipe.stages if stage.name != OWN_STAGE]
    return getattr(stages[0], command) if len(stages) == 1 else None


class SearchOptions(TypedDict, total=False):
    """The options of every kind of search. None, like a key that is left out, is the default."""

    test: Annotated[
        str | None,
        Option(
            "--test",
            "CMD",
            "Run the test; {seed} becomes a seed.",
            lambda run: run.recipe.test.command,
            for_agents="A shell line; {seed} becomes a seed.",
            in_recipe=True,
        ),
    ]
    configure: Annotated[
        str | None,
        Option(
            "--configure",
            "CMD",
            "Configure the build.",
            lambda run: _of_only_stage(run, "configure"),
            for_agents="A shell line that configures the build.",
            in_recipe=True,
        ),
    ]
    build: Annotated[
        str | None,
        Option(
            "--build",
            "CMD",
            "Build. With no test, seek a build failure.",
            lambda run: _of_only_stage(run, "build"),
            for_agents="A shell line. With no test, seek its failure.",
            in_recipe=True,
        ),
    ]
    timeout: Annotated[
        float | None,
        Option(
            "--timeout",
            "SECONDS",
            "Limit one run of the test.",
            lambda run: run.recipe.test.timeout,
            for_agents="Seconds allowed for one run of the test.",
            in_recipe=True,
        ),
    ]
    expect: Annotated[
        str | None,
        Option(
            "--expect",
            "REGEX",
            "What the regression prints.",
            lambda run: run.recipe.test.expect,
            for_agents="A regex for what the regression prints.",
            in_recipe=True,
        ),
    ]
    line_format: Annotated[
        str | None,
        Option(
            "--line-format",
            "REGEX",
            "The test's own result line, as in `logs`.",
            lambda run: run.recipe.test.line_format,
            for_agents="A regex for the test's own result line: groups name, passed, failed.",
            in_recipe=True,
        ),
    ]
    health: Annotated[
        str | None,
        Option(
            "--health",
            "CMD",
            "Check the machine after a hang or a GPU fault.",
            lambda run: run.recipe.test.health,
            for_agents="A shell line that checks the machine.",
            in_recipe=True,
        ),
    ]
    metric: Annotated[
        str | None,
        Option(
            "--metric",
            "REGEX",
            "Seek a shift in the number that this captures.",
            lambda run: run.recipe.test.metric,
            for_agents="A regex that captures a number that shifted.",
            in_recipe=True,
        ),
    ]
    artifacts: Annotated[
        Sequence[str],
        Option(
            "--artifact",
            "GLOB",
            "Machine code to diff.",
            lambda run: run.recipe.artifacts,
            for_agents="Globs of built device code to diff.",
            in_recipe=True,
        ),
    ]
    kernel: Annotated[
        str | None,
        Option(
            "--kernel",
            "PATTERN",
            "Judge these kernels, in place of a test.",
            lambda run: run.kernel,
            for_agents="A glob of kernels to judge, with no test.",
        ),
    ]
    when: Annotated[
        str | None,
        Option(
            "--when",
            "CONDITION",
            "changed, or such as registers>64, spills>0.",
            lambda run: run.when,
            for_agents="With kernel: changed, or such as registers>64.",
        ),
    ]
    always_clean: Annotated[
        bool,
        Option(
            "--builds",
            None,
            "How steps are built.",
            lambda run: run.always_clean,
            words=("incremental", "clean"),
        ),
    ]
    interactive: Annotated[
        bool,
        Option(
            "--interactive",
            None,
            "Show each step, and ask for its verdict.",
            lambda run: run.interactive,
            for_agents="Pause at each step for bisect_mark.",
        ),
    ]
    confidence: Annotated[
        float | None,
        Option("--confidence", None, "How sure to be.", lambda run: run.confidence, default=0.99),
    ]
    triage_seconds: Annotated[
        float | None,
        Option(
            "--triage-budget",
            "SECONDS",
            "Test time to spend on each end, looking for a rare failure.",
            lambda run: run.triage_seconds,
            for_agents="Seconds of testing to spend on each end, looking for a rare failure.",
            default=1800.0,
            positive=True,
        ),
    ]
    skip_checks: Annotated[
        Sequence[str],
        Option(
            "--skip-check",
            "NAME",
            "Leave this check out of the proof, such as revert.",
            lambda run: run.skipped_checks,
            for_agents="Checks to leave out of the proof.",
        ),
    ]
    jobs: Annotated[
        int | None, Option("--jobs", "N", "Run this many probes at once.", lambda run: run.jobs)
    ]
    slots: Annotated[
        int | None,
        Option(
            "--slots",
            "N",
            "Keep up to N builds.",
            lambda run: run.slots,
            for_agents="How many builds to keep.",
            default=4,
            least=2,
        ),
    ]
    scheduler: Annotated[
        str | None,
        Option(
            "--scheduler",
            "ADDRESS",
            "Probe on this Dask scheduler's workers.",
            lambda run: run.scheduler,
            for_agents="The address of a Dask scheduler to run on.",
        ),
    ]
    resource: Annotated[
        str | None,
        Option(
            "--resource",
            "TAG",
            "Use only the workers with this resource.",
            lambda run: run.resource,
        ),
    ]


class Options(SearchOptions, total=False):
    """The options of a search through commits."""

    #: Every command has `--repo`, so it needs no `Option`.
    repo: str | Path | None
    recipe: Annotated[
        str | Path | None,
        Option(
            "--recipe",
            None,
            "Read this, not gpusleuth.toml.",
            lambda run: run.recipe_file,
            for_agents="A recipe to read in place of gpusleuth.toml.",
        ),
    ]
    paths: Annotated[
        Sequence[str],
        Option(
            "--path",
            "PATH",
            "Suspect only its commits.",
            lambda run: run.chosen_paths,
            for_agents="Suspect only commits that touch these.",
        ),
    ]
    pins: Annotated[
        Sequence[str],
        Option(
            "--pin",
            "[REV:]PATH",
            "Keep this path as the bad end, or REV, has it.",
            lambda run: run.recipe.test.pin,
            for_agents="Paths kept at the bad end's version, or REV:PATH for another commit's.",
            in_recipe=True,
        ),
    ]
    copies: Annotated[
        Sequence[str],
        Option(
            "--copy",
            "PATH",
            "Take this from the working copy, tracked or not.",
            lambda run: run.overlay.copied,
            for_agents="Paths taken from the working copy, such as an untracked reproducer.",
        ),
    ]
    patches: Annotated[
        Sequence[str],
        Option(
            "--patch",
            "FILE|REV",
            "Apply this fix to the commits that lack it.",
            lambda run: [patch.name for patch in run.overlay.patches],
            for_agents="Patch files or commits that old commits need in order to build.",
        ),
    ]
    stages: Annotated[
        Sequence[str],
        Option(
            "--stage",
            "NAME",
            "Rebuild only this stage.",
            lambda run: run.stages,
            for_agents="Rebuild only these stages of the recipe.",
        ),
    ]
    dependencies: Annotated[
        Sequence[str],
        Option(
            "--dependency",
            "DIR",
            "Go on in this clone, if the culprit moves its pin.",
            lambda run: run.dependencies,
            for_agents="Clones of pinned dependencies, to search if the culprit moves their pin.",
        ),
    ]
    hunks: Annotated[
        bool,
        Option(
            "--hunks",
            None,
            "Find by experiment which of the culprit's hunks it takes.",
            lambda run: run.hunks,
        ),
    ]
    in_place: Annotated[
        bool,
        Option(
            "--in-place",
            None,
            "Use this checkout and its warm build folders.",
            lambda run: run.in_place,
            offered_to_agents=False,
        ),
    ]
    first_parent: Annotated[
        bool, Option("--first-parent", None, "Do not enter merges.", lambda run: run.first_parent)
    ]
    find_fix: Annotated[
        bool,
        Option(
            "--find-fix", None, "Find the commit that made the test pass.", lambda run: run.find_fix
        ),
    ]


@dataclass(frozen=True)
class Declared:
    """One row of a table. `kind` is bool, int, float, str, Path, or tuple where a flag repeats."""

    keyword: str
    kind: type
    option: Option


def declared_in(table: type) -> list[Declared]:
    """The rows of `SearchOptions`, or of a table that extends it."""
    rows = []
    for keyword, annotation in table.__annotations__.items():
        accepted, *notes = get_args(annotation) or (annotation,)
        for note in notes:
            if isinstance(note, Option):
                rows.append(Declared(keyword, _kind(accepted), note))
    return rows


def with_defaults(options: SearchOptions) -> dict[str, Any]:
    filled: dict[str, Any] = dict(options)
    for row in declared_in(SearchOptions):
        if row.option.default is not None and not filled.get(row.keyword):
            filled[row.keyword] = row.option.default
    return filled


def _kind(accepted: Any) -> type:
    if get_origin(accepted) is Sequence:
        return tuple
    alternatives: tuple[type, ...] = get_args(accepted) or (accepted,)
    return Path if Path in alternatives else alternatives[0]
