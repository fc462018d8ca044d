"""Check the options that every kind of search takes, and merge them with a recipe."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from gpusleuth.bisect.option_table import SearchOptions, with_defaults
from gpusleuth.bisect.running import kernel_condition
from gpusleuth.errors import InputError
from gpusleuth.search.answers import CheckName
from gpusleuth.search.settings import Goal
from gpusleuth.spaces.settings import Settings
from gpusleuth.testlog.runners.checkers import compile_line_format
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.recipe import Recipe, Stage

_BUILD_DIR = re.compile(r"""\bcmake\b[^;&|]*?\s(?:-B\s*|--build\s+)["']?([\w./+-]+)""")


def general_settings(options: SearchOptions, recipe: Recipe, folder: Path) -> Settings:
    """For a run that belongs to `folder`. The kind of search fills in the ends, and its own."""
    _check_numbers(options)
    recipe = _with_flags(recipe, options)
    filled = with_defaults(options)
    return Settings(
        repository=str(folder),
        old="",
        new="",
        goal=_goal(recipe, options),
        recipe=recipe,
        kernel=options.get("kernel"),
        when=options.get("when"),
        interactive=options.get("interactive", False),
        always_clean=options.get("always_clean", False),
        confidence=filled["confidence"],
        triage_seconds=filled["triage_seconds"],
        slots=filled["slots"],
        jobs=options.get("jobs"),
        scheduler=options.get("scheduler"),
        resource=options.get("resource"),
        skipped_checks=_skipped_checks(options.get("skip_checks", ())),
    )


def _check_numbers(options: SearchOptions) -> None:
    confidence, timeout = options.get("confidence"), options.get("timeout")
    if confidence is not None and not 0.5 <= confidence < 1:
        raise InputError(f"--confidence {confidence:g} is not in [0.5, 1).", "Write 99% as 0.99.")
    if timeout is not None and not timeout > 0:
        raise InputError(f"--timeout {timeout:g} leaves no time to run.", "Give it in seconds.")
    if options.get("slots") is not None and (options.get("slots") or 0) < 2:
        raise InputError(
            "--slots must be 2 or more.", "One is for the culprit, one for its parent."
        )


def _with_flags(recipe: Recipe, options: SearchOptions) -> Recipe:
    test = recipe.test
    if line_format := options.get("line_format") or test.line_format:
        compile_line_format(line_format)
    test = replace(
        test,
        command=options.get("test") or test.command,
        timeout=options.get("timeout") or test.timeout,
        expect=checked_pattern(options.get("expect") or test.expect, "--expect"),
        metric=checked_pattern(options.get("metric") or test.metric, "--metric"),
        line_format=line_format,
        health=options.get("health") or test.health,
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


def checked_pattern(pattern: str | None, flag: str) -> str | None:
    try:
        for spelling in (pattern, pattern.encode()) if pattern else ():
            re.compile(spelling)
    except re.error as error:
        raise InputError(
            f"{flag} {pattern!r} is not a regular expression: {error}.",
            "Put a backslash before characters such as ( [ * that stand for themselves.",
        ) from None
    return pattern


def _goal(recipe: Recipe, options: SearchOptions) -> Goal:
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


def _skipped_checks(names: Sequence[str]) -> tuple[str, ...]:
    known = get_args(CheckName)
    for name in names:
        if name not in known:
            raise InputError(f"There is no check {name!r}.", f"The checks: {', '.join(known)}.")
    return tuple(names)
