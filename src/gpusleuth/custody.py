"""Look after the files of a user's folder while gpusleuth runs builds in it.

Nobody knows what a build will overwrite, so the files are copied beforehand, and afterwards the
copies of those that did not change are dropped. The list is on disk, for the run after a kill.
"""

import contextlib
import json
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpusleuth import storage, tools
from gpusleuth.git import Repository
from gpusleuth.safekeeping import Keeper, have_same_content

#: How much is copied beforehand. Files that gpusleuth itself changes are copied beyond it.
COPY_BYTES = 512 << 20
#: What a small file counts for, which bounds their number too.
_LEAST_BYTES = 8 << 10

_REPLACEABLE = re.compile(
    r"\.(o|obj|a|so(\.\d+)*|d|gch|pch|pyc|cubin|fatbin|hsaco)$|/\.ninja_(log|deps)$"
    r"|/(CMakeFiles|site-packages|node_modules)/"
)

#: Size, mtime and ctime; empty for a path that is no file or link.
_Stamp = list[int]


@dataclass
class _Index:
    kept_in: str
    #: Each file as it was found, or as gpusleuth itself left it.
    stamps: dict[str, _Stamp]
    copies: dict[str, str] = field(default_factory=dict)
    altered: list[str] = field(default_factory=list)


class Custody:
    """`task` tells apart the commands that may work in the same folder."""

    def __init__(self, root: Path, task: str) -> None:
        self._root = root.resolve()
        self._file = storage.space_for(root) / f"custody-{task}.json"

    def begin(self, others: Iterable[Path] = (), *, will_build: bool = True) -> None:
        """Take in the files that git does not hold, under the root and at or under `others`."""
        paths = {path for top in (self._root, *others) for path in untracked(top)}
        stamps = {path: stamp for path in paths if (stamp := _stamp(path))}
        keeper = Keeper(self._root)
        index = _Index(str(keeper.folder), stamps)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        room = min(COPY_BYTES, shutil.disk_usage(self._file.parent).free // 2)
        at_risk = list(stamps) if will_build else []
        for path in sorted(
            at_risk, key=lambda p: (_is_replaceable(p), "/.git/" in p, stamps[p][0])
        ):
            cost = max(stamps[path][0], _LEAST_BYTES)
            if cost <= room:
                # Other programs may be at work here, and may own files too.
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    index.copies[path] = str(keeper.copy(Path(path)))
                    room -= cost
        self._save(index)

    @contextlib.contextmanager
    def altering(self, paths: Collection[str]) -> Iterator[set[str]]:
        """Around gpusleuth's own changes. If nothing else changes these files, they come back.

        Yields the paths that need no other copy.
        """
        if not paths or not self._file.exists():
            yield set()
            return
        index = self._load()
        keeper = Keeper(self._root, Path(index.kept_in))
        untouched = [
            path for path in map(_real_place, paths) if index.stamps.get(path) == _stamp(path)
        ]
        for path in untouched:
            if path not in index.copies:
                index.copies[path] = str(keeper.copy(Path(path)))
        if untouched:
            self._save(index)
        yield set(untouched)
        if untouched:
            index.stamps.update((path, _stamp(path)) for path in untouched)
            index.altered = sorted({*index.altered, *untouched})
            self._save(index)

    def end(self, what_happened: str, *, put_back: bool) -> list[str]:
        """Returns notices on the files that are no longer as they were."""
        if not self._file.exists():
            return []
        index = self._load()
        keeper = Keeper(self._root, Path(index.kept_in))
        altered, spare, uncopied = set(index.altered), [], []
        for name in sorted(index.stamps, key=lambda p: (_is_replaceable(p), "/.git/" in p, p)):
            path, is_as_left = Path(name), _stamp(name) == index.stamps[name]
            if name not in index.copies:
                if not is_as_left:
                    uncopied.append(path)
                continue
            copy = Path(index.copies[name])
            if not os.path.lexists(copy):
                continue
            if is_as_left and name in altered and put_back:
                _put_back(copy, path)
            if (is_as_left and name not in altered) or have_same_content(copy, path):
                spare.append(copy)
            else:
                keeper.kept.append(path)
        for copy in spare:
            copy.unlink()
        _drop_empty_folders(keeper.folder)
        self._file.unlink()
        notices = keeper.notices(what_happened)
        if uncopied:
            notices.append(
                f"{what_happened}, with no copy, since the folder holds more than the "
                f"{COPY_BYTES >> 20} MB that are copied: {keeper.name_some(uncopied)}."
            )
        return notices

    def _load(self) -> _Index:
        return _Index(**json.loads(self._file.read_bytes()))

    def _save(self, index: _Index) -> None:
        # Unlike msgspec, this takes file names that are not UTF-8.
        storage.write_whole(self._file, json.dumps(vars(index)).encode())


def _is_replaceable(path: str) -> bool:
    """Compiled code and installed packages are the last to be copied, and to be named."""
    return _REPLACEABLE.search(path) is not None


def _real_place(path: str | Path) -> str:
    """A build folder may spell its paths through a link."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _stamp(path: str) -> _Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return []
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def untracked(top: Path) -> Iterator[str]:
    """The files at or under `top` that git could not bring back."""
    if not top.is_dir():
        yield _real_place(top)
        return
    top = top.resolve()
    tracked = _unmodified_in_git(top)
    home = str(storage.home())
    for parent, folders, files in os.walk(top):
        if ".git" in (*folders, *files) and _is_own_repository(parent, top, tracked):
            files = [name for name in files if name != ".git"]
            folders[:] = [name for name in folders if name != ".git"]
        paths = [os.path.join(parent, name) for name in files]
        paths += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
        yield from (path for path in paths if path not in tracked)
        folders[:] = [n for n in folders if os.path.join(parent, n) != home]


def _is_own_repository(folder: str, top: Path, tracked: set[str]) -> bool:
    """The checkout or a submodule. `git clean -ff` removes any other, with all its history."""
    return folder == str(top) or any(path.startswith(folder + os.sep) for path in tracked)


def _unmodified_in_git(top: Path) -> set[str]:
    if not tools.find("git"):
        return set()

    def listed(option: str) -> set[str]:
        output = Repository(top).run("ls-files", "-z", "-v", option, check=False).stdout
        entries = os.fsdecode(output).split("\0")
        # Git overlooks edits to files with other tags: skip-worktree and assume-unchanged.
        return {os.path.join(top, entry[2:]) for entry in entries if entry[:1] in ("H", "C")}

    return listed("--recurse-submodules") - listed("--modified")


def _put_back(copy: Path, path: Path) -> None:
    # Where something else is in the way by now, the copy stays kept.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.copy2(copy, path, follow_symlinks=False)


def _drop_empty_folders(top: Path) -> None:
    for parent, _, _ in os.walk(top, topdown=False):
        if not os.listdir(parent):
            os.rmdir(parent)
