"""What it takes to link a mix of two builds. It is read once, and kept in a file."""

import hashlib
import os
import re
from functools import partial
from pathlib import Path

import msgspec

from gpusleuth import storage
from gpusleuth.records import Record


class Command(Record, frozen=True, omit_defaults=True):
    """One program's run. Its response files are spelt out."""

    folder: str
    words: tuple[str, ...]
    #: The file that its output is redirected to.
    stdout: str | None = None

    @property
    def output(self) -> str | None:
        """The file that `-o` names."""
        if "-o" not in self.words[:-1]:
            return None
        return self.path_of(self.words[self.words.index("-o") + 1])

    def moved(self, old: str, new: str) -> "Command":
        """The same command in another build folder."""
        move = partial(mentions_of(old).sub, lambda _: new)
        stdout = self.stdout and move(self.stdout)
        return Command(move(self.folder), tuple(map(move, self.words)), stdout)

    def path_of(self, word: str) -> str:
        return os.path.normpath(os.path.join(self.folder, word))


class Object(Record, frozen=True, omit_defaults=True):
    """One that differs between the builds, or that only one of them has."""

    #: Its source file, or its own path where a source is compiled twice.
    name: str
    source: str
    #: From the top of either build folder.
    path: str
    #: The size and time of each side's file; empty where that side has none.
    good: str
    bad: str
    #: For one that only the bad build has: an object of both, beside which it is linked.
    beside: str | None = None
    #: The good and the bad command, for one in which a `-D` names a program or library of its
    #: build. It is compiled again, to name the mix's.
    compiled_by: tuple[Command, Command] | None = None


class Plan(Record, frozen=True):
    good: str
    bad: str
    objects: tuple[Object, ...]
    #: The archive and link commands, in order, as they would run in the good folder.
    links: tuple[Command, ...]
    warnings: tuple[str, ...]

    def save(self) -> str:
        """Returns the key that `load` takes."""
        encoded = msgspec.json.encode(self)
        key = hashlib.sha256(encoded).hexdigest()[:16]
        storage.write_whole(file_of(key), encoded)
        return key


def load(key: str, good: str, bad: str, *, bad_links: bool) -> Plan | None:
    """None if the folders have changed since. A worker has to read them for itself."""
    if not file_of(key).exists():
        from gpusleuth.spaces.objects.planning import plan_for

        if plan_for(good, bad, bad_links=bad_links).save() != key:
            return None
    return msgspec.json.decode(file_of(key).read_bytes(), type=Plan)


def stamp_of(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"


def mentions_of(folder: str) -> re.Pattern[str]:
    """`/x/build` is no mention in `/x/build-bad`. Makefiles put a backslash before a space."""
    return re.compile(re.escape(folder).replace(r"\ ", r"\\? ") + r"(?![\w.+@~-])")


def file_of(key: str) -> Path:
    return storage.home() / "link-plans" / f"{key}.json"
