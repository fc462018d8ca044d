"""The one place that deletes or overwrites files in the user's folders. It keeps a copy first.

Copies go to `kept/` in gpusleuth's home, where no command ever deletes them.
"""

import filecmp
import hashlib
import itertools
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from gpusleuth import storage

_NAMES_SHOWN = 5
_OUTSIDE = "_outside"
_VERSION = "_version-"


class Keeper:
    """Keeps the files of one task in a folder of its own, at their paths from `base`."""

    def __init__(self, base: Path, folder: Path | None = None) -> None:
        self.base = Path(os.path.abspath(base))
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        self.folder = folder or storage.kept_folder() / name
        self.kept: list[Path] = []

    def copy(self, path: Path, source: Path | None = None) -> Path:
        """Keep a file or link that is about to change. `source` has what it held earlier."""
        kept = self._new_place(path)
        shutil.copy2(source or path, kept, follow_symlinks=False)
        return kept

    def copy_bytes(self, path: Path, content: bytes) -> None:
        """Keep a version of `path` that is in no file, such as one staged in git."""
        self._new_place(path).write_bytes(content)

    def move(self, path: Path) -> Path:
        """Take a file or folder out of the way."""
        kept = self._new_place(path)
        shutil.move(path, kept)
        return kept

    def write(self, path: Path, content: bytes) -> None:
        """Write a file. What was there is kept, unless it is just as gpusleuth last wrote it."""
        self.prepare_to_write(path, content)
        write_prepared(path, content)

    def prepare_to_write(self, path: Path, content: bytes | None = None) -> None:
        if not path.is_file():
            return
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        receipt = _receipt(path)
        is_ours = receipt.exists() and receipt.read_bytes() == digest
        is_same = content is not None and hashlib.sha256(content).digest() == digest
        if not is_ours and not is_same:
            self.copy(path, source=path.resolve())

    def with_earlier(self) -> Self:
        """Also count what other processes have kept in this folder."""
        for kept in sorted(self.folder.rglob("*")):
            if kept.is_symlink() or kept.is_file():
                parts = kept.relative_to(self.folder).parts
                if parts[0].startswith(_VERSION):
                    parts = parts[1:]
                self.kept.append(self.base.joinpath(*parts))
        return self

    def notices(self, what_happened: str) -> list[str]:
        """A sentence for the user, if anything was kept."""
        if not self.kept:
            return []
        names = self.name_some(self.kept)
        return [f"{what_happened}: {names}. What was there is kept in {self.folder}"]

    def name_some(self, paths: Sequence[Path]) -> str:
        names = []
        for path in dict.fromkeys(paths):
            shown = path.relative_to(self.base) if path.is_relative_to(self.base) else path
            names.append(os.fsencode(shown).decode(errors="replace"))
        listed = ", ".join(names[:_NAMES_SHOWN])
        if len(names) > _NAMES_SHOWN:
            return f"{listed} and {len(names) - _NAMES_SHOWN:,} more"
        return listed

    def _new_place(self, path: Path) -> Path:
        path = Path(os.path.abspath(path))
        self.kept.append(path)
        if path.is_relative_to(self.base):
            inside = path.relative_to(self.base)
        else:
            inside = _OUTSIDE / path.relative_to(path.anchor)
        # The copies may be of private files, whose own folder shielded them.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        later = (self.folder / f"{_VERSION}{number}" / inside for number in itertools.count(2))
        for place in itertools.chain([self.folder / inside], later):
            if self._is_free(place):
                break
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def _is_free(self, place: Path) -> bool:
        """A path may have been a file or a link at one time, and a folder at another."""
        above = itertools.takewhile(lambda parent: parent != self.folder, place.parents)
        is_blocked = any(parent.is_symlink() or parent.is_file() for parent in above)
        return not is_blocked and not os.path.lexists(place)


def move_aside(path: Path) -> Path:
    """Take a file or folder out of the way, and return where it is kept."""
    return Keeper(path.absolute().parent).move(path)


def write(path: Path, text: str) -> list[str]:
    """Write a file that the user asked for. Returns a notice if it replaced one of theirs."""
    keeper = Keeper(path.absolute().parent)
    keeper.write(path, text.encode())
    return keeper.notices("Replaced")


def write_prepared(path: Path, content: bytes) -> None:
    """The second half of `Keeper.write`, for content that itself tells of the first."""
    path.write_bytes(content)
    if not storage.is_ours(path):
        storage.write_whole(_receipt(path), hashlib.sha256(content).digest())


def have_same_content(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    # Its cache goes by size and time, which a rewritten file may keep.
    filecmp.clear_cache()
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _receipt(path: Path) -> Path:
    """Holds the digest of what gpusleuth last wrote to `path`."""
    return storage.home() / "written" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
