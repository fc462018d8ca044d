"""Write a self-contained script for plain `git bisect run`."""

import shlex
from importlib import resources
from pathlib import Path

import jinja2

from gpusleuth.bisect.result import Plan
from gpusleuth.bisect.settings import SEED_PLACEHOLDER, Settings
from gpusleuth.errors import InputError
from gpusleuth.workspace import environment
from gpusleuth.workspace.outdated import CMAKE_FILES


def write(file: Path, settings: Settings, plan: Plan) -> str:
    """Returns a sentence on how to use it."""
    if settings.goal not in ("test", "build"):
        raise InputError(
            "A script gives one verdict from one test or build, so it cannot do --metric, "
            "--kernel or a bisect by hand.",
            "Leave out --emit-script, and let gpusleuth run the search.",
        )
    recipe = settings.recipe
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
        test=recipe.test,
        stages=list(zip(recipe.stages, plan.stages, strict=True)),
        key=recipe.build_key(),
        exports=environment.as_shell(recipe, '"$PWD"', '"$state/prefix"'),
        cmake_files=CMAKE_FILES,
        seed_placeholder=SEED_PLACEHOLDER,
    )
    file.write_text(text, encoding="utf-8")
    file.chmod(file.stat().st_mode | 0o111)
    start = ["git", "bisect", "start", *["--first-parent"] * settings.first_parent]
    start += [settings.new[:12], settings.old[:12], "--", *settings.chosen_paths]
    run = ["git", "bisect", "run", str(file.absolute())]
    return f"Run it in a checkout that git may move: `{shlex.join(start)} && {shlex.join(run)}`."
