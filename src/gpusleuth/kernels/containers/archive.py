"""Static archives, in the GNU, thin and BSD layouts."""

from collections.abc import Iterator

from gpusleuth.kernels.malformed import Malformed, take

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"

_HEADER_SIZE = 60
_INDEXES = ("/", "/SYM64/")


def members(data: memoryview) -> Iterator[tuple[str, memoryview | None]]:
    """A member of a thin archive has no contents: its name is a path from the archive's folder."""
    is_thin = data[:8] == THIN_MAGIC
    long_names = ""
    position = len(MAGIC)
    while position < len(data):
        header = bytes(take(data, position, _HEADER_SIZE, "an archive member's header"))
        if not header.endswith(b"`\n"):
            raise Malformed("an archive member's header is damaged")
        name, size = header[:16].decode(errors="replace").rstrip(), int(header[48:58])
        is_stored = not is_thin or name in (*_INDEXES, "//")
        body = take(data, position + _HEADER_SIZE, size if is_stored else 0, "an archive member")
        position += _HEADER_SIZE + len(body) + len(body) % 2
        if name == "//":
            long_names = bytes(body).decode("latin-1")
        elif name.startswith("#1/"):
            length = int(name[3:])
            yield bytes(body[:length]).decode(errors="replace").rstrip("\0"), body[length:]
        elif name not in _INDEXES:
            if name.startswith("/"):
                stored_name = long_names[int(name[1:].rstrip("/ ")) :].partition("\n")[0]
                name = stored_name.encode("latin-1").decode(errors="replace")
            yield name.removesuffix("/"), body if is_stored else None
