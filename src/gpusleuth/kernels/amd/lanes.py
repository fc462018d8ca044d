"""Where lanes that EXEC switches off come back.

A vector register is written only in active lanes, so `v_mov v1, 0` still matters after a masked
`v_mov v1, 1`, though no branch goes around the second. For vector registers the data flow therefore
gets an edge from each place that may switch lanes off to each place that may switch them on again.
"""

import re

from gpusleuth.kernels.listing import Listing, Role

_ONLY_WIDENS = re.compile(r"s_or_b\d+ exec(_lo)?, exec|s_or_saveexec")
_ONLY_NARROWS = re.compile(r"s_and(n2|_not1)?_b\d+ exec(_lo)?, exec|s_and_saveexec|v_cmpx")
_RESTORES = re.compile(r"s_or_b\d+ exec(_lo)?, exec|s_mov_b\d+ exec|s_(or|andn2|and_not1)_saveexec")
_DROPS_OPERAND = re.compile(r"s_(xor|andn2|and_not1)_b\d+ exec(_lo)?, exec")
_COPIES_MASK = re.compile(r"s_mov_b\d+ s\S+, exec")
_OTHER_LANES = re.compile(r"s_xor_b\d+ s\S+, exec")

#: The scalar registers, by their first number, that are known to hold the lanes switched off.
_Holders = frozenset[int]


def lane_edges(listing: Listing) -> list[tuple[int, int]]:
    masks = [i for i, x in enumerate(listing.instructions) if x.form.role is Role.LANE_MASK]
    return [
        (start, end)
        for start in masks
        if not _ONLY_WIDENS.match(listing.instructions[start].text)
        for end in _rejoining(listing, start)
    ]


def _rejoining(listing: Listing, start: int) -> set[int]:
    """Follows every path until the lanes are surely back."""
    found = set()
    seen: dict[int, _Holders] = {}
    pending = [(step, _first_holders(listing, start)) for step in listing.successors(start)]
    while pending:
        index, holders = pending.pop()
        if index in seen and seen[index] <= holders:
            continue
        holders = seen[index] = holders & seen.get(index, holders)
        item = listing.instructions[index]
        is_held = bool(item.reads) and item.reads[0] in holders
        if item.form.role is Role.LANE_MASK and not _ONLY_NARROWS.match(item.text):
            found.add(index)
            if is_held and _RESTORES.match(item.text):
                continue
        if item.writes and holders:
            keeps = item.form.opcode.startswith("s_or_b") and not holders.isdisjoint(item.reads)
            holders = holders.difference(item.writes, [item.writes[0] - 1])
            if keeps or (is_held and _OTHER_LANES.match(item.text)):
                holders |= {item.writes[0]}
        pending += [(step, holders) for step in listing.successors(index)]
    return found


def _first_holders(listing: Listing, start: int) -> _Holders:
    item = listing.instructions[start]
    if "saveexec" in item.form.opcode:
        return frozenset(item.writes[:1])
    if _DROPS_OPERAND.match(item.text):
        return frozenset(item.reads[:1])
    # From gfx10 on, the mask is saved a few instructions before a v_cmpx narrows it.
    overwritten: set[int] = set()
    for earlier in reversed(listing.instructions[max(start - 32, 0) : start]):
        if _COPIES_MASK.match(earlier.text) and overwritten.isdisjoint(earlier.writes):
            return frozenset(earlier.writes[:1])
        if earlier.form.role is not Role.PLAIN:
            break
        overwritten.update(earlier.writes)
    return frozenset()
