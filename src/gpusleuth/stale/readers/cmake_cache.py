"""Read `CMakeCache.txt`."""

import re

from gpusleuth.stale.paths import read_text_if_any

_ENTRY = re.compile(r"^([\w.+-]++):\w++=(.*)", re.M)


def read_cache(build_dir: str) -> dict[str, str]:
    """Empty for a folder that CMake did not make."""
    return dict(_ENTRY.findall(read_text_if_any(f"{build_dir}/CMakeCache.txt")))
