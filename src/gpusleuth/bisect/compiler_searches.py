"""Start the searches below a commit: of objects, and of compiler passes."""

from pathlib import Path
from typing import Unpack

from msgspec.structs import replace

from gpusleuth.bisect import runs
from gpusleuth.bisect.keywords import takes_options
from gpusleuth.bisect.option_table import OWN_STAGE, SearchOptions
from gpusleuth.bisect.other_kinds import settings_in
from gpusleuth.bisect.result import BisectResult
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.spaces.objects import mixing, planning
from gpusleuth.spaces.objects import space as objects
from gpusleuth.spaces.passes import survey
from gpusleuth.spaces.passes.pipeline import PLACEHOLDER, Pipeline
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.recipe import Stage

_OUTPUT = "{build}"
_ALL_OUTPUT = f"{_OUTPUT}/**/*"


def objects_settings(
    good: str | Path, bad: str | Path, folder: str | Path | None, options: SearchOptions
) -> Settings:
    plan = planning.plan_for(good, bad)
    artifacts = [
        f"{_OUTPUT}/{glob.removeprefix(f'{_OUTPUT}/')}" for glob in options.get("artifacts") or ()
    ]
    if options.get("kernel") and not artifacts:
        artifacts = [_ALL_OUTPUT]
    words = [objects.KIND, plan.good, plan.bad]
    settings = settings_in(
        folder,
        options | {"artifacts": artifacts},
        kind=objects.KIND,
        words=words,
        arguments=objects.arguments_for(plan),
    )
    commands = [options.get("configure"), options.get("build"), options.get("test")]
    if settings.goal not in ("kernel", "manual") and _OUTPUT not in str(commands):
        raise InputError(
            f"No command has {_OUTPUT}, so the test would not run the mix of the two builds.",
            f"Write {_OUTPUT} in place of the build folder, as in --test '{_OUTPUT}/tests/run'.",
        )
    stages = (Stage(OWN_STAGE, build=mixing.build_command()), *settings.recipe.stages)
    return replace(settings, recipe=replace(settings.recipe, stages=stages))


def passes_settings(
    folder: str | Path | None, options: SearchOptions, *, dry_run: bool
) -> Settings:
    """Unless `dry_run`, this builds once to count the passes."""
    commands = [options.get("configure"), options.get("build")]
    if not any(PLACEHOLDER in (command or "") for command in commands):
        raise InputError(
            f"No build command has {PLACEHOLDER}, so no pass could be left out.",
            f"Put it among the compiler's flags: 'clang -O2 {PLACEHOLDER} x.c -o {_OUTPUT}/x'.",
        )
    if options.get("kernel") and not options.get("artifacts"):
        options = options | {"artifacts": [_ALL_OUTPUT]}
    settings = settings_in(folder, options, kind=survey.KIND, words=[survey.KIND], arguments={})
    return survey.in_settings(Pipeline("clang"), settings) if dry_run else survey.surveyed(settings)


@takes_options(SearchOptions)
def bisect_objects(
    good_build: str | Path,
    bad_build: str | Path,
    *,
    repo: str | Path | None = None,
    dry_run: bool = False,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[SearchOptions],
) -> BisectResult:
    """Find the objects that carry a failure, and then the flag and the compiler pass.

    In the commands, which run in `repo`, `{build}` becomes a mix of the two build folders.
    """
    settings = objects_settings(good_build, bad_build, repo, options)
    return runs.plan(settings) if dry_run else runs.start(settings, name, listener)


@takes_options(SearchOptions)
def bisect_passes(
    *,
    repo: str | Path | None = None,
    dry_run: bool = False,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[SearchOptions],
) -> BisectResult:
    """Find the compiler pass at which a failure begins. `{flags}` in `build` limits the passes."""
    settings = passes_settings(repo, options, dry_run=dry_run)
    return runs.plan(settings) if dry_run else runs.start(settings, name, listener)
