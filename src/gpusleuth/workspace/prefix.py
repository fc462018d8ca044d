"""The private install prefix, which is emptied for every commit."""

import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from gpusleuth import storage

#: For each installed file, a digest of its content and the time that it was given.
Stamps = dict[str, tuple[str, int]]


def empty(prefix: Path) -> None:
    storage.remove(prefix)
    prefix.mkdir(parents=True)


def date_by_content(prefix: Path, earlier: Stamps) -> Stamps:
    """Give each file the time at which its content last changed, and return those times.

    Installers copy the source's time, cut to whole seconds, so a changed header can look older
    than the objects that a later stage built from its previous version.
    """
    stamps = {}
    for path in prefix.rglob("*"):
        if path.is_symlink() or not path.is_file():
            continue
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha1").hexdigest()
        name = ascii(str(path.relative_to(prefix)))
        known_digest, known_time = earlier.get(name, ("", 0))
        stamps[name] = (digest, known_time if known_digest == digest else time.time_ns())
        os.utime(path, ns=(stamps[name][1],) * 2)
    return stamps


def fence(destdir: Path, allowed: Iterable[Path]) -> dict[str, str]:
    """An environment in which an install outside the `allowed` folders lands in `destdir`.

    Installers put $DESTDIR in front of every destination. Links lead the allowed ones back.
    """
    storage.remove(destdir)
    for folder in sorted(allowed):
        link = destdir / folder.relative_to(folder.anchor)
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder)
    return {"DESTDIR": str(destdir)}
