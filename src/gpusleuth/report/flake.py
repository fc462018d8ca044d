"""The report of `gpusleuth flake`."""

from collections import Counter

from gpusleuth.flake.results import FlakeReport, Rate, TestVerdict
from gpusleuth.report.document import (
    Block,
    Code,
    Document,
    Facts,
    Heading,
    Line,
    Listing,
    Paragraph,
    Strong,
    Tone,
    section,
)
from gpusleuth.units import count, duration

_TONES: dict[str, Tone] = {
    "stable": "good",
    "flaky": "bad",
    "broken": "bad",
    "undetermined": "doubt",
}
_STOPS = {"budget": "The budget ran out", "interrupt": "Interrupted"}
_MOST_TESTS = 25
_MOST_SEEDS = 5


def describe(result: FlakeReport) -> Document:
    kinds = Counter(test.class_ for test in result.tests)
    title = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items()) or "No test finished"
    if result.stopped_by:
        title = f"{_STOPS[result.stopped_by]}; so far: {title}"
    detailed = [test for test in result.tests if test.failures]
    blocks: list[Block] = [Facts(_facts(result))]
    for test in detailed[:_MOST_TESTS]:
        blocks += _details(test)
    if len(detailed) > _MOST_TESTS:
        blocks.append(Paragraph(f"{count(len(detailed) - _MOST_TESTS, 'more test')} in --json."))
    blocks += _the_rest(result)
    if result.passing:
        blocks += [
            Heading(f"A seed for CI: {result.passing.seed}"),
            Listing(result.passing.command, "sh"),
        ]
    blocks += section("Warnings", result.warnings) + section("Next steps", result.next_steps)
    return Document(title, _TONES[result.status], blocks)


def _facts(result: FlakeReport) -> list[tuple[str, Line]]:
    work = (
        f"{result.runs:,} in {duration(result.seconds)}; the sweep had {len(result.sweep_seeds):,}"
    )
    return [
        ("Command", Code(result.command)),
        ("Runner", result.runner or "not recognised, so the command is one test"),
        ("Runs", work),
    ]


def _details(test: TestVerdict) -> list[Block]:
    tone: Tone = "doubt" if test.class_ == "undetermined" else "bad"
    rows: list[tuple[str, Line]] = [("Class", [Strong(test.class_, tone), f". {test.reason}"])]
    if test.failure_rate:
        rows.append(("Failure rate", _rate(test.failure_rate)))
    rows += [("Polluter", Code(name)) for name in test.polluters[:_MOST_SEEDS]]
    if test.failing_seeds and test.class_ in ("seed-dependent", "undetermined"):
        more = len(test.failing_seeds) - _MOST_SEEDS
        seeds = ", ".join(map(str, test.failing_seeds[:_MOST_SEEDS]))
        rows.append(("Failing seeds", seeds + f" and {more} more" * (more > 0)))
    if test.passing_seed is not None:
        rows.append(("Passing seed", str(test.passing_seed)))
    blocks: list[Block] = [Heading(test.name), Facts(rows)]
    if test.message:
        blocks.append(Listing(test.message))
    if test.reproduce:
        blocks += [Paragraph("It failed again under this command:"), Listing(test.reproduce, "sh")]
    return blocks


def _the_rest(result: FlakeReport) -> list[Block]:
    lines: list[Line] = []
    if bounds := [test.could_hide for test in result.tests if test.could_hide is not None]:
        line = (
            f"{count(len(bounds), 'test')} never failed. That could still hide a flake that fails "
            f"up to {_percent(min(bounds))} of runs (95% confidence)"
        )
        rare = f", or up to {_percent(max(bounds))} for those that ran under fewer seeds"
        lines.append(line + rare * (max(bounds) > min(bounds)) + ".")
    unjudged: dict[str, list[str]] = {}
    for test in result.tests:
        if test.class_ == "undetermined" and not test.failures:
            unjudged.setdefault(test.reason, []).append(test.name)
    for reason, names in list(unjudged.items())[:_MOST_TESTS]:
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        lines.append([Code(names[0]), f"{others}: undetermined. {reason}"])
    if result.skipped:
        lines.append(f"{count(len(result.skipped), 'test')} never ran, being skipped.")
    return section("Tests that did not fail", lines)


def _rate(rate: Rate) -> str:
    interval = f"95% interval {_percent(rate.low)} to {_percent(rate.high)}"
    return f"{_percent(rate.rate)} ({rate.failures} of {rate.runs} in the sweep; {interval})"


def _percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%"
