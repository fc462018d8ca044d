"""Check what the user asked for, and merge it with the recipe into a run's settings."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, get_args

from msgspec.structs import replace

from gpusleuth.bisect.running import kernel_condition
from gpusleuth.errors import InputError
from gpusleuth.events import Listener
from gpusleuth.git import Repository
from gpusleuth.search.answers import CheckName
from gpusleuth.spaces.commits import ends
from gpusleuth.spaces.commits.graph import GitSource
from gpusleuth.spaces.settings import (
    DEFAULT_CONFIDENCE,
    DEFAULT_SLOTS,
    DEFAULT_TRIAGE_SECONDS,
    Goal,
    Settings,
)
from gpusleuth.workspace import in_place
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.adopt import stages_from
from gpusleuth.workspace.cmake_folder import CMakeFolder
from gpusleuth.workspace.recipe import Recipe, Stage

_BUILD_DIR = re.compile(r"""\bcmake\b[^;&|]*?\s(?:-B\s*|--build\s+)["']?([\w./+-]+)""")


class Options(TypedDict, total=False):
    """The flags of `gpusleuth bisect`. None, like a key that is left out, means the default."""

    repo: str | Path | None
    recipe: str | Path | None
    test: str | None
    configure: str | None
    build: str | None
    timeout: float | None
    expect: str | None
    health: str | None
    metric: str | None
    paths: Sequence[str]
    pins: Sequence[str]
    artifacts: Sequence[str]
    stages: Sequence[str]
    kernel: str | None
    when: str | None
    in_place: bool
    interactive: bool
    first_parent: bool
    find_fix: bool
    always_clean: bool
    confidence: float | None
    triage_seconds: float | None
    slots: int | None
    jobs: int | None
    scheduler: str | None
    resource: str | None
    skip_checks: Sequence[str]


def settings_for(good: str, bad: str | None, options: Options, listener: Listener) -> Settings:
    _check_numbers(options)
    repository = Repository.around(options.get("repo"))
    recipe_file = recipes.locate(repository.root, options.get("recipe"))
    bad = bad or "HEAD"
    if head := in_place.lent_from(repository):
        listener.warn(
            f"An --in-place run has moved this checkout from {head}. If that run was killed, "
            "`gpusleuth bisect resume`, `reset` or a new run brings it back."
        )
        good, bad = (in_place.as_before_lending(end, head) for end in (good, bad))
        recipe = in_place.recipe_before_lending(repository, head, recipe_file)
    else:
        recipe = recipes.find(repository.root, recipe_file)
    recipe = _with_flags(recipe, options, repository)
    goal = _goal(recipe, options)
    find_fix = options.get("find_fix", False)
    old, new = ends.resolve(repository, good, bad, find_fix=find_fix, listener=listener)
    if options.get("in_place"):
        _check_in_place(repository, options)
        recipe = _able_to_build_elsewhere(recipe, repository, listener)
    settings = Settings(
        str(repository.root),
        old,
        new,
        goal,
        recipe,
        recipe_file=str(recipe_file) if recipe_file else None,
        stages=_chosen_stages(recipe, options.get("stages", ())),
        kernel=options.get("kernel"),
        when=options.get("when"),
        find_fix=find_fix,
        first_parent=options.get("first_parent", False),
        in_place=options.get("in_place", False),
        interactive=options.get("interactive", False),
        always_clean=options.get("always_clean", False),
        confidence=options.get("confidence") or DEFAULT_CONFIDENCE,
        triage_seconds=options.get("triage_seconds") or DEFAULT_TRIAGE_SECONDS,
        slots=options.get("slots") or DEFAULT_SLOTS,
        jobs=options.get("jobs"),
        scheduler=options.get("scheduler"),
        resource=options.get("resource"),
        skipped_checks=_skipped_checks(options.get("skip_checks", ())),
    )
    _check_pins(repository, settings)
    chosen = [_from_root(repository, path, "--path") for path in options.get("paths", ())]
    return _narrowed(settings, chosen, repository)


def _check_numbers(options: Options) -> None:
    confidence, timeout = options.get("confidence"), options.get("timeout")
    if confidence is not None and not 0.5 <= confidence < 1:
        raise InputError(f"--confidence {confidence:g} is not in [0.5, 1).", "Write 99% as 0.99.")
    if timeout is not None and not timeout > 0:
        raise InputError(f"--timeout {timeout:g} leaves no time to run.", "Give it in seconds.")
    if options.get("slots") is not None and (options.get("slots") or 0) < 2:
        raise InputError(
            "--slots must be 2 or more.", "One is for the culprit, one for its parent."
        )


def _with_flags(recipe: Recipe, options: Options, repository: Repository) -> Recipe:
    test = recipe.test
    pins = tuple(_from_root(repository, path, "--pin") for path in options.get("pins", ()))
    test = replace(
        test,
        command=options.get("test") or test.command,
        timeout=options.get("timeout") or test.timeout,
        expect=_pattern(options.get("expect") or test.expect, "--expect"),
        metric=_pattern(options.get("metric") or test.metric, "--metric"),
        health=options.get("health") or test.health,
        pin=pins or test.pin,
    )
    artifacts = options.get("artifacts") or recipe.artifacts
    return replace(
        recipe,
        test=test,
        artifacts=tuple(recipes.inside_checkout(glob, "The artifact") for glob in artifacts),
        stages=_stages(recipe.stages, options.get("configure"), options.get("build")),
    )


