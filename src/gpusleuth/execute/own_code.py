"""Tell whether a command ran code of the user's checkout, or of another slot, for the commit's."""

import filecmp
import re
from collections.abc import Iterable
from pathlib import Path

from gpusleuth.git import Repository
from gpusleuth.trace import Trace
from gpusleuth.workspace.redirection import Redirection

_BINARY = re.compile(r"\.(so(\.\d+)*|a|o|cubin|fatbin|hsaco|co)$")
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|hip|cl|h|hh|hpp|inc|sh|bash|pl|pm|rb|js|lua)$")
_REMEDY = "Name it relative to the repository's root, or through $GPUSLEUTH_SOURCE"


def code_from_elsewhere(seen: Trace, command: str, redirection: Redirection) -> list[Path]:
    """What the command names itself is the user's reproducer, unless a build made it."""
    loaded = {path for path in seen.read if _BINARY.search(path) or _SOURCE.search(path)}
    found = []
    for path in sorted(loaded | seen.executed):
        if path in seen.written or not redirection.counterpart(path):
            continue
        if path not in command or redirection.is_in_build_folder(Path(path).resolve()):
            found.append(Path(path).resolve())
    return found


def objection_to_files(files: Iterable[Path], redirection: Redirection) -> str | None:
    for theirs in files:
        ours = redirection.counterpart(str(theirs))
        if ours is None or not theirs.is_file():
            continue
        if ours.is_file():
            is_foreign = not filecmp.cmp(theirs, ours, shallow=False)
        else:
            is_foreign = redirection.is_in_build_folder(theirs) or not _is_users(
                theirs, redirection
            )
        if is_foreign:
            return f"it used {theirs}, which is not this commit's. {_REMEDY}"
    return None


def objection_to_imports(
    events: Iterable[tuple[str, str]], command: str, redirection: Redirection
) -> str | None:
    """`events` are those of the hook in the slot's Python, which redirects what it can."""
    remedy = "Build and install the package for each commit, as with --build 'pip install -e .'"
    for kind, path in events:
        if kind == "installed":
            return f"it imported the installed copy {path}, not this commit's. {remedy}"
        if kind == "imported" and _is_project_module(Path(path), command, redirection):
            return f"it imported {path}, which this commit's worktree lacks. {remedy}"
    return None


def _is_project_module(module: Path, command: str, redirection: Redirection) -> bool:
    """An untracked Python file is the user's own helper, unless a build left it there."""
    if module.suffix != ".py" or not _is_users(module, redirection):
        return True
    if module.parent != redirection.checkout and f"{module.parent}/" in command:
        return False
    if redirection.is_tracked(module):
        return True
    ignored = Repository(redirection.checkout).run("check-ignore", "-q", module, check=False)
    return ignored.status == 0 and module.parent != redirection.checkout


def _is_users(path: Path, redirection: Redirection) -> bool:
    return path.is_relative_to(redirection.checkout)
