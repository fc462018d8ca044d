"""The report of `gpusleuth diff`."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gpusleuth import units
from gpusleuth.diff.result import DiffResult, Gate, Region, SourceLines
from gpusleuth.report import diagnoses
from gpusleuth.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    Facts,
    Folded,
    Heading,
    Line,
    Listing,
    Paragraph,
    Strong,
    Table,
    Tone,
    section,
)
from gpusleuth.report.kernel_names import short_names, shortened
from gpusleuth.report.resources import OCCUPANCY_NOTE, table_of

# These keep a report within the 65,536 characters of a pull-request comment.
_MOST_TABLE_ROWS = 12
_MOST_EXCERPTS = 12
_MOST_LISTED = 40
_MOST_DIAGNOSES = 12
_MOST_DIAGNOSES_IN_BRIEF = 4
_EXCERPT_LINES_IN_BRIEF = 8
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("changed", "failed"), "bad"),
    **dict.fromkeys(("incomplete", "undecided"), "doubt"),
}
RESOURCES_HEADING = "Resources"
DETAIL_SUMMARY = "The whole comparison"


def describe(result: DiffResult) -> Document:
    outcome = result.gate.outcome if result.gate else result.status
    return Document(headline(result), _TONES.get(outcome, "good"), blocks(result))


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
    worse = len({(d.kernel, d.arch) for d in result.diagnoses if d.effect == "worse"})
    verdict = f"; {worse:,} {'looks' if worse == 1 else 'look'} slower" if worse else ""
    return f"The GPU code changed: {', '.join(told) or 'only data'} (of {total}){verdict}"


def blocks(result: DiffResult) -> list[Block]:
    names = short_names(result.kernels)
    return [
        *diagnoses.listed(result, names, _MOST_DIAGNOSES),
        *overview(result),
        *_regions(result, names),
    ]


def brief_blocks(result: DiffResult) -> list[Block]:
    """For a report that holds a diff as one of its parts. A terminal shows a few lines of it."""
    names = short_names(result.kernels)
    shown = [*diagnoses.listed(result, names, _MOST_DIAGNOSES_IN_BRIEF)]
    for region in result.regions[:1]:
        lines = region.diff.splitlines()
        shown += [Paragraph([Code(_title(region, names)), f": {'; '.join(region.summary[:2])}"])]
        start = max(next((n for n, line in enumerate(lines) if line[0] != " "), 0) - 1, 0)
        shown += [Listing("\n".join(lines[start:][:_EXCERPT_LINES_IN_BRIEF]) + "\n", "diff")]
    detail = [_facts(result), *_figures(result, names), *_regions(result, names)]
    return [*shown, *_caveats(result), Folded(DETAIL_SUMMARY, detail)]


def leading_slowdown(result: DiffResult) -> Line | None:
    for diagnosis in result.diagnoses[:1]:
        if diagnosis.effect == "worse":
            name = short_names(result.kernels).get(diagnosis.kernel, diagnosis.kernel)
            return ["in ", Code(name), f", {diagnosis.why}"]
    return None


def overview(result: DiffResult) -> list[Block]:
    """The blocks that come before the regions. The table of resources is the last."""
    return [_facts(result), *_caveats(result), *_figures(result, short_names(result.kernels))]


def _facts(result: DiffResult) -> Facts:
    facts: list[tuple[str, Line]] = [("Check", _gate(result.gate))] if result.gate else []
    facts += [
        ("Before", Code(result.before)),
        ("After", Code(result.after)),
        ("Architectures", ", ".join(dict.fromkeys(kernel.arch for kernel in result.kernels))),
    ]
    if result.status == "changed":
        facts += [("Changes", ", ".join(result.categories))]
        facts += [("Noise set aside", _noise(result))] if result.noise else []
    return Facts([*facts, ("Dumps", Code(result.dumps))])


def _gate(gate: Gate) -> Line:
    flags = " ".join(f"--fail-on {kind}" for kind in gate.fail_on)
    return [
        Code(flags),
        " ",
        Strong(gate.outcome, _TONES.get(gate.outcome, "good")),
        f": {gate.why}",
    ]


def _caveats(result: DiffResult) -> list[Block]:
    return [*section("Not compared", _unread(result)), *section("Warnings", result.warnings)]


def _figures(result: DiffResult, names: Mapping[str, str]) -> list[Block]:
    return [*diagnoses.work_tables(result, names), *_resource_table(result, names)]


def _unread(result: DiffResult) -> list[Line]:
    lines: list[Line] = [[Code(u.path), f": {u.what}"] for u in result.unread[:_MOST_TABLE_ROWS]]
    if left := len(result.unread) - len(lines):
        lines.append(f"--json lists the other {left:,}.")
    return lines


def _noise(result: DiffResult) -> str:
    return ", ".join(kind.replace("-", " ") for kind in result.noise)


def _resource_table(result: DiffResult, names: Mapping[str, str]) -> Iterator[Block]:
    differing = [k for k in result.kernels if k.status in ("changed", "added", "removed")]
    columns, rows = table_of(differing, result.diagnoses, _MOST_TABLE_ROWS)
    if not columns:
        return
    yield Heading(RESOURCES_HEADING)
    yield Table(
        ["Kernel", "Arch", "Status", *(column.heading for column in columns)],
        [
            [
                Code(names[row.kernel.name]),
                row.kernel.arch,
                row.kernel.status,
                *(Strong(f.text, f.tone) if f.tone else f.text for f in row.figures),
            ]
            for row in rows
        ],
    )
    notes = []
    if any(column.field == "occupancy" for column in columns):
        notes.append(OCCUPANCY_NOTE)
    if len(differing) > len(rows):
        notes.append(f"--json lists the other {len(differing) - len(rows):,} that differ.")
    yield from [Paragraph(" ".join(notes))] if notes else []


def _regions(result: DiffResult, names: Mapping[str, str]) -> Iterator[Block]:
    for number, region in enumerate(result.regions[:_MOST_EXCERPTS], 1):
        yield Heading(f"{number}. {_title(region, names)}")
        yield Bullets(list(_details(region)))
        yield Listing(region.diff, "diff")
    listed = result.regions[_MOST_EXCERPTS : _MOST_EXCERPTS + _MOST_LISTED]
    yield from section(
        "Further regions (--json has their code)", [_one_line(r, names) for r in listed]
    )
    if (left := result.region_count - min(len(result.regions), _MOST_EXCERPTS) - len(listed)) > 0:
        yield Paragraph(f"Not shown: {units.count(left, 'lesser region')}. --top N adds them.")


def _title(region: Region, names: Mapping[str, str]) -> str:
    return f"{names.get(region.kernel) or shortened(region.demangled)} on {region.arch}"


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


def _one_line(region: Region, names: Mapping[str, str]) -> Line:
    doubt = f" Uncertain: {region.uncertain}." if region.uncertain else ""
    return f"{_title(region, names)}: {', '.join(region.categories)}.{doubt}"


def _place(source: SourceLines) -> str:
    lines = ", ".join(map(str, source.lines[:8])) + (", ..." if len(source.lines) > 8 else "")
    return f"{source.path}:{lines}"
