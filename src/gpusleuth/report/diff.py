"""The report of `gpusleuth diff`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpusleuth import units
from gpusleuth.diff.result import DiffResult, Kernel, Region, SourceLines
from gpusleuth.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Heading,
    Line,
    Listing,
    Paragraph,
    Strong,
    Table,
    Tone,
    section,
)
from gpusleuth.report.resources import table_of

# These keep a report within the 65,536 characters of a pull-request comment.
_MOST_TABLE_ROWS = 12
_MOST_EXCERPTS = 12
_MOST_LISTED = 40
_LONGEST_NAME = 160
_LONGEST_NAME_IN_TABLE = 48
_TONES: dict[str, Tone] = {"changed": "bad", "incomplete": "doubt"}


def describe(result: DiffResult) -> Document:
    return Document(headline(result), _TONES.get(result.status, "good"), blocks(result))


def headline(result: DiffResult) -> str:
    total = units.count(len(result.kernels), "function")
    if result.status == "identical":
        return f"The GPU code is identical ({total})"
    if result.status == "incomplete":
        return f"Could not tell: some GPU code was not compared (no change in {total})"
    if result.status == "noise":
        return f"Only noise differs in the GPU code: {_noise(result)} ({total})"
    counts = Counter(kernel.status for kernel in result.kernels)
    told = [f"{counts[s]:,} {s}" for s in ("changed", "added", "removed") if counts[s]]
    return f"The GPU code changed: {', '.join(told) or 'only data'} (of {total})"


def blocks(result: DiffResult) -> list[Block]:
    """Also for a report that holds a diff as one of its parts."""
    facts: list[tuple[str, Line]] = [
        ("Before", Code(result.before)),
        ("After", Code(result.after)),
        ("Architectures", ", ".join(dict.fromkeys(kernel.arch for kernel in result.kernels))),
    ]
    if result.status == "changed":
        facts += [("Changes", ", ".join(result.categories))]
        facts += [("Noise set aside", _noise(result))] if result.noise else []
    return [
        Facts([*facts, ("Dumps", Code(result.dumps))]),
        *section("Not compared", _unread(result)),
        *section("Warnings", result.warnings),
        *_resource_table(result.kernels),
        *_regions(result),
    ]


def _unread(result: DiffResult) -> list[Line]:
    lines: list[Line] = [[Code(u.path), f": {u.what}"] for u in result.unread[:_MOST_TABLE_ROWS]]
    if left := len(result.unread) - len(lines):
        lines.append(f"--json lists the other {left:,}.")
    return lines


def _noise(result: DiffResult) -> str:
    return ", ".join(kind.replace("-", " ") for kind in result.noise)


def _resource_table(kernels: Sequence[Kernel]) -> Iterator[Block]:
    differing = [k for k in kernels if k.status in ("changed", "added", "removed")]
    columns, rows = table_of(differing, _MOST_TABLE_ROWS)
    if not columns:
        return
    yield Heading("Resources")
    yield Table(
        ["Kernel", "Arch", "Status", *(column.heading for column in columns)],
        [
            [
                Code(_shortened(row.kernel.demangled, _LONGEST_NAME_IN_TABLE)),
                row.kernel.arch,
                row.kernel.status,
                *(Strong(f.text, f.tone) if f.tone else f.text for f in row.figures),
            ]
            for row in rows
        ],
    )
    notes = []
    if any(column.field == "occupancy" for column in columns):
        notes.append("Occupancy assumes that block size and no dynamic shared memory.")
    if len(differing) > len(rows):
        notes.append(f"--json lists the other {len(differing) - len(rows):,} that differ.")
    yield from [Paragraph(" ".join(notes))] if notes else []


def _regions(result: DiffResult) -> Iterator[Block]:
    for number, region in enumerate(result.regions[:_MOST_EXCERPTS], 1):
        yield Heading(f"{number}. {_title(region)}")
        yield Bullets(list(_details(region)))
        yield Listing(region.diff, "diff")
    listed = result.regions[_MOST_EXCERPTS : _MOST_EXCERPTS + _MOST_LISTED]
    yield from section("Further regions (--json has their code)", [_one_line(r) for r in listed])
    if (left := result.region_count - min(len(result.regions), _MOST_EXCERPTS) - len(listed)) > 0:
        yield Paragraph(f"Not shown: {units.count(left, 'lesser region')}. --top N adds them.")


def _title(region: Region) -> str:
    return f"{_shortened(region.demangled, _LONGEST_NAME)} on {region.arch}"


def _details(region: Region) -> Iterator[Line]:
    if region.uncertain:
        yield [Strong("Uncertain:", "doubt"), f" {region.uncertain}"]
    if region.count > 1:
        yield f"The same change is in {region.count:,} functions"
    if region.in_loop:
        yield "Inside a loop"
    yield from region.summary
    for source in region.source[:3]:
        yield ["Source: " if source.side == "after" else "Source, before: ", Code(_place(source))]


def _one_line(region: Region) -> Line:
    doubt = f" Uncertain: {region.uncertain}." if region.uncertain else ""
    return f"{_title(region)}: {', '.join(region.categories)}.{doubt}"


def _place(source: SourceLines) -> str:
    lines = ", ".join(map(str, source.lines[:8])) + (", ..." if len(source.lines) > 8 else "")
    return f"{source.path}:{lines}"


def _shortened(name: str, longest: int) -> str:
    name = name.removeprefix("void ")
    if len(name) > longest and name.endswith(")"):
        name = name[: name.rfind(">(") + 1] if ">(" in name else name
    half = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"
