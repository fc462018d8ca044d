"""The environment of builds and tests: a prefix of their own, first on every search path."""

import os
import string
from collections import defaultdict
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


def for_commands(recipe: Recipe, source: Path, prefix: Path) -> dict[str, str]:
    added = {SOURCE: str(source), PREFIX: str(prefix), "CMAKE_INSTALL_PREFIX": str(prefix)}
    for name, value in recipe.env.items():
        added[name] = string.Template(value).safe_substitute(defaultdict(str, os.environ | added))
    for name, folders in SEARCH_PATHS.items():
        rest = added.get(name, os.environ.get(name, ""))
        added[name] = os.pathsep.join(filter(None, [*(str(prefix / f) for f in folders), rest]))
    return added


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
