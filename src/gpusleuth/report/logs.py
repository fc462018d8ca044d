"""The report of `gpusleuth logs`."""

from collections.abc import Sequence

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
    Span,
    Strong,
    Table,
    Tone,
    section,
)
from gpusleuth.testlog.results import FailureGroup, LogComparison, LogFindings, LogSummary
from gpusleuth.units import count

_TONES: dict[str, Tone] = {"passing": "good", "failing": "bad", "doubtful": "doubt"}
_VERBS = {"failed": "failed", "crashed": "crashed", "timed-out": "timed out"}
_MOST_NAMES = 10
_MOST_GROUPS = 15


def describe(result: LogSummary | LogComparison) -> Document:
    title, blocks = _summary(result) if isinstance(result, LogSummary) else _comparison(result)
    return Document(title, _TONES[result.status], [*blocks, *_advice(result)])


def _summary(result: LogSummary) -> tuple[str, list[Block]]:
    if result.status == "failing":
        title = (
            f"{count(len(result.failing), 'test')} failed" if result.failing else "The run failed"
        )
    else:
        title = "No test failed" + ", but this is no all-clear" * bool(result.doubts)
    facts: list[tuple[str, Line]] = [
        ("Runner", ", ".join(result.runners)),
        ("Passed", f"{result.passed:,}"),
        ("Skipped", f"{result.skipped:,}"),
        ("Seed", _seed(result.seed)),
        *((_capital(fact), value) for fact, value in result.machine.items()),
    ]
    return title, [*_doubts(result), Facts(facts), *_groups("Failures", result.groups)]


def _comparison(result: LogComparison) -> tuple[str, list[Block]]:
    facts: list[tuple[str, Line]] = [
        ("Runner", ", ".join(result.runners)),
        ("Seed before", _seed(result.seed_before)),
        ("Seed after", _seed(result.seed_after)),
    ]
    if result.newly_failing:
        title = f"{count(len(result.newly_failing), 'test')} newly failing"
        title += f"; suspect: {result.suspect}"
        facts.insert(0, ("Suspect", [Strong(result.suspect), f". {result.why}"]))
    elif result.status == "failing":
        title = "The run newly fails, outside its tests"
    else:
        title = "No test newly fails" + ", but this is no all-clear" * bool(result.doubts)
    blocks = [*_doubts(result), Facts(facts), *_groups("Newly failing", result.groups)]
    if changes := [*result.changed_machine, *result.changed_packages]:
        rows = [[change.name, change.before, change.after] for change in changes]
        blocks += [Heading("What changed"), Table(["", "Before", "After"], rows)]
    for heading, names in [
        ("Newly passing", result.newly_passing),
        ("Newly skipped", result.newly_skipped),
        ("Absent from the later log", result.absent),
        ("Failing in both", result.still_failing),
    ]:
        blocks += section(f"{heading} ({len(names):,})", _names(names))
    return title, blocks


def _doubts(result: LogFindings) -> list[Block]:
    return [Bullets(result.doubts)] if result.doubts else []


def _groups(heading: str, groups: Sequence[FailureGroup]) -> list[Block]:
    blocks: list[Block] = [Heading(heading)] if groups else []
    for group in groups[:_MOST_GROUPS]:
        lead = f"{count(len(group.tests), 'test')} {_VERBS[group.outcome]}"
        line: list[Span] = [
            Strong(lead, "bad"),
            f" (GPU: {group.gpu_trouble})" if group.gpu_trouble else "",
        ]
        if group.follows:
            line += [", perhaps only because of the GPU fault in ", Code(group.follows)]
        blocks += [Paragraph(line), Bullets(_names(group.tests))]
        if group.message:
            blocks.append(Listing(group.message))
    if len(groups) > _MOST_GROUPS:
        blocks.append(Paragraph(f"{len(groups) - _MOST_GROUPS:,} more groups are in --json."))
    return blocks


def _advice(result: LogFindings) -> list[Block]:
    blocks: list[Block] = []
    if result.other_failures:
        blocks += [Heading("Failures outside the tests"), *map(Listing, result.other_failures)]
    blocks += section("Started, but without a result", _names(result.unfinished))
    if result.reproduce:
        blocks += [Heading("Rerun the failures"), Listing(result.reproduce, "sh")]
    blocks += section("Next steps", result.next_steps)
    return blocks + section("What logs cannot show", result.caveats)


def _names(names: Sequence[str]) -> list[Line]:
    shown: list[Line] = [Code(name) for name in names[:_MOST_NAMES]]
    hidden = len(names) - len(shown)
    return [*shown, f"and {hidden:,} more (all are in --json)"] if hidden else shown


def _seed(seed: str | None) -> Line:
    return "not shown" if seed is None else Code(seed)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
