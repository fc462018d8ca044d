"""The report of `gpusleuth tests`."""

from gpusleuth.report.document import Block, Document, Heading, Listing, Paragraph, Strong
from gpusleuth.testlog.results import Candidate, FoundTests
from gpusleuth.units import count

_HEADINGS = {"name": "In the name", "path": "In the file's path", "body": "In the body"}
_MOST_TESTS = 40


def describe(result: FoundTests) -> Document:
    shown = result.tests[:_MOST_TESTS]
    blocks: list[Block] = []
    for matched, heading in _HEADINGS.items():
        if tests := [test for test in shown if test.matched == matched]:
            blocks += [Heading(heading), *(block for test in tests for block in _entry(test))]
    if len(result.tests) > len(shown):
        blocks.append(Paragraph(f"{len(result.tests) - len(shown):,} more are in --json."))
    if not result.build_dirs:
        blocks.append(
            Paragraph("No build folder was found, so CTest was not asked: see --build-dir.")
        )
    if not shown:
        return Document(f"No test mentions {result.keyword!r}", "doubt", blocks)
    blocks.append(Paragraph("Run the commands at the root of the checkout."))
    return Document(f"{count(len(result.tests), 'test')} for {result.keyword!r}", "plain", blocks)


def _entry(test: Candidate) -> list[Block]:
    place = f", {test.path}:{test.line}" if test.path else ""
    note = f" {test.note}" if test.note else ""
    return [
        Paragraph([Strong(test.name), f" ({test.runner}{place}){note}"]),
        Listing(test.command, "sh"),
    ]
