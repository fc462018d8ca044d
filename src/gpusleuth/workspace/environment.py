"""The environment of builds and tests: a prefix of their own, first on every search path."""

import os
import re
import shlex
from pathlib import Path

from gpusleuth import tools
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
_VARIABLE = re.compile(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", re.ASCII)


def for_commands(recipe: Recipe, source: Path, prefix: Path) -> dict[str, str]:
    added = {SOURCE: str(source), PREFIX: str(prefix), "CMAKE_INSTALL_PREFIX": str(prefix)}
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
    """The same as `export` lines. `source` and `prefix` are shell words."""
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


def for_ccache(*, clean: bool) -> dict[str, str]:
    """Have CMake compile C and C++ through ccache, unless the user chose a launcher.

    CUDA is left out: ccache sees one of nvcc's preprocessor passes, and may miss a change that
    only another pass reads.
    """
    ccache = tools.find("ccache")
    if ccache is None:
        return {}
    launchers = ("CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER")
    added = {name: str(ccache) for name in launchers if name not in os.environ}
    # Direct mode overlooks a new header that shadows an old one.
    return added | {"CCACHE_NODIRECT": "1"} if clean else added
