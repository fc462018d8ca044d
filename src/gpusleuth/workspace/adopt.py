"""Turn the user's CMake build folders into the stages of a recipe."""

import os
import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpusleuth import storage
from gpusleuth.errors import InputError
from gpusleuth.events import SILENT, Listener, Progress
from gpusleuth.git import Repository
from gpusleuth.workspace import environment
from gpusleuth.workspace.chosen_options import chosen_options
from gpusleuth.workspace.cmake_folder import CMakeFolder
from gpusleuth.workspace.recipe import Stage, is_under
from gpusleuth.workspace.worktree import Revision, Worktree

_SOURCE = f"${environment.SOURCE}"
_PREFIX = f"${environment.PREFIX}"
_SYSTEM_PREFIXES = ("", "/usr", "/usr/local")
_INSTALLED_NAME = re.compile(r'/(lib[\w+-]+\.(?:so|a))\b|/([\w+-]+?)(?:Config|-config)\.cmake"')


def stages_from(
    repository: Repository,
    folders: Sequence[CMakeFolder],
    targets: Mapping[Path, Sequence[str]] | None = None,
    listener: Listener = SILENT,
) -> list[Stage]:
    """One stage for each folder, in order of dependence. `targets` go by the folder's path."""
    for folder in folders:
        if not folder.source.is_relative_to(repository.root):
            raise InputError(
                f"{folder.path} builds {folder.source}, which is outside {repository.root}.",
                "Pass --repo the checkout that holds those sources.",
            )
    layout = _Layout(repository, folders)
    options = _options_of(repository, folders, listener)
    return [
        layout.stage(folder, options[folder], (targets or {}).get(folder.path, ()))
        for folder in _in_order_of_dependence(folders)
    ]


def _options_of(
    repository: Repository, folders: Sequence[CMakeFolder], listener: Listener
) -> dict[CMakeFolder, dict[str, str]]:
    space = storage.space_for(repository.root)
    space.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=space, prefix="init-") as name:
        scratch = Path(name).resolve()
        Worktree(scratch / "src", repository).check_out(Revision(repository.resolve("HEAD")))
        options = {}
        for folder in folders:
            listener.progress(Progress(f"Finding the options that you set in {folder.path}"))
            options[folder] = chosen_options(
                folder, repository.root, scratch / "src", scratch / "build", listener
            )
        return options


def _products(folder: CMakeFolder) -> tuple[set[str], set[str]]:
    """The libraries and the CMake packages that a folder installs."""
    found = _INSTALLED_NAME.findall(folder.install_rules)
    return {library for library, _ in found if library}, {name.lower() for _, name in found if name}


def _uses(user: CMakeFolder, maker: CMakeFolder) -> bool:
    libraries, packages = _products(maker)
    folders = [p for p in (maker.path, maker.source) if not user.source.is_relative_to(p)]
    folders = [p for p in folders if not user.path.is_relative_to(p)]
    return (
        any(re.search(rf"{re.escape(str(p))}(?![\w.-])", user.rules) for p in folders)
        or any(
            f"/{name}" in user.rules or f"-l{Path(name).stem[3:]} " in user.rules
            for name in libraries
        )
        or any(name.lower().removesuffix("_dir") in packages for name in user.settings)
    )


def _in_order_of_dependence(folders: Sequence[CMakeFolder]) -> list[CMakeFolder]:
    # Headers are used through an include folder, which does not show who installed them.
    waiting = sorted(
        folders, key=lambda f: ".o" in f.rules or "file(INSTALL" not in f.install_rules
    )
    ordered = []
    while waiting:
        ready = (f for f in waiting if not any(o is not f and _uses(f, o) for o in waiting))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered


