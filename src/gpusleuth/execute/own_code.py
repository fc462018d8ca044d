"""Tell whether a command ran code of the user's checkout, or of another slot, for the commit's."""

import filecmp
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpusleuth.git import Repository
from gpusleuth.trace import Trace
from gpusleuth.workspace.redirection import Redirection

_BINARY = re.compile(r"\.(so(\.\d+)*|a|o|cubin|fatbin|hsaco|co)$")
_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|hip|cl|h|hh|hpp|inc|sh|bash|pl|pm|rb|js|lua)$")
_REMEDY = (
    "Name it relative to the repository's root or through $GPUSLEUTH_SOURCE, "
    "or bisect in your checkout with --in-place"
)
#: They say where the user is, and not where the project is.
_NEVER_REDIRECTED = ("PWD", "OLDPWD", "HOME", "_")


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


def variables_leading_to(
    files: Iterable[Path], env: Mapping[str, str], redirection: Redirection
) -> set[str]:
    """Those that point at the checkout, or at a build in it, from which project code was taken."""
    code = []
    for theirs in files:
        ours = redirection.counterpart(str(theirs))
        if ours and ours.is_file():
            code.append(theirs)
    names = set()
    for name, value in env.items() if code else ():
        ours = redirection.counterpart(value)
        # A link in the worktree may lead straight back to the checkout.
        if name in _NEVER_REDIRECTED or ours is None or redirection.counterpart(str(ours)):
            continue
        place = Path(value).resolve()
        if not any(file.is_relative_to(place) for file in code):
            continue
        if place == redirection.checkout or not redirection.is_tracked(place):
            names.add(name)
    return names


def objection_to_leftover(path: str, variables: Iterable[str]) -> str:
    names = ", ".join(sorted(variables))
    remedy = f"In the test, set {names} from $GPUSLEUTH_SOURCE, or use --in-place"
    return (
        f"it used {path}, which an earlier run made with your checkout's code. "
        f"{remedy if names else _REMEDY}"
    )


def objection_to_build_command(command: str, redirection: Redirection) -> str | None:
    folder = redirection.users_build_folder_in(command)
    if folder is None:
        return None
    return (
        f"{folder} was configured from your checkout, so it builds your sources and not this "
        f"commit's. Use --in-place, or make a recipe with `gpusleuth init {folder}`, "
        "or configure a relative folder with --configure"
    )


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
