"""The report of `gpusleuth stale`."""

from collections.abc import Sequence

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
from gpusleuth.stale.result import Explanation, Finding, Input, Repair, StaleResult, Unchecked
from gpusleuth.units import count

SHOWN = 20

_STATES: dict[bool | None, Strong] = {
    True: Strong("stale", "bad"),
    None: Strong("perhaps stale", "doubt"),
    False: Strong("not stale now, but can go stale", "doubt"),
}


def describe(result: StaleResult) -> Document:
    root = result.build_dir
    left = result.repair.unchecked if result.repair else ()
    blocks = [
        *(_explanation(result.explanation, root) if result.explanation else []),
        *_findings(result.findings, root),
        *_unchecked("Unchecked", [step for step in result.unchecked if step not in left], root),
        *(_repair(result.repair, root) if result.repair else []),
        *section("Warnings", result.warnings),
        *section("Next", result.next_steps),
    ]
    return Document(*_headline(result), blocks)


def _headline(result: StaleResult) -> tuple[str, Tone]:
    if result.repair and result.repair.unchecked:
        return f"{count(len(result.repair.unchecked), 'step')} may still be stale", "doubt"
    if result.repair and not result.repair.mended:
        return "The build could not be fixed", "bad"
    if result.status == "clean":
        return f"No fault in {count(result.steps, 'step')}", "good"
    if result.status == "unverified":
        left = f"{count(len(result.unchecked), 'step')} went unchecked"
        return f"No fault found, but {left if result.unchecked else 'nothing is built'}", "doubt"
    tally = _tally(result.findings)
    if result.repair:
        return f"Found {tally}; the outputs are now up to date", "good"
    return f"Found {tally}", "bad" if any(f.stale for f in result.findings) else "doubt"


def _tally(findings: Sequence[Finding]) -> str:
    proven = {f.output for f in findings if f.stale and f.certainty == "confirmed"}
    suspect = {f.output for f in findings if f.stale is not False} - proven
    latent = [finding for finding in findings if finding.stale is False]
    parts = {"stale output": proven, "suspect output": suspect, "latent fault": latent}
    return ", ".join(count(len(found), noun) for noun, found in parts.items() if found)


def _findings(findings: Sequence[Finding], root: str) -> list[Block]:
    blocks = [block for finding in findings[:SHOWN] for block in _finding(finding, root)]
    if rest := findings[SHOWN:]:
        rows: list[list[Line]] = [
            [_short(f.output, root), _short(f.input, root), f.kind, _state(f)] for f in rest
        ]
        blocks.append(Paragraph(f"{count(len(rest), 'more finding')}: --json lists them all."))
        blocks.append(Folded("More findings", [Table(["Output", "Input", "Kind", "State"], rows)]))
    return blocks


def _finding(finding: Finding, root: str) -> list[Block]:
    rows: list[tuple[str, Line]] = [("State", [_state(finding), f" ({finding.certainty})"])]
    if finding.input:
        rows.append(("Input", Code(finding.input)))
    rows += [("Why", finding.why), ("Fix", finding.fix)]
    return [Heading(f"{_short(finding.output, root)}: {finding.kind}"), Facts(rows)]


def _state(finding: Finding) -> Strong:
    if finding.stale and finding.certainty == "suspect":
        return Strong("probably stale", "bad")
    return _STATES[finding.stale]


def _explanation(explanation: Explanation, root: str) -> list[Block]:
    plan = "will make it again" if explanation.will_rebuild else "takes it to be up to date"
    groups = {
        "Declared inputs": explanation.declared,
        "Ordering-only inputs (never cause a rebuild)": explanation.order_only,
        "Discovered inputs (from its depfile)": explanation.discovered,
        "Undeclared inputs (never cause a rebuild)": explanation.undeclared,
    }
    blocks: list[Block] = [
        Heading(_short(explanation.output, root)),
        Facts([("Built", explanation.built or "not yet"), ("The build tool", plan)]),
        Listing(explanation.command, "sh"),
    ]
    for heading, inputs in groups.items():
        blocks += _long_section(heading, [_input(entry, root) for entry in inputs] or ["none"])
    return blocks


def _input(entry: Input, root: str) -> Line:
    remark = "newer" if entry.newer else entry.note
    name = Code(_short(entry.path, root))
    return [name, ": ", Strong(remark, "bad")] if remark else name


def _repair(repair: Repair, root: str) -> list[Block]:
    return [
        *_unchecked("May still be stale", repair.unchecked, root),
        *_long_section("Rebuilt", [Code(_short(path, root)) for path in repair.rebuilt]),
        *_long_section(f"Moved to {repair.kept_in}", [Code(path) for path in repair.removed]),
    ]


def _unchecked(heading: str, steps: Sequence[Unchecked], root: str) -> list[Block]:
    return _long_section(heading, [[Code(_short(s.output, root)), f": {s.why}"] for s in steps])


def _long_section(heading: str, items: Sequence[Line]) -> list[Block]:
    if len(items) <= SHOWN:
        return section(heading, items)
    more = f"and {len(items) - SHOWN:,} more: --json lists them all"
    return [*section(heading, [*items[:SHOWN], more]), Folded("The rest", [Bullets(items[SHOWN:])])]


def _short(path: str | None, root: str) -> str:
    return path.removeprefix(f"{root}/") if path else "The configuration"
