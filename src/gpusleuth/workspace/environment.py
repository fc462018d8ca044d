"""The environment of builds and tests: a prefix of their own, first on every search path."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from gpusleuth import process, tools
from gpusleuth.workspace import caches
from gpusleuth.workspace.recipe import Recipe

SOURCE = "GPUSLEUTH_SOURCE"
PREFIX = "GPUSLEUTH_PREFIX"

#: Each search path, with the folders of the prefix that go in front of it.
SEARCH_PATHS = {
    "PATH": ("bin",),
    "LD_LIBRARY_PATH": ("lib", "lib64"),
    "CMAKE_PREFIX_PATH": ("",),
    "PKG_CONFIG_PATH": ("lib/pkgconfig", "share/pkgconfig"),
}
#: Beside a slot's worktree: a shell file that enters the environment of its last build.
ENTRY_FILE = "environment.sh"
_VARIABLE = re.compile(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", re.ASCII)


def for_commands(recipe: Recipe, source: Path, prefix: Path) -> dict[str, str]:
    added = {SOURCE: str(source), PREFIX: str(prefix), "CMAKE_INSTALL_PREFIX": str(prefix)}
    added |= caches.variables(caches.beside(prefix))
    for name, value in recipe.env.items():
        known = os.environ | added
        parts = _VARIABLE.split(value)
        added[name] = "".join(
            known.get(p.strip("${}"), "") if _VARIABLE.fullmatch(p) else p for p in parts
        )
    for name, folders in SEARCH_PATHS.items():
        rest = added.get(name, os.environ.get(name, ""))
        added[name] = os.pathsep.join(filter(None, [*(str(prefix / f) for f in folders), rest]))
    return added


def as_shell(recipe: Recipe, source: str, prefix: str) -> list[str]:
    """The same as shell lines, which empty the caches too. `source` and `prefix` are words."""
    places, *rest = _exports(recipe, source, prefix)
    return [places, *caches.as_shell(f'"${PREFIX}{caches.SUFFIX}"'), *rest]


def entry_script(recipe: Recipe, source: Path, prefix: Path, env: Mapping[str, str]) -> str:
    """Sets `env`, a slot's whole environment. The recipe's values stay unexpanded: secrets."""
    lines = _exports(recipe, shlex.quote(str(source)), shlex.quote(str(prefix)))
    literal = [
        f"unset {name}" if value == process.UNSET else f"export {name}={shlex.quote(value)}"
        for name, value in env.items()
        if name not in recipe.env or name.endswith("PATH")
    ]
    # First for the recipe's values to refer to, and last to have the last word.
    return "\n".join([*literal, *lines, *literal, ""])


def entering(recipe: Recipe, root: Path) -> list[str]:
    """Shell lines that enter the kept slot whose worktree is `root`, with its environment."""
    change_folder = f"cd {shlex.quote(str(root))}"
    if (root.parent / ENTRY_FILE).exists():
        return [change_folder, f". ../{ENTRY_FILE}"]
    # The slot is on a worker, or an earlier release built it.
    return [change_folder, *_exports(recipe, '"$PWD"', '"${PWD%/*}/prefix"')]


def _exports(recipe: Recipe, source: str, prefix: str) -> list[str]:
    lines = [
        f"export {SOURCE}={source} {PREFIX}={prefix}",
        f'export CMAKE_INSTALL_PREFIX="${PREFIX}"',
    ]
    for name, value in recipe.env.items():
        parts = _VARIABLE.split(value)
        words = (f'"{p}"' if _VARIABLE.fullmatch(p) else shlex.quote(p) for p in parts if p)
        lines.append(f"export {name}={''.join(words)}")
    for name, folders in SEARCH_PATHS.items():
        ours = ":".join(f"${PREFIX}/{folder}".rstrip("/") for folder in folders)
        lines.append(f'export {name}="{ours}${{{name}:+:${name}}}"')
    return lines


def for_ccache() -> dict[str, str]:
    """Have CMake compile C and C++ through ccache, unless the user chose a launcher.

    CUDA is left out: ccache sees one of nvcc's preprocessor passes, and may miss a change that
    only another pass reads.
    """
    ccache = tools.find("ccache")
    if ccache is None:
        return {}
    launchers = ("CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER")
    added = {name: str(ccache) for name in launchers if name not in os.environ}
    # These modes overlook a header that has appeared, and one that only HIP's device pass reads.
    return added | {"CCACHE_NODIRECT": "1", "CCACHE_NODEPEND": "1"}
