"""`pip freeze`, requirements files and the output of `env`. One file may hold them together."""

import os
import re
import shlex
from pathlib import Path

from packaging.markers import InvalidMarker, Marker
from packaging.requirements import InvalidRequirement, Requirement

from gpusleuth.errors import InputError
from gpusleuth.spaces.packages.sides.side import Applies, Held, Side
from gpusleuth.spaces.packages.sides.text import text_of
from gpusleuth.workspace.installing.logins import without_logins
from gpusleuth.workspace.installing.packages import name_in

WHAT_A_SIDE_IS = (
    "Give a pip freeze or requirements file, a lock file, an environment's folder, a conda "
    "export, a log that shows its installs, or the output of env."
)
PIN = re.compile(r"([A-Za-z0-9][\w.-]*)===?(\d[\w.+!-]*)")
_VARIABLE = re.compile(r"(export |declare -x )?([A-Za-z_]\w*(?:%%)?)=(?!=)(.*)", re.ASCII)
_UNSET = re.compile(r"(export|declare -x) \w+")
#: A path or a URL with no name before it, and any marker.
_ADDRESS = re.compile(r"((?:[./]|[\w+]+://).*?|[^\s@]+\.whl)(?:(?:\s+;|;\s)(.*))?")
_OF_A_FREEZE = re.compile(rf"{PIN.pattern}|([\w.-]+ @|-e) \S*/\S+")
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_REMARK = re.compile(r"#|WARNING: |DEPRECATION: |\[notice\] |Using Python ")
#: Only before indented text, since a variable's value may end in a backslash too.
_CONTINUED = re.compile(r"\\\n(?=\s|--)")
_MOST_NESTED = 8


def read(side: Side, text: str, folder: Path, applies: Applies, depth: int = 0) -> None:
    variable = None
    quoted = set()
    for line in _CONTINUED.sub(" ", text).splitlines():
        if assigned := _VARIABLE.fullmatch(line):
            variable = assigned[2]
            side.variables[variable] = assigned[3]
            if assigned[1]:
                quoted.add(variable)
        elif not line.strip() or _REMARK.match(line.strip()) or _UNSET.fullmatch(line):
            continue
        elif variable and not _OF_A_FREEZE.fullmatch(line.strip()):
            side.variables[variable] += f"\n{line}"
        else:
            variable = None
            _read_requirement(side, line, folder, applies, depth)
    side.variables |= {name: _unquoted(side.variables[name]) for name in quoted}


def _unquoted(value: str) -> str:
    try:
        return " ".join(shlex.split(value))
    except ValueError:
        return value


def _read_requirement(side: Side, line: str, folder: Path, applies: Applies, depth: int) -> None:
    line = re.sub(r"\s+(#|--hash|--config-settings).*", "", line).strip()
    line = without_logins(re.sub(r"\$\{\w+\}", lambda name: os.path.expandvars(name[0]), line))
    if option := _OPTION.fullmatch(line):
        _read_option(side, option[1], option[2].strip("\"'"), folder, applies, depth)
        return
    try:
        if address := _ADDRESS.fullmatch(line):
            if applies(Marker(address[2]) if address[2] else None):
                _read_address(side, address[1], folder)
            return
        wanted = Requirement(line)
    except (InvalidMarker, InvalidRequirement):
        raise InputError(
            f"In {side.name}, {line[:80]!r} is neither a requirement nor a variable.",
            WHAT_A_SIDE_IS,
        ) from None
    if applies(wanted.marker):
        side.add_requirement(wanted)


def _read_option(
    side: Side, flag: str, value: str, folder: Path, applies: Applies, depth: int
) -> None:
    place = value if "://" in value else str(folder / value)
    if flag in ("-r", "--requirement"):
        if depth > _MOST_NESTED:
            raise InputError(f"The -r lines of {side.name} include each other.", "Take one out.")
        read(side, text_of(place), Path(place).parent, applies, depth + 1)
    elif flag in ("-c", "--constraint"):
        raise InputError(
            f"{side.name} has constraints, so it does not say what was installed.",
            "Give what `uv pip compile` makes of it, or a pip freeze.",
        )
    elif flag in ("-i", "--index-url"):
        side.index = place
    elif flag == "--extra-index-url":
        side.more_indexes.append(place)
    elif flag in ("-f", "--find-links"):
        side.links.append(place)
    elif flag in ("-e", "--editable"):
        _read_address(side, value, folder)


def _read_address(side: Side, address: str, folder: Path) -> None:
    """A wheel's file name says what it is. A folder or a repository may say so with `#egg=`."""
    if "://" not in address:
        address = (folder / address).resolve().as_uri()
    named = re.search(r"#egg=([\w.-]+)|/(\w[\w.]*)-[^/]+\.whl", address)
    if named is None:
        side.packages[address.removeprefix("file://")] = Held(address)
        return
    name = name_in(named[1] or named[2])
    side.packages[name] = Held(address, f"{name} @ {address}")