def _stages(
    stages: tuple[Stage, ...], configure: str | None, build: str | None
) -> tuple[Stage, ...]:
    if not configure and not build:
        return stages
    if len(stages) > 1 and not build:
        raise InputError(
            "The recipe has several stages, so --configure alone cannot say which it is for.",
            "Edit the recipe, or add --build to replace all of its stages.",
        )
    stage = stages[0] if len(stages) == 1 else Stage("build")
    stage = replace(stage, configure=configure or stage.configure, build=build or stage.build)
    named = _BUILD_DIR.search(f"{stage.configure or ''}; {stage.build or ''}")
    return (replace(stage, build_dir=stage.build_dir or (named[1] if named else None)),)


def _pattern(pattern: str | None, flag: str) -> str | None:
    try:
        for spelling in (pattern, pattern.encode()) if pattern else ():
            re.compile(spelling)
    except re.error as error:
        raise InputError(
            f"{flag} {pattern!r} is not a regular expression: {error}.",
            "Put a backslash before characters such as ( [ * that stand for themselves.",
        ) from None
    return pattern


def _from_root(repository: Repository, typed: str, flag: str) -> str:
    """A path may be typed from the current folder, as with git, or from the root."""
    here = Path(os.path.abspath(typed))
    here = here.parent.resolve() / here.name
    if here.is_relative_to(repository.root) and (here.exists() or os.path.isabs(typed)):
        return str(here.relative_to(repository.root))
    return recipes.inside_checkout(typed, flag)


def _goal(recipe: Recipe, options: Options) -> Goal:
    if options.get("kernel") or options.get("when"):
        kernel_condition.check_request(options.get("kernel"), options.get("when"), recipe.artifacts)
        return "kernel"
    if recipe.test.command:
        return "metric" if recipe.test.metric else "test"
    if recipe.test.metric:
        raise InputError("--metric reads the output of a test.", "Add --test CMD.")
    if options.get("interactive"):
        return "manual"
    if recipe.stages:
        return "build"
    raise InputError(
        "Nothing tells a good commit from a bad one.",
        "Give --test CMD, or --build CMD for a broken build; `gpusleuth init` writes a recipe.",
    )


def _chosen_stages(recipe: Recipe, names: Sequence[str]) -> tuple[str, ...] | None:
    known = [stage.name for stage in recipe.stages]
    for name in set(names).difference(known):
        raise InputError(
            f"There is no stage {name!r}.", f"The stages: {', '.join(known) or 'none'}."
        )
    return tuple(names) or None


def _skipped_checks(names: Sequence[str]) -> tuple[str, ...]:
    known = get_args(CheckName)
    for name in names:
        if name not in known:
            raise InputError(f"There is no check {name!r}.", f"The checks: {', '.join(known)}.")
    return tuple(names)


def _check_in_place(repository: Repository, options: Options) -> None:
    if options.get("scheduler") or (options.get("jobs") or 1) > 1:
        raise InputError(
            "--in-place has one checkout, so it cannot probe in parallel or on workers.",
            "Leave out --in-place, or --jobs and --scheduler.",
        )
    if not in_place.lent_from(repository):
        in_place.refuse_modified(repository)


def _able_to_build_elsewhere(recipe: Recipe, repository: Repository, listener: Listener) -> Recipe:
    """The clean builds go to a private worktree, where the user's build folder does not exist."""

    def completed(stage: Stage) -> Stage:
        folder = repository.root / (stage.build_dir or "")
        if stage.configure or not stage.build_dir or not (folder / "CMakeCache.txt").exists():
            return stage
        (adopted,) = stages_from(repository, [CMakeFolder(folder)], listener=listener)
        return replace(stage, configure=adopted.configure)

    return replace(recipe, stages=tuple(map(completed, recipe.stages)))


def _check_pins(repository: Repository, settings: Settings) -> None:
    for path in settings.pins.paths:
        if not repository.text("ls-tree", "--name-only", settings.pins.commit, "--", path):
            raise InputError(
                f"--pin {path}: the bad end has no such file or folder.",
                "Name a committed path of the top repository.",
            )


def _narrowed(settings: Settings, chosen: Sequence[str], repository: Repository) -> Settings:
    paths = tuple(chosen or _inputs(settings, repository))
    narrowed = replace(settings, paths=paths, chosen_paths=tuple(chosen))
    if not narrowed.paths or GitSource(narrowed).history().touching:
        return narrowed
    if chosen:
        raise InputError(
            f"No commit in the range touches {', '.join(chosen)}.",
            "Check --path, which is relative to the repository's root.",
        )
    return settings


def _inputs(settings: Settings, repository: Repository) -> list[str]:
    """What the stages and the test read; empty where that may be anything."""
    recipe = settings.recipe
    if not recipe.stages or not all(stage.paths for stage in recipe.stages):
        return []
    words = {os.path.normpath(word) for word in re.findall(r"[\w./+-]+", recipe.test.command or "")}
    inside = [word for word in sorted(words) if not word.startswith(("/", ".."))]
    named = (
        repository.paths("ls-tree", "-z", "--name-only", settings.new, "--", *inside)
        if inside
        else []
    )
    staged = [path for stage in recipe.stages for path in stage.paths]
    return list(dict.fromkeys([*staged, *recipe.test.paths, *named]))
