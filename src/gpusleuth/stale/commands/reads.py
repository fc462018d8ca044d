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

    def add(self, path: str, via: Via, certain: bool = True) -> None:
        if path not in self.written and not (path in self.files and self.files[path].certain):
            self.files[path] = Read(path, via, certain)
