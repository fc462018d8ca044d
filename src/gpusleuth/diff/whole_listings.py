"""The leading kernels side by side in full. They lie among the dumps, to keep the JSON small."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from gpusleuth.diff.result import Row
from gpusleuth.kernels.equivalence import Judge
from gpusleuth.kernels.model import Function
from gpusleuth.records import Record
from gpusleuth.safekeeping import Keeper

_FILE = "side-by-side.json"
_LONGEST = 5_000


class WholeListing(Record, frozen=True):
    """Each row has its source line, where that is known and is not the row before's."""

    kernel: str
    arch: str
    rows: list[tuple[str, Row]]


def side_by_side(before: Function, after: Function, arch: str) -> WholeListing:
    from gpusleuth.diff.alignment import Alignment
    from gpusleuth.diff.hunks import whole_rows

    if max(len(before.listing), len(after.listing)) > _LONGEST:
        note = f"... it has more than {_LONGEST:,} instructions; the dumps have them"
        return WholeListing(after.name, arch, [("", Row("gap", note, note))])
    lines = after.module.source_lines(after)
    rows, latest = [], None
    for index, row in whole_rows(Alignment(before, after, Judge())):
        place = latest if index is None else lines.get(index)
        is_new = place and place != latest
        rows.append((f"{Path(place.path).name}:{place.line}" if place and is_new else "", row))
        latest = place
    return WholeListing(after.name, arch, rows)


def write(keeper: Keeper, listings: Sequence[WholeListing]) -> None:
    keeper.write(keeper.base / _FILE, msgspec.json.encode(listings))


def read(dumps: str) -> list[WholeListing]:
    """There are none once the dumps have been removed."""
    try:
        return msgspec.json.decode(Path(dumps, _FILE).read_bytes(), type=list[WholeListing])
    except FileNotFoundError:
        return []
