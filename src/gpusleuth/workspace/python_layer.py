"""A slot's own Python environment, layered on the user's, so that installs never reach theirs."""

import ast
import contextlib
import functools
import marshal
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gpusleuth import process, safekeeping, storage
from gpusleuth.errors import GpusleuthError
from gpusleuth.workspace import python_hook

#: Set to 0, in the recipe or the shell, it leaves the user's Python as it is.
SWITCH = "GPUSLEUTH_PYTHON_LAYER"
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_PIP = re.compile(r"\bpip[\d.]*\s")

_SITECUSTOMIZE = f"""\
import os, sys
if sys.version_info >= (3, 7):
    import {python_hook.MODULE}
    {python_hook.MODULE}.start()
    # Step aside for the sitecustomize that this one hides.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize
    except ImportError:
        sys.modules["sitecustomize"] = this
"""
#: Both a shell script and a Python one, since people run `python -m pdb $(which pytest)` too.
_WRAPPER = """\
#!/bin/sh
'''exec' {python} {word} "$@"
' '''
__import__("runpy").run_path({script!r}, run_name="__main__")
"""
_INTERPRETER = re.compile(rb"""#!(?:/bin/sh\n'''exec' ["']?| *)(/[^\n"']*?/python[\d.]*)["'\s]""")
_NAMED_ENVIRONMENT = re.compile(r"([~$/][^\s'\"=;]*)/bin/")
_NO_LIBRARY = {"setup", "conftest", "test", "tests", "docs", "examples", "benchmarks", "scripts"}


def may_install(folder: Path, commands: Iterable[str]) -> bool:
    is_python_project = any((folder / name).exists() for name in _PROJECT_FILES)
    return is_python_project or any(map(_PIP.search, commands))


class PythonLayer:
    def __init__(self, slot_folder: Path) -> None:
        self._slot = slot_folder
        self._hook = slot_folder / "python-layers" / "hook"

    def prepare(
        self, env: Mapping[str, str], places: dict[str, Any], *, has_commit: bool
    ) -> dict[str, str]:
        """Make the layer, or bring it up to date. Returns what `entered` needs to know of it.

        Only the packages of a commit under test take the place of installed ones.
        """
        self._hook.mkdir(parents=True, exist_ok=True)
        _write(self._hook / f"{python_hook.MODULE}.py", Path(python_hook.__file__).read_bytes())
        _write(self._hook / "sitecustomize.py", _SITECUSTOMIZE.encode())
        settings = places | {
            "packages": _packages_in(Path(places["root"])) if has_commit else {},
            "prepared": time.time(),
        }
        _write(
            self._hook / python_hook.SETTINGS, marshal.dumps(settings, python_hook.MARSHAL_VERSION)
        )
        self.take_events()
        search_path = self._outside_slot(env)
        if not (found := _first_python(search_path, places["checkout"])):
            return {}
        folder, python = found
        layer = Path(python_hook.make_layer(python, str(self._hook)))
        for script in _scripts_of(python, folder, search_path):
            if not (wrapper := layer / "bin" / script.name).exists():
                words = shlex.quote(str(layer / "bin" / "python")), shlex.quote(str(script))
                text = _WRAPPER.format(python=words[0], word=words[1], script=str(script))
                wrapper.write_bytes(os.fsencode(text))
                wrapper.chmod(0o755)
        first = next(f for f in search_path if f == folder or f in python["scripts"])
        return {"layer": str(layer), "ahead_of": first}

    def entered(self, env: Mapping[str, str], prepared: Mapping[str, str]) -> dict[str, str]:
        """The variables that put commands into the layer. `env` is their whole environment."""
        added = {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self._hook), env.get("PYTHONPATH")]))
        }
        folders = env["PATH"].split(os.pathsep)
        if prepared.get("ahead_of") not in folders:
            return added
        # No further forward, or it would hide an environment that the build makes for itself.
        folders.insert(folders.index(prepared["ahead_of"]), f"{prepared['layer']}/bin")
        added["PATH"] = os.pathsep.join(folders)
        active = env.get("VIRTUAL_ENV") or env.get("CONDA_PREFIX")
        if active and not Path(active).is_relative_to(self._slot):
            added["VIRTUAL_ENV"] = prepared["layer"]
        return added

    def take_events(self) -> list[tuple[str, str]]:
        """What the hook has reported since the last call: each a kind and a path."""
        file = self._hook / python_hook.EVENTS
        events = os.fsdecode(file.read_bytes()).split("\0")[:-1] if file.exists() else []
        storage.remove(file)
        return [event.partition(" ")[::2] for event in dict.fromkeys(events)]

    def stop_if_bypassed(
        self, env: Mapping[str, str], commands: Iterable[str], places: dict[str, Any], since: float
    ) -> None:
        """An installer that is no Python program can be aimed past the layer."""
        found = _first_python(self._outside_slot(env), places["checkout"])
        sites = [Path(folder) for folder in found[1]["sites"]] if found else []
        for named in _NAMED_ENVIRONMENT.findall(" ".join(commands)):
            prefix = Path(os.path.expandvars(os.path.expanduser(named)))
            sites += prefix.glob("lib/python*/site-packages")
        for site in sites:
            if (
                site.is_relative_to(self._slot)
                or not site.is_dir()
                or site.stat().st_mtime < since - 1
            ):
                continue
            if _point_back(site, f"{self._slot}/src", places["checkout"]):
                raise GpusleuthError(
                    f"A command installed the commit under test into your own environment, {site}."
                    " What pointed into gpusleuth's folders now points at your checkout.",
                    "Install your package there again. Then start anew with that environment "
                    "activated, and a plain `pip` or `uv pip` in the command.",
                )

    def _outside_slot(self, env: Mapping[str, str]) -> tuple[str, ...]:
        folders = filter(os.path.isabs, env["PATH"].split(os.pathsep))
        return tuple(f for f in folders if not Path(f).is_relative_to(self._slot))


