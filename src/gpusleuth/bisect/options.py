"""Check the options of a search through commits, and make its settings."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gpusleuth.bisect.amending import digest_of
from gpusleuth.bisect.general_settings import general_settings
from gpusleuth.bisect.option_table import Options
from gpusleuth.bisect.overlay_options import copies_of, from_root, patch_for, pin_for
from gpusleuth.errors import InputError
from gpusleuth.events import Listener
from gpusleuth.git import Repository
from gpusleuth.spaces.commits import ends
from gpusleuth.spaces.commits.space import CommitSpace
from gpusleuth.spaces.settings import (
    Settings,
)
from gpusleuth.workspace import in_place
from gpusleuth.workspace import recipe as recipes
from gpusleuth.workspace.adopt import stages_from
from gpusleuth.workspace.cmake_folder import CMakeFolder
from gpusleuth.workspace.overlay import Overlay
from gpusleuth.workspace.recipe import Recipe, Stage


def settings_for(
    good: str | None, bad: str | None, options: Options, listener: Listener
) -> Settings:
    repository = Repository.around(options.get("repo"))
    recipe_file = recipes.locate(repository.root, options.get("recipe"))
    good, bad = good or None, bad or "HEAD"
    if head := in_place.lent_from(repository):
        listener.warn(
            f"An --in-place run has moved this checkout from {head}. If that run was killed, "
            "`gpusleuth bisect resume`, `reset` or a new run brings it back."
        )
        good = good and in_place.as_before_lending(good, head)
        bad = in_place.as_before_lending(bad, head)
        recipe = in_place.recipe_before_lending(repository, head, recipe_file)
    else:
        recipe = recipes.find(repository.root, recipe_file)
    general = general_settings(options, recipe, repository.root)
    digest, recipe = digest_of(recipe), general.recipe
    find_fix = options.get("find_fix", False)
    # A number, a change or a person's verdict tells no passing commit without another to compare.
    can_pass = general.goal not in ("metric", "manual") and general.when != "changed"
    if good is None and not can_pass and not find_fix:
        raise InputError(
            "This search compares commits with a good one, so it cannot find that by itself.",
            "Give --good REV: a commit, tag or date from before the change.",
        )
    old, new, asked = ends.resolve(repository, good, bad, find_fix=find_fix, listener=listener)
    if options.get("in_place"):
        _check_in_place(repository, options)
        recipe = _able_to_build_elsewhere(recipe, repository, listener)
    settings = replace(
        general,
        old=old,
        new=new,
        asked=asked if can_pass else None,
        recipe_digest=digest,
        recipe=recipe,
        recipe_file=str(recipe_file) if recipe_file else None,
        stages=_chosen_stages(recipe, options.get("stages", ())),
        find_fix=find_fix,
        first_parent=options.get("first_parent", False),
        in_place=options.get("in_place", False),
        dependencies=tuple(_clone_at(folder) for folder in options.get("dependencies", ())),
        hunks=options.get("hunks", False),
    )
    settings = _with_overlay(settings, options, repository)
    chosen = [from_root(repository, path, "--path") for path in options.get("paths", ())]
    return _narrowed(settings, chosen, repository)


def _with_overlay(settings: Settings, options: Options, repository: Repository) -> Settings:
    recipe, typed = settings.recipe, options.get("pins")
    bad = settings.asked.bad if settings.asked else settings.bad
    sources = (bad, settings.good) if settings.find_fix else (bad,)
    pins = tuple(
        pin_for(repository, each, sources, is_flag=bool(typed)) for each in typed or recipe.test.pin
    )
    copied = tuple(from_root(repository, path, "--copy") for path in options.get("copies", ()))
    patches = tuple(patch_for(repository, each) for each in options.get("patches", ()))
    # With its commit, a pin means the same in a command that has other ends.
    spelt = tuple(f"{pin.commit[:12]}:{pin.path}" for pin in pins)
    return replace(
        settings,
        recipe=replace(recipe, test=replace(recipe.test, pin=spelt)),
        laid_over=Overlay(pins, copies_of(repository, copied), copied, patches),
    )


def _clone_at(folder: str) -> str:
    """A bare one will do. A folder inside another checkout is no clone of its own."""
    root = Path(folder).expanduser().resolve()
    if not (root / ".git").exists() and not (root / "objects").is_dir():
        raise InputError(
            f"--dependency {folder} is not the top of a git repository.",
            "Clone the dependency, with its history, and give that folder.",
        )
    return str(root)


def _chosen_stages(recipe: Recipe, names: Sequence[str]) -> tuple[str, ...] | None:
    known = [stage.name for stage in recipe.stages]
    for name in set(names).difference(known):
        raise InputError(
            f"There is no stage {name!r}.", f"The stages: {', '.join(known) or 'none'}."
        )
    return tuple(names) or None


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


def _narrowed(settings: Settings, chosen: Sequence[str], repository: Repository) -> Settings:
    paths = tuple(chosen or _inputs(settings, repository))
    narrowed = replace(settings, paths=paths, chosen_paths=tuple(chosen))
    will_move = settings.asked is not None and settings.asked.good is None
    if not narrowed.paths or will_move or CommitSpace(narrowed).touching_paths:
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
