"""The builds that a run leaves behind, and the command that shows the failure in one."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from gpusleuth import storage
from gpusleuth.bisect.result import BisectResult, KeptBuild
from gpusleuth.execute.pool import THIS_MACHINE
from gpusleuth.execute.probe import IN_PLACE
from gpusleuth.search.answers import Answer
from gpusleuth.search.entries import Built
from gpusleuth.search.evidence.state import SearchState
from gpusleuth.spaces.base import Space
from gpusleuth.spaces.settings import SEED_PLACEHOLDER
from gpusleuth.workspace import environment
from gpusleuth.workspace.slot import read_state


def kept_builds(run: str, state: SearchState, answer: Answer | None) -> Iterator[KeptBuild]:
    """With an answer, only the two builds that show the change are kept."""
    builds = [entry for entry in state.entries if isinstance(entry, Built)]
    in_slots: dict[tuple[str, str | None], Built] = {}
    for built in builds:
        in_slots.pop((built.worker, built.replaces), None)
        in_slots[built.worker, built.slot] = built
    latest = {built.point: built for built in builds if built in in_slots.values()}
    for point, built in latest.items():
        is_wanted = answer is None or point in (answer.new, answer.old[0])
        if built.slot == IN_PLACE or built.failure or not is_wanted:
            continue
        slot = Path(built.folder).parent
        if built.worker != THIS_MACHINE:
            yield KeptBuild(point.inner_id, built.folder, None, built.worker)
        elif read_state(slot).owner == run:
            yield KeptBuild(point.inner_id, built.folder, storage.bytes_under(slot))


def still_kept(result: BisectResult) -> BisectResult:
    """A later run may have taken over a build that this one kept."""
    kept = [
        build
        for build in result.kept
        if build.worker or read_state(Path(build.path).parent).owner == result.run
    ]
    return replace(result, kept=tuple(kept))


def reproducer(state: SearchState, space: Space, answer: Answer) -> str | None:
    """A shell line that shows the failure in the kept build, and leaves the user's checkout be."""
    settings, recipe = space.settings, space.settings.recipe
    failing = answer.old[0] if settings.find_fix else answer.new
    builds = [e for e in state.entries if isinstance(e, Built) and e.point == failing]
    if not builds or builds[-1].slot == IN_PLACE or settings.goal in ("kernel", "manual"):
        return None
    if settings.goal == "build":
        commands = [c for stage in recipe.stages for c in (stage.configure, stage.build) if c]
    else:
        failed_run = state.last_failure(failing)
        seed = failed_run.seed if failed_run else None
        commands = [(recipe.test.command or "").replace(SEED_PLACEHOLDER, str(seed))]
    root, setup = Path(builds[-1].folder), space.setups(failing)[builds[-1].variant]
    commands = [setup.filled(command, root.parent) for command in commands]
    if len(commands) > 1 or set(commands[0]) & set(";&|#\n"):
        commands = [f"bash -c {shlex.quote(command)}" for command in commands]
    lines = environment.entering(recipe, root)
    lines += [f"export {name}={shlex.quote(value)}" for name, value in setup.test_env.items()]
    if not space.has_checkout:
        lines.append(f"cd {shlex.quote(settings.working_folder or settings.repository)}")
    return f"({' && '.join([*lines, *commands])})"
