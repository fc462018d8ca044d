"""Where compilers keep the headers that no option has to name."""

import functools
import glob
import os

_FOLDERS = (
    *("include", "include/*-linux-*", "include/c++/*", "include/cccl", "*-linux-*/include"),
    *("lib*/gcc/*/*/include", "lib*/gcc/*/*/include/c++", "*-linux-*/include/c++/*"),
    *("lib*/clang/*/include", "llvm/lib/clang/*/include", "*/sysroot/usr/include"),
    *("targets/*/include", "targets/*/include/cccl"),
)
_PREFIXES = ("/usr", "/usr/local", "/opt/rocm")


def has_header(compiler: str, name: str) -> bool:
    return any(os.path.isfile(f"{folder}/{name}") for folder in _own_folders(compiler))


@functools.cache
def _own_folders(compiler: str) -> list[str]:
    own = (os.path.dirname(os.path.dirname(p)) for p in (compiler, os.path.realpath(compiler)))
    prefixes = dict.fromkeys([*own, *_PREFIXES])
    return [found for p in prefixes for f in _FOLDERS for found in glob.glob(f"{p}/{f}")]
