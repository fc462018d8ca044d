"""The standard utilities, whose reads can be taken from their command lines."""

import glob
import os

from gpusleuth.formats.paths import absolute
from gpusleuth.stale.commands.reads import Reads
from gpusleuth.stale.commands.shell import Invocation

_READS_NOTHING = {
    *(":", "true", "echo", "printf", "touch", "mkdir", "rm", "chmod", "ln", "test", "[", "set"),
    *("echo_append", "make_directory", "remove", "remove_directory", "touch_nocreate", "sleep"),
    *("create_symlink", "cmake_symlink_library", "cmake_symlink_executable", "tr"),
    *("cmake_transform_depfile", "cmake_echo_color", "cmake_ninja_dyndep"),
}
_COPIES = {"cp", "mv", "copy", "copy_if_different", "rename"}
_READS_ARGUMENTS = {"cat", "cmp", "compare_files", "head", "tail", "od", "cut", "wc", "sort"}


def read_utility(call: Invocation, reads: Reads) -> bool:
    """Return whether the call is to a standard utility, all of whose reads are in plain sight."""
    name, arguments = call.program, call.arguments
    if name == "cmake" and arguments[:1] == ["-E"] and len(arguments) > 1:
        name, arguments = arguments[1], arguments[2:]
    elif name == "cmake":
        return "".join(arguments[-1:]).endswith("/cmake_clean_target.cmake")
    elif call.words and os.path.dirname(call.words[0]) not in ("", "/bin", "/usr/bin"):
        return False
    if name in _COPIES or name in _READS_ARGUMENTS:
        read_operands(call.cwd, arguments, reads, last_is_written=name in _COPIES)
        return True
    return name in _READS_NOTHING


def read_operands(cwd: str, arguments: list[str], reads: Reads, *, last_is_written: bool) -> None:
    paths = [absolute(cwd, word) for word in arguments if not word.startswith("-")]
    written = paths.pop() if last_is_written and paths else None
    for path in paths:
        for match in glob.glob(path) if "*" in path else [path]:
            if os.path.isdir(match):
                reads.unknown = "it reads a whole folder"
            elif os.path.isfile(match):
                reads.add(match, "argument")
    reads.written.update([written] if written else [])
