"""An object may hold the path of its build folder, and so lead a test out of the mix."""

import os
import re

from gpusleuth.formats.paths import read_bytes
from gpusleuth.kernels import elf
from gpusleuth.kernels.malformed import Malformed
from gpusleuth.spaces.objects.builds import Build

_LOADED = 0x2


def paths_in(build: Build, path: str) -> set[str]:
    """Those in the object's data that name a linked file of its build, or a folder above one."""
    data, root = read_bytes(f"{build.root}/{path}"), os.fsencode(build.root)
    if root not in data:
        return set()
    try:
        file = elf.Elf(memoryview(data))
        parts = [file.contents(s) for s in file.sections if s.flags & _LOADED and file.is_stored(s)]
    except Malformed:
        return set()
    # A path in a command line ends at a space, but a name may have one too.
    mention = re.compile(re.escape(root) + rb"(?:/[^\0\"':;]*)?(?![\w.+@~-])")
    texts = {os.fsdecode(text) for part in parts for text in mention.findall(bytes(part))}
    words = {build.root + text.removeprefix(build.root).partition(" ")[0] for text in texts}
    named = {os.path.normpath(text) for text in texts | words}
    return {
        place
        for place in named
        if any(f"{step.output}/".startswith(f"{place}/") for step in build.links)
    }
