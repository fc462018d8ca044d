"""The report of `gpusleuth init`."""

from gpusleuth.report.document import Document, Listing, prose, section
from gpusleuth.units import count
from gpusleuth.workspace.init import InitResult


def describe(result: InitResult) -> Document:
    return Document(
        f"Wrote {result.file}, with {count(len(result.recipe.stages), 'stage')}",
        "good",
        [
            Listing(result.text, "toml"),
            *section("Warnings", result.warnings),
            *section("Next steps", [prose(step) for step in result.next_steps]),
        ],
    )
