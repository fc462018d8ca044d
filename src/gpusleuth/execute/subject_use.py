"""Two ends also behave alike when the commands never reach what tells them apart."""

import os
import re
from collections.abc import Sequence

from gpusleuth.formats.paths import is_under
from gpusleuth.testlog.outcome import Note
from gpusleuth.trace import Trace
from gpusleuth.workspace.installing import inventory, under_test
from gpusleuth.workspace.installing.packages import Packages
from gpusleuth.workspace.setup import Setup
from gpusleuth.workspace.slot import Slot

_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]+\.pyc$")


def after_build(slot: Slot, setup: Setup, test: str, traces: Sequence[Trace]) -> tuple[Note, ...]:
    """`traces` has one for each command of the build, or none."""
    if setup.packages:
        is_unseen = not traces and any(stage.build for stage in slot.recipe.stages)
        slot.note_use_of_packages(is_unseen or _uses(slot, setup.packages, traces))
        return ()
    written = (path for seen in traces for path in seen.written if not is_under(path, "/dev"))
    depends_on_build = setup.revision is None and setup.filled(test, slot.folder) == test
    if traces and depends_on_build and not any(written):
        why = (
            "A build wrote no file, so the test may have run what an earlier build left. "
            "Build into {build}, or make the build command start from clean."
        )
        return (Note("unused", why),)
    return ()


def after_test(slot: Slot, setup: Setup, traces: Sequence[Trace]) -> tuple[Note, ...]:
    packages = setup.packages
    if not traces or packages is None or slot.state.build_may_use_packages:
        return ()
    if _uses(slot, packages, traces):
        return ()
    why = (
        f"The commands opened no file of {packages.subject or 'any package'} in the environment "
        "under test. Run `python` without a path, and keep other copies off PYTHONPATH."
    )
    return (Note("unused", why),)


def _uses(slot: Slot, packages: Packages, traces: Sequence[Trace]) -> bool:
    prefix = (slot.folder / under_test.FOLDER).resolve()
    paths = {path for seen in traces for path in (*seen.read, *seen.executed)}
    opened = {os.path.realpath(_BYTECODE.sub(r"\1.py", path)) for path in paths}
    if not packages.subject:
        return any(is_under(path, str(prefix)) for path in opened)
    files = inventory.files_of(prefix, packages.subject)
    return not opened.isdisjoint(map(os.path.realpath, files))