def _write(file: Path, content: bytes) -> None:
    """An unchanged module keeps its bytecode."""
    if not file.exists() or file.read_bytes() != content:
        file.write_bytes(content)


def _first_python(search_path: tuple[str, ...], checkout: str) -> tuple[str, dict[str, Any]] | None:
    for folder in search_path:
        for name in ("python", "python3"):
            program = shutil.which(name, path=folder)
            if program and (python := _describe(program, os.lstat(program).st_mtime, checkout)):
                return folder, python
    return None


@functools.cache
def _describe(program: str, modified: float, checkout: str) -> dict[str, Any] | None:
    """Asked in the checkout, where a version manager finds the project's choice of Python."""
    script = "import sys; del sys.path[0]; s = {'__file__': ''}; exec(sys.stdin.read(), s); "
    script += "print(); print(ascii(s['describe']()))"
    source = Path(python_hook.__file__).read_bytes()
    folder = Path(checkout) if os.path.isdir(checkout) else None
    with contextlib.suppress(GpusleuthError, OSError, ValueError, SyntaxError):
        answer = process.capture([program, "-c", script], cwd=folder, stdin=source)
        return dict(ast.literal_eval(answer.text.strip().rpartition("\n")[2]))
    return None


def _scripts_of(python: dict[str, Any], shims: str, search_path: tuple[str, ...]) -> Iterator[Path]:
    """Commands on the search path whose first line names this Python, and not the layer."""
    home = os.path.realpath(os.path.dirname(python["executable"]))
    for folder in dict.fromkeys(filter(os.path.isdir, python["scripts"])):
        for script, interpreter in _python_scripts(folder, os.stat(folder).st_mtime_ns):
            chosen = shutil.which(script.name, path=os.pathsep.join(search_path))
            is_in_use = chosen is not None and os.path.dirname(chosen) in (folder, shims)
            if is_in_use and os.path.realpath(os.path.dirname(interpreter)) == home:
                yield script


@functools.cache
def _python_scripts(folder: str, modified: int) -> list[tuple[Path, str]]:
    scripts = []
    for script in filter(os.path.isfile, Path(folder).iterdir()):
        with contextlib.suppress(OSError), script.open("rb") as file:
            if found := _INTERPRETER.match(file.read(1024)):
                scripts.append((script, os.fsdecode(found[1])))
    return scripts


def _packages_in(root: Path) -> dict[str, str]:
    """The file of each top-level package and module that the worktree holds."""
    folders = [root, root / "src"]
    if any(
        (folder / name).exists() for folder in (root, root / "python") for name in _PROJECT_FILES
    ):
        folders += [root / "python", root / "python" / "src", root / "lib"]
    packages: dict[str, str] = {}
    for folder in folders:
        packages |= {file.stem: str(file) for file in folder.glob("*.py")}
        packages |= {file.parent.name: str(file) for file in folder.glob("*/__init__.py")}
    return {name: file for name, file in packages.items() if name not in _NO_LIBRARY}


def _point_back(site: Path, worktree: str, checkout: str) -> bool:
    """Only an install that this slot ran can have written the slot's path into these files."""
    patterns = ("*.pth", "*.egg-link", "*editable*.py", "*.dist-info/direct_url.json")
    changed = False
    for file in (file for pattern in patterns for file in site.glob(pattern)):
        content = file.read_bytes()
        if os.fsencode(worktree) in content:
            mended = content.replace(os.fsencode(worktree), os.fsencode(checkout))
            safekeeping.Keeper(site).write(file, mended)
            changed = True
    return changed
