"""Put a diff's full resource table and side-by-side code in place of their abridged forms."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from gpusleuth.diff import whole_listings
from gpusleuth.diff.result import DiffResult, Region, Row
from gpusleuth.report import diff
from gpusleuth.report.document import Bullets, Folded, Heading, Listing
from gpusleuth.report.html.tokens import Piece, compare
from gpusleuth.report.html.views import Part, View
from gpusleuth.report.kernel_names import short_names
from gpusleuth.report.resources import table_of

_FURTHER_REGIONS = "Further regions"
_LONGEST_NAME = 160


class CodeRow(NamedTuple):
    kind: str
    before: Sequence[Piece]
    after: Sequence[Piece]


def with_views(parts: Sequence[Part], result: DiffResult) -> list[Part]:
    """`parts` holds the blocks of `result`, perhaps folded away within a larger report."""
    unfolded = [inner for part in parts for inner in _unfolded(part)]
    return list(_with_code(_with_full_table(unfolded, result), result.regions))


def _unfolded(part: Part) -> Sequence[Part]:
    if isinstance(part, Folded) and part.summary == diff.DETAIL_SUMMARY:
        return part.blocks
    return [part]


def _with_full_table(parts: Sequence[Part], result: DiffResult) -> list[Part]:
    overview = diff.overview(result)
    abridged = list(dropwhile(lambda block: block != Heading(diff.RESOURCES_HEADING), overview))
    place = 1 + max((n for n, part in enumerate(parts) if part in overview), default=len(parts))
    earlier = [part for part in parts[:place] if part not in abridged]
    table = table_of(result.kernels, result.diagnoses)
    section: list[Part] = [
        Heading(diff.RESOURCES_HEADING if table.columns else "Functions"),
        View("resources", table),
    ]
    return [*earlier, *(section if table.rows else []), *_whole_kernels(result), *parts[place:]]


def _whole_kernels(result: DiffResult) -> list[Part]:
    names = short_names(result.kernels)
    views: list[Part] = [
        View(
            "whole",
            [(source, _code_row(row)) for source, row in listing.rows],
            f"{names[listing.kernel]} on {listing.arch}",
        )
        for listing in whole_listings.read(result.dumps)
        if listing.kernel in names
    ]
    return [Heading("Whole kernels, side by side"), *views] if views else []


def _with_code(parts: Sequence[Part], regions: Sequence[Region]) -> Iterator[Part]:
    by_excerpt = {region.diff: region for region in regions}
    drawn, is_further = 0, False
    for part in parts:
        match part:
            case Listing(text, "diff") if text in by_excerpt:
                drawn += 1
                yield _side_by_side(by_excerpt[text])
            case Heading(text):
                is_further = text.startswith(_FURTHER_REGIONS)
                yield Heading(_FURTHER_REGIONS) if is_further else part
            case Bullets(items) if is_further:
                for region in regions[drawn : drawn + len(items)]:
                    yield _side_by_side(region, _summary(region))
            case _:
                yield part


def _summary(region: Region) -> str:
    doubt = f". Uncertain: {region.uncertain}" if region.uncertain else ""
    name = region.demangled[:_LONGEST_NAME] + "…" * (len(region.demangled) > _LONGEST_NAME)
    return f"{name} on {region.arch}: {', '.join(region.categories)}{doubt}"


def _side_by_side(region: Region, summary: str = "") -> View:
    return View("code", [_code_row(row) for row in region.rows], summary)


def _code_row(row: Row) -> CodeRow:
    before, after = row.before or "", row.after or ""
    if row.kind == "changed":
        return CodeRow(row.kind, *compare(before, after))
    return CodeRow(row.kind, [Piece(before)], [Piece(after)])
