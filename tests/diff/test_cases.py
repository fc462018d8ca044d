import json
from pathlib import Path

import pytest

from gpusleuth.diff.files import diff_files

pytestmark = pytest.mark.needs("nvdisasm", "llvm-objdump")

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_labelled_pair(case):
    result = diff_files(FOLDER / case["before"], FOLDER / case["after"])
    assert result.status == case["expect"]
    assert bool(set(result.categories) & set(case["category"])) == bool(case["category"])
    assert bool(result.regions) == (case["expect"] == "changed")
    assert not any(region.uncertain for region in result.regions)
