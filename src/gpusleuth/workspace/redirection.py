"""Point at the worktree what a search path or a command points at in the user's checkout."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gpusleuth.errors import InputError
from gpusleuth.formats import build_folders
from gpusleuth.git import Repository
from gpusleuth.workspace import python_hook
from gpusleuth.workspace.cmake_folder import CMakeFolder

#: A whole word of a shell line, bare or in quotes, with nothing left for the shell to expand.
_ABSOLUTE_PATH = re.compile(
    r"""(?:(?<![\w./}$)"'~*-])|(?<=\s-[BC]))/[^\s'"`;:&|<>()$*?]++(?![$*?]|["']/)"""
    r"""|(?<=["'])(?<![\w}]["'])/[^'"`$:\n]++(?=["'](?!/))"""
)
#: What stands before the folder that a command configures, and before one that it builds in.
_BEFORE_CONFIGURED = re.compile(r"""\bcmake\s(?:[^&|]*\s)?-B[\s=]*["']?$""")
_BEFORE_BUILT = re.compile(r"""(?<![\w-])(-C|--build|--directory|cd|pushd)[\s=]*["']?$""")


class Redirection:
    def __init__(
        self, slot_folder: Path, root: Path, checkout: Path, build_steps: Iterable[str]
    ) -> None:
        self.root = root
        self.checkout = checkout.resolve()
        own = [str(slot_folder.resolve()), str(root.resolve())]
        #: As the hook in the slot's Python takes them.
        self.places: dict[str, Any] = {
            "own": own,
            "root": own[1],
            "slots": str(slot_folder.resolve().parent),
            "checkout": str(self.checkout),
        }
        self._redirected: dict[str, Path] = {}
        self._is_in_place = root.resolve() == self.checkout
        #: The build folders outside the checkout that the steps configure, and the slot's for each.
        self._outside: dict[Path, Path] = {}
        for step in () if self._is_in_place else build_steps:
            for folder in _paths_after(_BEFORE_CONFIGURED, step):
                if not folder.is_relative_to(self.checkout):
                    self._outside[folder] = Path(own[0], "outside-build", *folder.parts[1:])

    def counterpart(self, path: str) -> Path | None:
        """Where the worktree would have a file of the user's checkout or of another slot."""
        if not os.path.isabs(path):
            return None
        if ours := python_hook.counterpart(path, self.places):
            return Path(ours)
        return self._in_outside_build(path)

    def variables(self, names: Iterable[str], env: Mapping[str, str]) -> dict[str, str]:
        changed = {}
        for name in sorted(names):
            if ours := self.counterpart(env.get(name, "")):
                changed[name] = str(ours) + "/" * env[name].endswith("/")
                self._redirected[f"{env[name]} in {name}"] = ours
        return changed

    def users_build_folder_in(self, command: str) -> Path | None:
        """A folder that the command builds in, and that takes its sources from the checkout."""
        for folder in () if self._is_in_place else _paths_after(_BEFORE_BUILT, command):
            try:
                source = CMakeFolder(folder).source
            except InputError:
                continue
            if source.is_relative_to(self.checkout) and self.counterpart(str(source)):
                return folder
        return None

    def redirected(self) -> list[str]:
        return [what for what, ours in self._redirected.items() if ours.exists()]

    def search_paths(self, env: Mapping[str, str]) -> dict[str, str]:
        """The user's folder stays, behind ours: it may hold a tool that no commit builds."""
        changed = {}
        for name, value in env.items():
            is_list = name in _SEARCH_PATHS or (name.endswith("PATH") and os.pathsep in value)
            folders = []
            for folder in value.split(os.pathsep) if is_list else ():
                if ours := self.counterpart(folder):
                    folders.append(str(ours))
                    self._redirected[f"{folder} on {name}"] = ours
                folders.append(folder)
            if is_list and os.pathsep.join(folders) != value:
                changed[name] = os.pathsep.join(folders)
        return changed

    def command(self, command: str, *, is_build: bool) -> str:
        """A reproducer or its data, named by an absolute path, is left as it is."""

        def redirect(found: re.Match[str]) -> str:
            ours = self.counterpart(found[0])
            if ours is None or not self._stands_for_commit(Path(found[0]), ours, is_build):
                return found[0]
            self._redirected[f"{found[0]} in the command"] = ours
            return str(ours) + "/" * found[0].endswith("/")

        return _ABSOLUTE_PATH.sub(redirect, command)

    def is_in_build_folder(self, path: Path) -> bool:
        folders = [f for f in (path, *path.parents) if self.checkout in f.parents]
        return any(map(build_folders.is_configured, folders))

    def is_tracked(self, path: Path) -> bool:
        if not path.is_relative_to(self.checkout) or not path.exists():
            return False
        listing = ("--literal-pathspecs", "ls-files", "--recurse-submodules", "--", path)
        return bool(Repository(self.checkout).run(*listing, check=False).stdout)

    def _in_outside_build(self, path: str) -> Path | None:
        for theirs, ours in self._outside.items():
            real = os.path.realpath(path)
            is_own = python_hook.is_inside(real, self.places["own"])
            if Path(real).is_relative_to(theirs) and not is_own:
                return ours / Path(real).relative_to(theirs)
        return None

    def _stands_for_commit(self, theirs: Path, ours: Path, is_build: bool) -> bool:
        theirs = theirs.resolve()
        if theirs == self.checkout or self._in_outside_build(str(theirs)):
            return True
        if self.is_tracked(theirs):
            return is_build and theirs.is_dir()
        if is_build:
            return theirs.is_dir() and self.is_in_build_folder(theirs)
        return ours.exists()


def _paths_after(before: re.Pattern[str], command: str) -> list[Path]:
    paths = _ABSOLUTE_PATH.finditer(command)
    return [Path(path[0]).resolve() for path in paths if before.search(command[: path.start()])]


_SEARCH_PATHS = (
    *("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "CPATH"),
    *("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PERL5LIB", "NODE_PATH"),
)
