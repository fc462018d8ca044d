"""`gpusleuth bisect`: start a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from gpusleuth.bisect.option_table import Options, declared_in
from gpusleuth.cli import bisect_compilers, bisect_kinds, bisect_packages, bisect_runs
from gpusleuth.cli.bisect_flags import FILE, GroupedGroup, flags_for
from gpusleuth.cli.bisect_runs import show
from gpusleuth.cli.common import Common, common_options, example
from gpusleuth.events import Question

if TYPE_CHECKING:
    from gpusleuth.cli.listener import TerminalListener
    from gpusleuth.spaces.settings import Settings


@click.group(
    "bisect",
    cls=GroupedGroup,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    epilog=example(
        "gpusleuth bisect --good v1.2 --configure 'cmake -B build -G Ninja' \\",
        "    --build 'ninja -C build' --test 'build/tests --gtest_filter=Fft.*'",
    ),
)
@click.option(
    "--good", metavar="REV", help="A commit, tag or date that passed.  [default: step back to one]"
)
@click.option("--bad", metavar="REV", help="One at which it fails.  [default: HEAD]")
@flags_for(Options)
@click.option("--name", help="Name the run.  [default: the date and time]")
@click.option("--dry-run", is_flag=True, help="Show the plan, and run nothing.")
@click.option("--emit-script", type=FILE, help="Write a script for `git bisect run`, and stop.")
@common_options()
def command(
    common: Common,
    good: str | None,
    bad: str | None,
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
    from gpusleuth.bisect import runs
    from gpusleuth.bisect.options import settings_for

    options = cast(Options, {**flags, "repo": common.repo})
    with common.listener() as listener:
        settings = settings_for(good, bad, options, listener)
        if dry_run or emit_script:
            result = runs.plan(settings, emit_script, listener)
        elif accepted := _accepted(settings, options, listener):
            result = bisect_runs.start(accepted, name, listener)
        else:
            result = runs.plan(settings)
    return show(common, result)


for subcommand in (
    *bisect_kinds.COMMANDS,
    *bisect_packages.COMMANDS,
    *bisect_compilers.COMMANDS,
    *bisect_runs.COMMANDS,
):
    command.add_command(subcommand)


def _accepted(
    settings: "Settings", options: Options, listener: "TerminalListener"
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
            asked = settings.asked or settings
            settings = settings_for(asked.good, asked.bad, options, listener)
        except InputError as error:
            listener.warn(f"{error}\nThe plan stays as it was.")


def _edit_recipe(settings: "Settings", options: Options) -> Options:
    """With no recipe file, the flags are written into one, outside the checkout."""
    from gpusleuth import storage
    from gpusleuth.workspace import recipe

    if settings.recipe_file is None and not options.get("recipe"):
        file = storage.space_for(Path(settings.repository)) / recipe.FILE_NAME
        storage.write_whole(file, recipe.to_toml(settings.recipe).encode())
        flags: dict[str, Any] = {**options, "recipe": file}
        for row in declared_in(Options):
            if row.option.in_recipe:
                flags.pop(row.keyword, None)
        options = cast(Options, flags)
    click.edit(filename=str(options.get("recipe") or settings.recipe_file))
    return options
