"""Whether real runners' output is read right, for each verbosity and each way that a test ends."""

import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import harness
from harness import Figure
from testlog import matrix
from testlog.matrix import GRADES, WRONG

CUTS_OF_EACH_KIND = 10
#: Cells that hang spend their time asleep.
THREADS = 4


def read_cell(scratch: Path, number: int, cell: matrix.Cell) -> tuple[str, list[bool]]:
    """Its grade, and for each cut of a failed run whether that got an all-clear."""
    folder = scratch / str(number)
    folder.mkdir()
    log, _ = matrix.run(cell, folder)
    grade, cleared = matrix.grade_log(cell, log), []
    count = CUTS_OF_EACH_KIND * cell.has_failed
    for position, text in enumerate(matrix.cuts(log.read_bytes(), random.Random(number), count)):
        (cut := folder / f"cut{position}").write_bytes(text)
        summary = matrix.summary_of(cut)
        cleared.append(summary is not None and summary.status == "passing")
    if grade == WRONG or any(cleared):
        print(f"{cell}: {grade}, {sum(cleared)} cuts cleared", file=sys.stderr)
    return grade, cleared


def judge_cell(scratch: Path, cell: matrix.Cell) -> str:
    grade = matrix.grade_verdicts(cell, scratch)
    if grade != matrix.RIGHT:
        print(f"bisect, {cell}: {grade}", file=sys.stderr)
    return grade


def section(scratch: Path) -> str:
    cells = list(matrix.cells())
    bad_ends = [cell for cell in cells if cell.fate == "abort" and cell.ctest in (None, "")]
    judged = Counter(judge_cell(scratch, cell) for cell in bad_ends)
    with ThreadPoolExecutor(THREADS) as pool:
        read = list(pool.map(partial(read_cell, scratch), range(len(cells)), cells))
    grades = Counter((cell.runner, grade) for cell, (grade, _) in zip(cells, read, strict=True))
    wrong = sum(grade == WRONG for grade, _ in read)
    cuts = [is_cleared for _, cleared in read for is_cleared in cleared]
    figures = [
        Figure(f"Logs read wrongly, of {len(cells)}", str(wrong), "", "none", not wrong),
        Figure(
            f"Cuts of failed runs that exit with 0, of {len(cuts):,}",
            str(sum(cuts)),
            "",
            "none",
            not any(cuts),
        ),
        Figure(
            f"Bisect's verdicts, in {len(bad_ends)} settings",
            ", ".join(f"{judged[grade]} {grade}" for grade in GRADES),
            "",
            "none wrong",
            not judged[WRONG],
        ),
    ]
    rows = [[runner, *(grades[runner, grade] for grade in GRADES)] for runner in matrix.VERBOSITIES]
    return f"""## logs: real runners

Each runner is run at each of its verbosities, alone and under CTest (plain, `--output-on-failure`
and `-V`). One of its two tests passes, fails, skips, aborts, gets SIGSEGV, hangs, fails its set-up,
or fails only the first time. `logs` sees the output and no exit status. "Could not tell" is exit
status 2 or 3, or a skip or a retry that the output does not show. Each failed run is also cut at
random bytes, to lose its end, its start or its middle. For bisect, the abort is the regression, and
a skip, a failed check and SIGSEGV must each give no verdict. The reader was written against this
matrix.

{harness.figures(figures)}

{harness.table(["Runner", "Right", "Could not tell", "Wrong"], rows)}"""


if __name__ == "__main__":
    harness.main(section)
