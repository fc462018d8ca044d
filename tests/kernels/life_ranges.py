"""Hold our register widths against the life ranges that `nvdisasm -plr` prints."""

import re
from collections import Counter

from gpusleuth.kernels.listing import Role
from gpusleuth.kernels.sass import instructions

_ROW = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(.*?)\s*;\s*//(.*)")
_FILES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}


def check(printed):
    """Return how often each opcode was checked, and the instructions on which we disagree."""
    opcodes, wrong, seen = Counter(), {}, set()
    for text, reads, writes in _rows(printed, seen):
        item = instructions.parse(text)
        opcodes[item.form.opcode] += 1
        if item.form.role in (Role.CALL, Role.EXTERNAL_CALL, Role.RETURN):
            continue
        # The table has no columns for barriers, and no marks for the predicates behind `PR`.
        ours = [{r for r in side if r < _number("B0")} for side in (item.reads, item.writes)]
        # A predicated write shows as a read too, since the old value may live on.
        either = writes if item.form.guard else set()
        # On sm_80 it knows of a descriptor that only the encoding names.
        hidden = reads - ours[0] if ".64" in text and "desc[" not in text else set()
        hidden = {r for r in hidden if _number("UR0") <= r < _number("P0")}
        if (
            item.form.role is Role.UNKNOWN
            or ours[1] != writes
            or (ours[0] ^ reads) - either - hidden
        ):
            wrong.setdefault(item.form.opcode, (text, sorted(reads), sorted(writes)))
    return opcodes, wrong


def _number(name):
    return instructions.parse(f"NOP {name}").reads[0]


def _rows(printed, seen):
    titles, columns = [], {}
    for line in printed.splitlines():
        table = line.partition("// |")[2]
        if "GPR" in table:
            titles = [title.strip() for title in table.split("|")]
        elif "#" in table:
            columns = _columns(table, titles)
        elif (row := _ROW.match(line)) and "`" not in row[1] and "(*" not in row[1]:
            text = " ".join(row[1].split())
            if text not in seen:
                seen.add(text)
                marks = {number: table[at] for at, number in columns.items()}
                reads = {number for number, mark in marks.items() if mark in "vx"}
                yield text, reads, {number for number, mark in marks.items() if mark in "^x"}


def _columns(table, titles):
    return {
        found.end() - 1: _number(_FILES[titles[table.count("|", 0, found.start())]] + found[0])
        for found in re.finditer(r"\d+", table)
    }
