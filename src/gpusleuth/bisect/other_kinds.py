"""Start the searches that need no repository."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from gpusleuth.bisect import runs
from gpusleuth.bisect.general_settings import general_settings
from gpusleuth.bisect.keywords import takes_options
from gpusleuth.bisect.option_table import SearchOptions
from gpusleuth.bisect.result import BisectResult
from gpusleuth.bisect.store import owner_of
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener
from gpusleuth.spaces import items
from gpusleuth.spaces.settings import Settings
from gpusleuth.workspace.recipe import Recipe


def settings_in(
    folder: str | Path | None,
    options: SearchOptions,
    *,
    kind: str,
    words: Sequence[str],
    arguments: Mapping[str, Any],
) -> Settings:
    """For commands that run in `folder`, by default the current one. `words` repeat the search."""
    general = general_settings(options, Recipe(), owner_of(folder))
    return replace(
        general,
        kind=kind,
        words=tuple(words),
        arguments=dict(arguments),
        working_folder=str(Path(folder or ".").resolve()),
    )


def list_settings(file: str | Path, folder: str | Path | None, options: SearchOptions) -> Settings:
    lines = items.read_items(Path(file))
    words = ["list", str(Path(file).absolute())]
    settings = settings_in(
        folder, options, kind=items.KIND, words=words, arguments={"items": lines}
    )
    commands = [options.get("configure"), options.get("build"), options.get("test")]
    is_used = any(items.PLACEHOLDER in (command or "") for command in commands)
    if not is_used and settings.goal != "manual":
        raise InputError(
            f"No command has {items.PLACEHOLDER}, so every item would be tested alike.",
            f"Put {items.PLACEHOLDER} where the line belongs, with no quotes around it.",
        )
    return replace(settings, old=lines[0], new=lines[-1])


@takes_options(SearchOptions)
def bisect_list(
    file: str | Path,
    *,
    repo: str | Path | None = None,
    dry_run: bool = False,
    name: str | None = None,
    listener: Listener = SILENT,
    **options: Unpack[SearchOptions],
) -> BisectResult:
    """Find the first bad line of `file`, which becomes `{item}`. Commands run in `repo`."""
    settings = list_settings(file, repo, options)
    return runs.plan(settings) if dry_run else runs.start(settings, name, listener)
