"""Write a script for plain `git bisect run`, which builds, tests and asks for the verdict."""

import os
import shlex
import sys
from importlib import resources
from pathlib import Path

import jinja2
import msgspec

from gpusleuth import safekeeping
from gpusleuth.bisect.result import BisectResult
from gpusleuth.errors import InputError
from gpusleuth.events import Listener
from gpusleuth.spaces.settings import SEED_PLACEHOLDER, Settings
from gpusleuth.testlog import detail
from gpusleuth.workspace import environment
from gpusleuth.workspace.outdated import CMAKE_FILES


def write(
    file: Path, settings: Settings, planned: BisectResult, listener: Listener
) -> BisectResult:
    """Returns the plan, with how to use the script and what it replaced."""
    if settings.goal not in ("test", "build"):
        raise InputError(
            "A script gives one verdict from one test or build, so it cannot do --metric, "
            "--kernel or a bisect by hand.",
            "Leave out --emit-script, and let gpusleuth run the search.",
        )
    recipe, overlay = settings.recipe, settings.overlay
    sources = {pin.commit for pin in overlay.pins}
    is_plain_pin = len(sources) == 1 and not overlay.copies and not overlay.patches
    templates = jinja2.Environment(
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["quote"] = shlex.quote
    template = resources.files(__package__).joinpath("git_bisect_run.sh.jinja").read_text()
    text = templates.from_string(template).render(
        settings=settings,
        encoded_settings=msgspec.json.encode(settings).decode(),
        # A script that is written again learns the failure again.
        script_id=os.urandom(4).hex(),
        python=sys.executable,
        test=recipe.test,
        pinned_commit=sources.pop() if is_plain_pin else None,
        asking_for_detail=detail.as_shell(),
        stages=list(zip(recipe.stages, planned.plan.stages, strict=True)),
        key=recipe.build_key(),
        exports=environment.as_shell(recipe, '"$PWD"', '"$state/prefix"'),
        cmake_files=CMAKE_FILES,
        seed_placeholder=SEED_PLACEHOLDER,
    )
    notices = safekeeping.write(file, text)
    for notice in notices:
        listener.warn(notice)
    file.chmod(file.stat().st_mode | 0o111)
    start = ["git", "bisect", "start", *["--first-parent"] * settings.first_parent]
    start += [settings.new[:12], settings.old[:12], "--", *settings.chosen_paths]
    run = ["git", "bisect", "run", str(file.absolute())]
    usage = f"Run it in a checkout that git may move: `{shlex.join(start)} && {shlex.join(run)}`."
    warnings = (*planned.warnings, *notices)
    return msgspec.structs.replace(planned, next_steps=(usage,), warnings=warnings)
