"""What a step is known to read and write."""

from dataclasses import dataclass, field
from typing import Literal

from gpusleuth.stale.commands.includes import SearchPath

Role = Literal["compile", "link", "generator", "sub-build"]
Via = Literal["program", "include", "argument", "linker-script", "depfile", "rules", "trace"]


@dataclass(frozen=True)
class Read:
    path: str
    via: Via
    certain: bool = True


@dataclass
class Reads:
    role: Role = "generator"
    files: dict[str, Read] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    #: The folders in which its programs run.
    folders: list[str] = field(default_factory=list)
    search: SearchPath | None = None
    #: Why there may be reads beyond `files`; empty when there are none.
    unknown: str = ""
    #: The macros that a compiler is given.
    defines: frozenset[str] = frozenset()
    #: The compiler cache, or the unknown program, through which it runs its compiler.
    launcher: str = ""
    #: The script that stands in for its compiler.
    wrapper: str = ""
    #: The kind of compiler, where that reads the source once for the host and once for each GPU.
    device_passes: Literal["", "clang", "nvcc"] = ""

    def add(self, path: str, via: Via, certain: bool = True) -> None:
        if path not in self.written and not (path in self.files and self.files[path].certain):
            self.files[path] = Read(path, via, certain)
