"""`gpusleuth bisect`: start a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from gpusleuth.cli import bisect_runs
from gpusleuth.cli.bisect_runs import show
from gpusleuth.cli.common import Common, common_options, example
from gpusleuth.events import Question

if TYPE_CHECKING:
    from gpusleuth.bisect.options import Options
    from gpusleuth.cli.listener import TerminalListener
    from gpusleuth.spaces.settings import Settings

_FILE = click.Path(dir_okay=False, path_type=Path)
_POSITIVE = click.IntRange(min=1)


@click.group(
    "bisect",
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    epilog=example(
        "gpusleuth bisect --good v1.2 --configure 'cmake -B build -G Ninja' \\",
        "    --build 'ninja -C build' --test 'build/tests --gtest_filter=Fft.*'",
    ),
)
@click.option("--good", metavar="REV", help="A commit, tag or date at which the test passed.")
@click.option("--bad", metavar="REV", help="One at which it fails.  [default: HEAD]")
@click.option("--test", metavar="CMD", help="Run the test; {seed} becomes a seed.")
@click.option("--configure", metavar="CMD", help="Configure the build.")
@click.option("--build", metavar="CMD", help="Build. With no test, seek a build failure.")
@click.option("--recipe", type=_FILE, help="Read this, not gpusleuth.toml.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Limit one run of the test.")
@click.option("--expect", metavar="REGEX", help="What the regression prints.")
@click.option("--health", metavar="CMD", help="Check the machine after a hang or a GPU fault.")
@click.option("--path", "paths", multiple=True, metavar="PATH", help="Suspect only its commits.")
@click.option("--pin", "pins", multiple=True, metavar="PATH", help="Keep the bad end's version.")
@click.option("--stage", "stages", multiple=True, metavar="NAME", help="Rebuild only this stage.")
@click.option("--builds", type=click.Choice(["incremental", "clean"]), help="How steps are built.")
@click.option("--in-place", is_flag=True, help="Use this checkout and its warm build folders.")
@click.option("--interactive", is_flag=True, help="Show each step, and ask for its verdict.")
@click.option("--first-parent", is_flag=True, help="Do not enter merges.")
@click.option("--find-fix", is_flag=True, help="Find the commit that made the test pass.")
@click.option("--confidence", type=float, help="How sure to be.  [default: 0.99]")
@click.option(
    "--triage-budget",
    "triage_seconds",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Test time to spend on each end, looking for a rare failure.  [default: 1800]",
)
@click.option(
    "--skip-check",
    "skip_checks",
    multiple=True,
    metavar="NAME",
    help="Leave this check out of the proof, such as revert.",
)
@click.option("--metric", metavar="REGEX", help="Seek a shift in the number that this captures.")
@click.option(
    "--artifact", "artifacts", multiple=True, metavar="GLOB", help="Machine code to diff."
)
@click.option("--kernel", metavar="PATTERN", help="Judge these kernels, in place of a test.")
@click.option("--when", metavar="CONDITION", help="changed, or such as registers>64, spills>0.")
@click.option("--jobs", type=_POSITIVE, metavar="N", help="Probe this many commits at once.")
@click.option("--slots", type=_POSITIVE, metavar="N", help="Keep up to N builds.  [default: 4]")
@click.option("--scheduler", metavar="ADDRESS", help="Probe on this Dask scheduler's workers.")
@click.option("--resource", metavar="TAG", help="Use only the workers with this resource.")
@click.option("--name", help="Name the run.  [default: the date and time]")
@click.option("--dry-run", is_flag=True, help="Show the plan, and run nothing.")
@click.option("--emit-script", type=_FILE, help="Write a script for `git bisect run`, and stop.")
@common_options()
def command(
    common: Common,
    good: str | None,
    bad: str | None,
    builds: str | None,
    name: str | None,
    dry_run: bool,
    emit_script: Path | None,
    **flags: Any,
) -> int | None:
    """Find the commit that broke a test, a build, a timing or a kernel."""
    context = click.get_current_context()
    if context.invoked_subcommand:
        bisect_runs.hand_down_options(context)
        return None
    if good is None:
        raise click.UsageError("Give --good REV: a commit, tag or date at which the test passed.")
    from gpusleuth.bisect import runs
    from gpusleuth.bisect.options import settings_for

    options = cast("Options", {**flags, "repo": common.repo, "always_clean": builds == "clean"})
    with common.listener() as listener:
        settings = settings_for(good, bad, options, listener)
        if dry_run or emit_script:
            result = runs.plan(settings, emit_script, listener)
        elif accepted := _accepted(settings, options, listener):
            listener.allow_questions()
            result = runs.start(accepted, name, listener)
        else:
            result = runs.plan(settings)
    return show(common, result)


for subcommand in bisect_runs.COMMANDS:
    command.add_command(subcommand)


def _accepted(
    settings: "Settings", options: "Options", listener: "TerminalListener"
) -> "Settings | None":
    """Show the plan before anything is built. On a terminal, let the user edit it or quit."""
    from gpusleuth.bisect import runs
    from gpusleuth.bisect.options import settings_for
    from gpusleuth.errors import InputError
    from gpusleuth.report.bisect import describe

    while True:
        planned = runs.plan(settings)
        listener.draw(describe(planned))
        answer = listener.ask(Question("Start?", ("run", "edit", "quit"), "run"))
        if answer != "edit":
            return None if answer == "quit" else settings
        options = _edit_recipe(settings, options)
        try:
            settings = settings_for(settings.good.commit, settings.bad.commit, options, listener)
        except InputError as error:
            listener.warn(f"{error}\nThe plan stays as it was.")


def _edit_recipe(settings: "Settings", options: "Options") -> "Options":
    """With no recipe file, the flags are written into one, outside the checkout."""
    from gpusleuth import storage
    from gpusleuth.workspace import recipe

    if settings.recipe_file is None and not options.get("recipe"):
        file = storage.space_for(Path(settings.repository)) / recipe.FILE_NAME
        storage.write_whole(file, recipe.to_toml(settings.recipe).encode())
        in_recipe = ("test", "configure", "build", "timeout", "expect", "health", "metric")
        cleared = dict.fromkeys(in_recipe) | {"pins": (), "artifacts": ()}
        options = cast("Options", {**options, **cleared, "recipe": file})
    click.edit(filename=str(options.get("recipe") or settings.recipe_file))
    return options
