"""`gpusleuth diff`."""

import gc
from pathlib import Path
from typing import Any

import click

from gpusleuth.cli.common import Common, common_options, example

_PATH = click.Path(path_type=Path)


@click.command(
    "diff",
    epilog=example(
        "gpusleuth diff old/libkernels.so new/libkernels.so --arch sm_90",
        "gpusleuth diff --base main --source src/reduce.cu --yes",
        "gpusleuth diff --base main --target kernels --yes --fail-on worse",
    ),
)
@click.argument("paths", nargs=-1, type=_PATH, metavar="[BEFORE AFTER]")
@click.option(
    "--arch",
    multiple=True,
    help="Only this architecture, such as gfx942. sm_90=sm_90a compares one with the other.",
)
@click.option("--kernel", multiple=True, metavar="PATTERN", help="Only kernels that match.")
@click.option("--ptx", is_flag=True, help="Compare PTX in place of SASS.")
@click.option("--top", type=click.IntRange(0), default=5, show_default=True, help="Regions shown.")
@click.option("--dumps", type=_PATH, metavar="DIR", help="Keep the listings here.")
@click.option(
    "--fail-on",
    multiple=True,
    metavar="worse|KIND",
    help="Exit 1 only if a diagnosis, or one of this kind such as spills, is worse.",
)
@click.option("--block-size", type=int, metavar="N", help="Threads in a block, for occupancy.")
@click.option(
    "--dynamic-shared", type=int, metavar="BYTES", help="Dynamic shared memory, for occupancy."
)
@click.option("--base", metavar="REV", help="Build this revision as the side before.")
@click.option("--head", metavar="REV", help="The side after.  [default: the working copy]")
@click.option("--target", metavar="NAME", help="The CMake target to build.")
@click.option("--source", type=_PATH, metavar="FILE", help="One file of compile_commands.json.")
@click.option("--build-dir", type=_PATH, metavar="DIR", help="Take the options from this folder.")
@click.option("--recipe", type=_PATH, metavar="FILE", help="[default: gpusleuth.toml]")
@common_options()
def command(
    common: Common,
    paths: tuple[Path, ...],
    base: str | None,
    head: str | None,
    target: str | None,
    source: Path | None,
    build_dir: Path | None,
    recipe: Path | None,
    **comparison: Any,
) -> int:
    """Did the GPU machine code change, where, and why might it be slower?

    Compares two files, two folders or two revisions. Exit status 0: identical, or only noise such
    as register names and block order; 1: changed; 3: some device code could not be compared.
    """
    if len(paths) != (2 if base is None else 0):
        raise click.UsageError("Give either two files or folders, or --base REV.")
    if base is None and (head or target or source or build_dir or recipe):
        raise click.UsageError("--head, --target, --source, --build-dir and --recipe need --base.")
    # Listings are millions of small objects that all stay alive, so frequent sweeps find nothing.
    gc.set_threshold(200_000, 5, 2)
    with common.listener() as listener:
        if base is None:
            from gpusleuth.diff.files import diff_files

            result = diff_files(*paths, listener=listener, **comparison)
        else:
            from gpusleuth.diff.revisions import diff_revisions

            result = diff_revisions(
                base,
                head=head,
                target=target,
                source=source,
                build_dir=build_dir,
                recipe=recipe,
                repo=common.repo,
                accept_detected=common.yes,
                listener=listener,
                **comparison,
            )
    from gpusleuth.report.diff import describe

    common.show(result, lambda: describe(result))
    if result.gate:
        return {"passed": 0, "failed": 1, "undecided": 3}[result.gate.outcome]
    return {"changed": 1, "incomplete": 3}.get(result.status, 0)