class _Layout:
    """Where the user's folders lie, and where each goes in a run's own space."""

    def __init__(self, repository: Repository, folders: Sequence[CMakeFolder]) -> None:
        self._root = repository.root
        self._folders = folders
        self._tracked = set(repository.paths("ls-tree", "-r", "-t", "-z", "--name-only", "HEAD"))
        projects = [folder.project for folder in folders]
        self._names = {
            f: f.project if projects.count(f.project) == 1 else f"{f.project}-{number}"
            for number, f in enumerate(folders, 1)
        }
        self._installers = [f for f in folders if self._installs(f)]
        moves = {str(self._root): _SOURCE}
        moves |= {str(f.path): f"{_SOURCE}/{self._build_dir(f)}" for f in folders}
        moves |= {f.prefix: _PREFIX for f in self._installers if f.prefix}
        self._moves = moves
        longest_first = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
        self._movable = re.compile(rf"({longest_first})((?:/[^;:\s]*)?)(?![\w.-])")

    def stage(self, folder: CMakeFolder, options: dict[str, str], targets: Sequence[str]) -> Stage:
        build_dir = self._build_dir(folder)
        source = str(folder.source.relative_to(self._root))
        configure = ["cmake", "-S", source, "-B", build_dir, "-G", folder.generator]
        configure += [f"-D{name}={value}" for name, value in self._moved_options(options).items()]
        chosen = [build_dir, *(["--config", folder.configuration] if folder.configuration else [])]
        build = ["cmake", "--build", *chosen, *(["--target", *targets] if targets else [])]
        install = ["cmake", "--install", *chosen] if folder in self._installers else None
        return Stage(
            name=self._names[folder],
            paths=() if source == "." else self._paths_read_by(folder, source, options),
            build_dir=build_dir,
            configure=" ".join(map(_quote, configure)),
            build=shlex.join(build),
            install=shlex.join(install) if install else None,
        )

    def _installs(self, folder: CMakeFolder) -> bool:
        is_needed = len(self._folders) > 1 and not any(
            _uses(folder, o) for o in self._others(folder)
        )
        is_needed |= any(_uses(other, folder) for other in self._others(folder))
        has_rules = "file(INSTALL" in folder.install_rules
        return has_rules and (is_needed or bool(folder.installed_files))

    def _others(self, folder: CMakeFolder) -> list[CMakeFolder]:
        return [other for other in self._folders if other is not folder]

    def _build_dir(self, folder: CMakeFolder) -> str:
        if folder.path.is_relative_to(self._root):
            return str(folder.path.relative_to(self._root))
        return "build" if len(self._folders) == 1 else f"build/{self._names[folder]}"

    def _moved_options(self, options: dict[str, str]) -> dict[str, str]:
        provided = {name for folder in self._installers for name in _products(folder)[1]}
        moved = {
            name: self._movable.sub(self._move, value)
            for name, value in options.items()
            # Left out, a package that a stage installs is found in the prefix and nowhere else.
            if not (
                name.endswith("_DIR")
                and name[:-4].lower() in provided
                and self._is_installed(value)
            )
        }
        if theirs := options.get("CMAKE_PREFIX_PATH"):
            shared = [p for p in theirs.split(";") if not Path(p).is_relative_to(self._root)]
            paths = [_PREFIX, *moved["CMAKE_PREFIX_PATH"].split(";"), *shared]
            moved["CMAKE_PREFIX_PATH"] = ";".join(dict.fromkeys(paths))
        return moved | {"CMAKE_INSTALL_PREFIX": _PREFIX}

    def _is_installed(self, path: str) -> bool:
        return not any(Path(path).is_relative_to(folder.path) for folder in self._folders)

    def _move(self, found: re.Match[str]) -> str:
        """A prefix may hold other software too, such as the compiler. That stays where it is."""
        old, rest = found.groups()
        if self._moves[old] == _PREFIX and os.path.exists(found[0]):
            installed = [file for folder in self._installers for file in folder.installed_files]
            is_ours = any(Path(file).is_relative_to(found[0]) for file in installed)
            if not is_ours and (rest.strip("/") or old in _SYSTEM_PREFIXES):
                return found[0]
        if self._moves[old] == _SOURCE and rest.strip("/") and os.path.exists(found[0]):
            is_committed = os.path.normpath(rest.strip("/")) in self._tracked
            if not is_committed:
                return found[0]
        return self._moves[old] + rest

    def _paths_read_by(
        self, folder: CMakeFolder, source: str, options: dict[str, str]
    ) -> tuple[str, ...]:
        text = "\n".join([folder.rules, folder.install_rules, *options.values()])
        mentioned = re.findall(rf"{re.escape(str(self._root))}/([^\s;:\"')]+)", text)
        paths = [source]
        for path in sorted({os.path.normpath(path) for path in mentioned} & self._tracked):
            if not is_under(path, paths):
                paths.append(path)
        return tuple(paths)


def _quote(word: str) -> str:
    """Quote for the shell, leaving only our two variables to be expanded."""
    parts = re.split(f"({re.escape(_SOURCE)}|{re.escape(_PREFIX)})", word)
    return "".join(
        f'"{part}"' if part in (_SOURCE, _PREFIX) else shlex.quote(part) for part in parts if part
    )
