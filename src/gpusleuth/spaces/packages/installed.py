"""What the searches of packages say about the environments that they made."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from gpusleuth.search.entries import Built
from gpusleuth.search.points import Point
from gpusleuth.spaces.base import SearchEnd
from gpusleuth.spaces.packages.sides.side import Held
from gpusleuth.workspace.installing import inventory
from gpusleuth.workspace.installing.inventory import Inventory

RUNS_THEIR_CODE = "Trying a release runs its code with your rights, so use only indexes you trust."
WHERE_COMMANDS_RUN = "The environment under test holds only its own packages; --with adds more."
#: How much larger a download is once installed, roughly.
UNPACKED = 3
_MOST_LISTED = 30


def at(end: SearchEnd, point: Point) -> Inventory:
    """Empty if the point was never installed, as when a mark stands for it."""
    builds = (e for e in reversed(end.state.entries) if isinstance(e, Built) and e.point == point)
    found = (inventory.read(end.folder / built.log) for built in builds)
    return next(filter(None, found), Inventory())


def change(name: str, before: str | None, after: str | None) -> str:
    if before is None or after is None:
        return f"{name} {before or after} ({'removed' if after is None else 'added'})"
    return f"{name} {before} to {after}"


def differ(before: Held | None, after: Held | None) -> bool:
    """Builds count only where both are known."""
    if before is None or after is None:
        return before != after
    is_other_build = bool(before.build and after.build and before.build != after.build)
    return before.value != after.value or is_other_build


def listed(words: Sequence[str]) -> str:
    more = f", and {len(words) - _MOST_LISTED} more" if len(words) > _MOST_LISTED else ""
    return ", ".join(words[:_MOST_LISTED]) + more


def on_programs(end: SearchEnd, label: Callable[[Point], str]) -> Iterator[str]:
    """Where an environment lacks a program, the shell takes the next one on PATH."""
    pair = (end.answer.old[0], end.answer.new)
    for one, other in (pair, pair[::-1]):
        held = at(end, one)
        if held.versions and (lacking := set(at(end, other).programs) - set(held.programs)):
            yield (
                f"{label(one)} has no program {', '.join(sorted(lacking))}, so a command that "
                "runs it took this machine's own, and that may be the whole difference."
            )


def on_shadowing(names: Iterable[str], working_folder: Path) -> Iterator[str]:
    folders = [
        working_folder,
        *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(":"))),
    ]
    for name in names:
        for folder in folders:
            own = folder / name.replace("-", "_")
            if (own / "__init__.py").exists() or Path(f"{own}.py").exists():
                yield f"Python may import {own} in place of the {name} under test."
