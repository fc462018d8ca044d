"""A log that shows pip or uv installing, or that lists packages. A later line overrules."""

import os
import re

from gpusleuth.spaces.packages.sides.lists import PIN
from gpusleuth.spaces.packages.sides.side import Side
from gpusleuth.testlog.reader import read_log
from gpusleuth.workspace.installing.packages import name_in

#: What CI services, Docker and PyTorch's collect_env put before each line.
_PREFIX = re.compile(
    r"(?:[^\t]*\t[^\t]*\t)?(?:\S*\d\d:\d\d:\d\d\S* (?:\d\d[OE]\+?)?|\[[^\]]*\] |#\d+ [\d.]+ )*"
)
_TABLE_HEAD = re.compile(r"Package +Version\b")
_TABLE_ROW = re.compile(r"([A-Za-z0-9][\w.-]*) +(\d[\w.+!-]*)(?: .*)?")
_PRESENT = re.compile(r"Requirement already satisfied: ([\w.-]+).* \((\d[^\s()]*)\)$")
_OF_A_LOG = re.compile(
    r"(?m)Successfully installed |Requirement already satisfied: |[+] [\w.-]+==\d"
    r"|Package +Version\b|Successfully uninstalled "
    r"|^\[pip3?\] |^\S*\d\d:\d\d:\d\d\S* [\w.-]+==\d|^(?:\+|\$|##\[group\]Run) .*pip3? freeze"
)


def is_log(text: str) -> bool:
    return _OF_A_LOG.search(text) is not None


def read(side: Side, text: str, given: str) -> None:
    is_in_table = False
    for whole in text.splitlines():
        line = _PREFIX.sub("", whole, count=1).strip()
        row = _TABLE_ROW.fullmatch(line) if is_in_table else None
        is_in_table = bool(row or _TABLE_HEAD.match(line) or (is_in_table and line[:3] == "---"))
        change, _, pin = line.partition(" ") if line[:2] in ("+ ", "- ", "~ ") else ("+", "", line)
        if release := row or _PRESENT.search(line) or PIN.fullmatch(pin.partition(" (from ")[0]):
            if change != "-":
                side.add_release(release[1], release[2])
            else:
                _remove(side, release[1], release[2])
        elif done := re.search(r"Successfully (un)?installed (.+)", line):
            for name, version in re.findall(r"(\S+)-(\d\S*)", done[2]):
                if done[1]:
                    _remove(side, name, version)
                else:
                    side.add_release(name, version)
    # A pipe cannot be read again.
    if os.path.isfile(given) or "://" in given:
        log = read_log(given)
        of_system = {n: v for n, v in log.packages.items() if name_in(n) not in side.packages}
        side.machine = log.machine | of_system


def _remove(side: Side, name: str, version: str) -> None:
    held = side.packages.get(name_in(name))
    if held and held.value == version:
        del side.packages[name_in(name)]
