"""`conda env export`, and `conda list` as a table, with `--export` or with `--explicit`."""

import re
from pathlib import Path

from gpusleuth.spaces.packages.sides import lists
from gpusleuth.spaces.packages.sides.side import Applies, Side
from gpusleuth.workspace.installing.logins import without_logins

_EXACT = re.compile(r"(?:(\S+)::)?([a-z0-9_][\w.+-]*)==?([\w.+!]+)=([\w.+]+)")
_ADDRESS = re.compile(r"(\w+://\S+)/[\w-]+/(\S+)-([^-]+)-([^-]+)\.(?:conda|tar\.bz2)(?:#\S*)?")
_ROW = re.compile(r"([a-z0-9_][\w.+-]*) +(\d\S*) +(\S+)(?: +(\S+))?")
_HEADING = re.compile(r"(?m)^(dependencies:|@EXPLICIT|# platform: |[# ] +Name +Version +Build\b)")


def is_export(text: str) -> bool:
    lines = [line.strip() for line in text.splitlines() if line.strip() and line[0] != "#"]
    return bool(_HEADING.search(text) or (lines and all(map(_EXACT.fullmatch, lines))))


def read(side: Side, text: str, folder: Path, applies: Applies) -> None:
    side.is_complete = True
    if re.search(r"(?m)^dependencies:", text):
        _read_yaml(side, text, folder, applies)
        return
    for line in map(str.strip, without_logins(text).splitlines()):
        if found := _ADDRESS.fullmatch(line) or _EXACT.fullmatch(line):
            add(side, *found.groups())
        elif row := _ROW.fullmatch(line):
            add(side, row[4], row[1], row[2], row[3])


def add(side: Side, channel: str | None, name: str, version: str, build: str) -> None:
    side.add_conda(name, version, build)
    side.channels += [channel] if channel and channel != "pypi" else []


def _read_yaml(side: Side, text: str, folder: Path, applies: Applies) -> None:
    """The file has only keys and lists of plain words, so it needs no YAML library."""
    section, pip_indent, of_pip = "", None, []
    for line in text.splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        if key := re.match(r"(\w+):", line):
            section = key[1]
        elif section == "variables" and (variable := re.fullmatch(r"\s+(\w+):\s*(.*)", line)):
            side.variables[variable[1]] = variable[2].strip("\"'")
        elif entry := re.fullmatch(r"(\s*)- +[\"']?(.*?)[\"']?", line):
            indent, word = len(entry[1]), without_logins(entry[2])
            if section == "channels" and word != "nodefaults":
                side.channels.append(word)
            elif section != "dependencies":
                continue
            elif pip_indent is not None and indent > pip_indent:
                of_pip.append(word)
            elif word == "pip:":
                pip_indent = indent
            elif exact := _EXACT.fullmatch(word):
                add(side, *exact.groups())
            else:
                side.open_specs.append(word)
    lists.read(side, "\n".join(of_pip), folder, applies)
