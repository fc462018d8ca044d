"""What an environment under test is to hold. It is plain data, so it can go to a worker."""

import re

from gpusleuth.records import Record


class Sources(Record, frozen=True, omit_defaults=True):
    """Where packages come from, and for which Python. No address holds a login."""

    indexes: tuple[str, ...] = ()
    #: Pages or folders that list files, as for pip's `--find-links`.
    links: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    python: str = ""
    #: Such as 3.11. It chooses the interpreter on a worker that has none at that path.
    python_version: str = ""
    build_sdists: bool = False


class Packages(Record, frozen=True, omit_defaults=True):
    sources: Sources
    #: Installed as they are, with no dependencies, unless `requirements` need another version.
    pins: tuple[str, ...] = ()
    #: Installed with their dependencies, at the versions of `pins` and `preferred` where possible.
    requirements: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    #: These replace any requirement of the same name, once the rest are chosen.
    overrides: tuple[str, ...] = ()
    #: The `.dist-info` folders of installed packages that no index has, to copy.
    copies: tuple[str, ...] = ()
    #: With any of these specs it is a conda environment, and Python packages go on top.
    conda: tuple[str, ...] = ()
    #: More specs, given up if they conflict with those.
    conda_preferred: tuple[str, ...] = ()
    #: The package under study. With `from_source` it is left out, for the build to install.
    subject: str = ""
    from_source: bool = False

    @property
    def has_python_packages(self) -> bool:
        return bool(self.pins or self.requirements or self.copies)


def name_in(requirement: str) -> str:
    """The name in a Python requirement, in its normal form."""
    name = re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()
