"""Paths as plain strings: a large graph holds too many of them for `pathlib`."""

import os
import re

from gpusleuth.errors import InputError
from gpusleuth.units import size

#: The largest manifest, log or source file that is read.
MAX_FILE_BYTES = 2 << 30

SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|c\+\+|C|cu|hip|cl|m|mm|S|s)")


def absolute(folder: str, path: str) -> str:
    joined = path if path[:1] == "/" else f"{folder}/{path}"
    is_normal = "/." not in joined and "//" not in joined and joined[-1] != "/"
    return joined if is_normal else os.path.normpath(joined)


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def displayable(text: str) -> str:
    """A file's name need not be UTF-8, but a result must be."""
    return os.fsencode(text).decode(errors="replace")


def read_bytes(path: str) -> bytes:
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {size(MAX_FILE_BYTES)}.")
    with open(path, "rb") as file:
        return file.read()


def read_text(path: str) -> str:
    """File names in the text keep their bytes, whatever their encoding."""
    return read_bytes(path).decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def read_text_if_any(path: str) -> str:
    return read_text(path) if os.path.isfile(path) else ""


def read_build_file(path: str, *, required: bool = True) -> str:
    remedy = "Configure the folder again, or build in a new one."
    if required and not os.path.isfile(path):
        raise InputError(f"The build file {path} is missing.", remedy)
    if "\0" in (text := read_text_if_any(path)):
        raise InputError(f"The build file {path} is damaged: it is not text.", remedy)
    return text
