"""When a fresh build passes, the failure that the user saw may live in their own build folder."""

from collections.abc import Iterator
from pathlib import Path

from gpusleuth.errors import GpusleuthError
from gpusleuth.formats import build_folders
from gpusleuth.git import Repository
from gpusleuth.stale.check import stale


def describe_stale_builds(repository: Repository) -> Iterator[str]:
    for folder in _build_folders_of(repository.root):
        try:
            findings = stale(folder).findings
        except GpusleuthError:
            continue
        if outdated := [finding for finding in findings if finding.stale is not False]:
            facts = [f for f in outdated if f.stale and f.certainty == "confirmed"]
            first = (facts or outdated)[0]
            yield (
                f"Your build folder {folder} {'is' if facts else 'may be'} stale, and a fresh "
                f"build passes, so the failure was probably a stale build all along: {first.why} "
                f"`gpusleuth stale {folder} --fix` fixes it."
            )


def _build_folders_of(root: Path) -> list[Path]:
    """Those inside the checkout, and those beside it that were configured from it."""
    found = [*build_folders.built_in(root), *build_folders.configured_beside(root)]
    return list(dict.fromkeys(found))
