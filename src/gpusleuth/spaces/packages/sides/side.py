"""One environment, as far as its description goes."""

from collections.abc import Callable
from dataclasses import dataclass, field

from packaging.markers import Marker
from packaging.requirements import Requirement

from gpusleuth.records import Record
from gpusleuth.workspace.installing.packages import name_in

#: Whether an environment marker holds for the Python under test.
Applies = Callable[[Marker | None], bool]


class Held(Record, frozen=True, omit_defaults=True):
    """One package or variable on one side."""

    #: The version, or the variable's value.
    value: str
    #: How to install it: a Python requirement or a conda spec. A local project has neither.
    pin: str = ""
    conda: str = ""
    #: Its `.dist-info` in the user's environment, from which it is copied.
    copy: str = ""
    #: What tells two packages of one version apart: conda's build, or a digest of the files.
    build: str = ""


@dataclass
class Side:
    name: str
    packages: dict[str, Held] = field(default_factory=dict)
    #: Requirements and conda specs that leave the version open.
    open_requirements: list[str] = field(default_factory=list)
    open_specs: list[str] = field(default_factory=list)
    #: Whether it lists all that its packages need, as a lock file does.
    is_complete: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    #: The driver, the kernel and the system's packages.
    machine: dict[str, str] = field(default_factory=dict)
    index: str | None = None
    more_indexes: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    python: str | None = None
    python_version: str | None = None

    @property
    def is_conda(self) -> bool:
        return bool(self.open_specs) or any(held.conda for held in self.packages.values())

    @property
    def has_packages(self) -> bool:
        return bool(self.packages or self.open_requirements or self.open_specs)

    def add_release(self, name: str, version: str) -> None:
        self.packages[name_in(name)] = Held(version, f"{name_in(name)}==={version}")

    def add_conda(self, name: str, version: str, build: str) -> None:
        if build == "pypi_0":
            self.add_release(name, version)
        else:
            spec = f"{name}=={version}={build}" if build else f"{name}=={version}"
            self.packages[name] = Held(version, conda=spec, build=build)

    def add_requirement(self, wanted: Requirement) -> None:
        name, specifiers = name_in(wanted.name), list(wanted.specifier)
        if wanted.url:
            self.packages[name] = Held(wanted.url, f"{name} @ {wanted.url}")
            return
        pins = [
            s.version for s in specifiers if s.operator in ("==", "===") and "*" not in s.version
        ]
        if pins:
            self.add_release(name, pins[0])
        if wanted.extras or not pins:
            self.open_requirements.append(str(wanted))
