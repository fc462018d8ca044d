"""Compare two files that one command made, leaving out what differs from run to run."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from gpusleuth.errors import InputError
from gpusleuth.formats.paths import read_bytes
from gpusleuth.kernels import elf
from gpusleuth.kernels.containers import archive, binary, fatbin
from gpusleuth.kernels.malformed import reading

_MONTH = rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE_OR_TIME = re.compile(
    rb"(?:[A-Z][a-z]{2} )?%b [ \d]\d(?: \d{4})?|\d{4}-\d\d-\d\d|\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
    % _MONTH
)
#: nvcc names its temporary files after its process, and the names get into its output.
_TEMPORARY_NAME = re.compile(rb"tmpxft_[0-9a-f]{8}_[0-9a-f]{8}")
_PACKED_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
#: These hold a hash of the whole file.
_HASH_SECTIONS = (".note.gnu.build-id", ".gnu_debuglink")


def difference(old_path: str, new_path: str) -> bytes | None:
    """A digest of the new file, if it differs from the old one in more than noise."""
    old, new = _content(old_path), _content(new_path)
    if old == new:
        return None
    old, new = _essence(old), _essence(new)
    if old != new and _shows_the_clock(new):
        old, new = _DATE_OR_TIME.sub(b"", old), _DATE_OR_TIME.sub(b"", new)
    return None if old == new else hashlib.sha256(new).digest()


def _essence(content: bytes) -> bytes:
    try:
        with reading("an output"):
            content = b"\0".join(_parts(memoryview(content)))
    except InputError:
        pass
    return _TEMPORARY_NAME.sub(b"", content)


def _parts(data: memoryview) -> Iterator[bytes | memoryview]:
    """Device code is unpacked, since a name in it cannot be masked while it is compressed."""
    head = bytes(data[:8])
    if head == archive.MAGIC:
        # Without the members' dates, and in any order: `ar r` puts new members last.
        members = ((n, b"".join(_parts(body))) for n, body in archive.members(data) if body)
        yield from (name.encode() + body for name, body in sorted(members))
    elif head.startswith(fatbin.MAGIC):
        for _, image in binary.find_images(data, Path()):
            yield from (image.arch.encode(), image.unpack())
    elif head.startswith(elf.MAGIC) and (file := elf.Elf(data)).sections:
        yield b"%d %d" % (file.machine, file.flags)
        for section in file.sections:
            body = file.contents(section)
            if section.name in _PACKED_SECTIONS:
                yield from _parts(body)
            elif section.name not in _HASH_SECTIONS:
                yield from (section.name.encode(), body if body else b"%d" % section.size)
    else:
        yield data


def _content(path: str) -> bytes:
    if os.path.islink(path):
        return os.fsencode(os.readlink(path))
    return read_bytes(path) if os.path.isfile(path) else b""


def _shows_the_clock(content: bytes) -> bool:
    """Whether it holds today's date or the present time, as `__DATE__` and `date` print them."""
    now = time.time()
    moments = [clock(now - ago) for clock in (time.localtime, time.gmtime) for ago in (0, 60)]
    forms = ("%Y-%m-%d", "%b %e", "%H:%M")
    return any(time.strftime(form, at).encode() in content for at in moments for form in forms)
