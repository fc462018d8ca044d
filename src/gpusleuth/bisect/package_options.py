"""The options of `bisect versions` and `bisect envs`, declared as in `option_table`."""

from collections.abc import Sequence
from typing import Annotated

from gpusleuth.bisect.option_table import Option, SearchOptions


def _option(flag: str, metavar: str | None, help: str) -> Option:
    """A run's `words` repeat these, so nothing is read from its settings."""
    return Option(flag, metavar, help, lambda run: None)


class PackageOptions(SearchOptions, total=False):
    python: Annotated[
        str | None, _option("--python", "PYTHON", "A version or a path. Default: python3 on PATH.")
    ]
    indexes: Annotated[
        Sequence[str],
        _option("--index", "URL", "A package index or conda channel, in place of the default."),
    ]
    requirements: Annotated[
        Sequence[str], _option("--with", "REQUIREMENT", "Install this too, such as pytest.")
    ]
    together: Annotated[
        Sequence[str],
        _option("--together", "NAME,NAME", "Packages that must move together, but do not say so."),
    ]
    prereleases: Annotated[bool, _option("--pre", None, "Try pre-releases too.")]
    build_sdists: Annotated[
        bool, _option("--build-sdists", None, "Build the releases that have no wheel.")
    ]
    source: Annotated[
        str | None, _option("--source", "DIR", "The package's git clone: go on to the commit.")
    ]
    source_build: Annotated[
        str | None,
        _option("--source-build", "CMD", "Install the package from a worktree of --source."),
    ]


class VersionOptions(PackageOptions, total=False):
    conda: Annotated[bool, _option("--conda", None, "Search conda-forge, not a Python index.")]


class EnvOptions(PackageOptions, total=False):
    leave_out: Annotated[
        Sequence[str], _option("--leave-out", "NAME", "Ignore this package or variable.")
    ]
