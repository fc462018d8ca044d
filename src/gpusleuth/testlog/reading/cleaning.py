"""Undo what terminals, editors and mail programs do to a log, a block of whole lines at a time."""

import binascii
import re
from collections.abc import Iterable, Iterator

from gpusleuth.formats.colour import strip_colour

#: Of a longer line, only this much of each end is read.
LINE_END_BYTES = 8192

_NEVER_IN_TEXT = b"\0\xfe\xff"
_PRINTABLE_HEADER = re.compile(rb"(?im)^Content-Transfer-Encoding: *quoted-printable")
_PRINTABLE_ESCAPE = re.compile(rb"=3D|=20\r?\n|(?<=[^\n]{60})=\r?\n")
_BARE_EQUALS = re.compile(rb"=(?![0-9A-F]{2}|\r?\n)")
_SOFT_BREAK = re.compile(rb"=\n(?:> ?)*")
_MAIL_HEAD_BYTES = 1 << 16


def blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each block ends with a newline."""
    is_quoted_printable = None
    unfinished = b""
    for chunk in chunks:
        if is_quoted_printable is None:
            is_quoted_printable = _is_quoted_printable(chunk[:_MAIL_HEAD_BYTES])
        text = unfinished + without_padding(chunk)
        end = (text.rfind(b"\n") + 1) or (text.rfind(b"\r", 0, -1) + 1)
        unfinished = shortened(text[end:])
        if end:
            yield _clean(text[:end], is_quoted_printable)
    if unfinished:
        yield _clean(unfinished + b"\n", bool(is_quoted_printable))


def without_padding(chunk: bytes) -> bytes:
    """Drop NUL bytes, which a killed machine leaves in a file and UTF-16 puts between letters."""
    return chunk.translate(None, _NEVER_IN_TEXT) if b"\0" in chunk else chunk


def shortened(line: bytes) -> bytes:
    """Both ends matter: output without a newline runs into the runner's next line."""
    if len(line) <= 2 * LINE_END_BYTES:
        return line
    return line[:LINE_END_BYTES] + line[-LINE_END_BYTES:]


def _clean(text: bytes, is_quoted_printable: bool) -> bytes:
    if b"\r" in text:
        text = text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if is_quoted_printable:
        text = binascii.a2b_qp(_SOFT_BREAK.sub(b"", text)).removesuffix(b"\n") + b"\n"
    text = strip_colour(text)
    if b"\xa0" in text:
        text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return text


def _is_quoted_printable(head: bytes) -> bool:
    if b"=3D" not in head and b"=\n" not in head and b"=\r\n" not in head:
        return False
    if b"====" in head:
        return False
    if _PRINTABLE_HEADER.search(head):
        return True
    # A body saved without its header. No line of one is longer than 76, before any quoting.
    is_narrow = max(map(len, head.splitlines())) <= 84
    return is_narrow and len(_PRINTABLE_ESCAPE.findall(head)) > len(_BARE_EQUALS.findall(head))
