"""How fast `gpusleuth logs` reads a large log, and whether it gets the known pairs right."""

import json
import random
import sys
from pathlib import Path

import harness
from harness import Figure

from gpusleuth.testlog.explaining.explain import compare_logs

CASES = Path(__file__).parents[1] / "tests" / "testlog" / "cases"
TESTS = 200_000
MEGABYTES = 500

#: The plain way: one regular expression, tried on each line.
LINE_LOOP = r"""
import re, sys
result = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+)")
outcomes = {}
for line in open(sys.argv[1], errors="replace"):
    if found := result.search(line):
        outcomes[found[2]] = found[1]
print(len(outcomes))
"""


def write_log(path: Path, tests: int, megabytes: int) -> int:
    """Return how many of its tests fail."""
    rng = random.Random(1)
    failures = 0
    with path.open("w") as log:
        log.write("  0s autopkgtest [05:51:28]: test command1: [-----------------------\n")
        log.write(
            f"  1s Random seed: 7\n  1s [==========] Running {tests} tests from 1 test suite.\n"
        )
        for number in range(tests):
            stamp, length = f"{number // 14:3}s", rng.randrange(2, 1 << 20)
            name = (
                f"pow2_1D/accuracy_test.vs_fftw/complex_forward_len_{length}_single_op_batch_"
                f"{number}_istride_1_CI_ostride_1_CI_idist_{length}_odist_{length}_ioffset_0_0"
            )
            chatter = (
                f"{stamp} [plan] rocfft::TreeNode length: {length}, work buffer at "
                f"{rng.getrandbits(47):#x}, error = {rng.random():.3e}\n"
            )
            ending = f"{stamp} [       OK ] {name} (3 ms)\n"
            if number % 1000 == 999:
                failures += 1
                ending = f"{stamp} fft.cpp:57: Failure\n{stamp} [  FAILED  ] {name} (3 ms)\n"
            start = f"{stamp} [ RUN      ] {name}\n"
            room = megabytes * 10**6 // tests - len(start) - len(ending)
            log.write(start + chatter * round(room / len(chatter)) + ending)
        log.write(f"99s [==========] {tests} tests from 1 test suite ran. (70 ms total)\n")
        log.write(f"99s [  PASSED  ] {tests - failures} tests.\n")
    return failures


def write_huge_line(path: Path, megabytes: int) -> None:
    with path.open("w") as log:
        log.write("[ RUN      ] Dump.Matrix\n")
        for _ in range(megabytes):
            log.write("0.25 " * 200_000)
        log.write("[  FAILED  ] Dump.Matrix (9 ms)\n")


def read(path: Path, failures: int) -> harness.Measured:
    measured = harness.measure([*harness.GPUSLEUTH, "logs", path, "--json"])
    assert len(json.loads(measured.stdout)["failing"]) == failures
    return measured


def pairs_right() -> tuple[int, int]:
    cases = json.loads((CASES / "cases.json").read_text())
    right = 0
    for case in cases:
        got = compare_logs(CASES / case["before"], CASES / case["after"])
        right += (
            set(got.newly_failing) == set(case["newly_failing"])
            and (got.seed_before, got.seed_after) == (case["seed_before"], case["seed_after"])
            and {change.name for change in got.changed_packages} == set(case["changed_packages"])
            and got.suspect == case["suspect"]
        )
    return right, len(cases)


def section(scratch: Path) -> str:
    log = scratch / "log"
    small = read(log, write_log(log, TESTS // 10, MEGABYTES // 10))
    ours = read(log, write_log(log, TESTS, MEGABYTES))
    megabytes = log.stat().st_size / 1e6
    loop = harness.measure([sys.executable, "-c", LINE_LOOP, log])
    write_huge_line(log, MEGABYTES)
    huge = read(log, 1)
    log.unlink()
    speed, growth = megabytes / ours.cpu_seconds, ours.cpu_seconds / small.cpu_seconds
    right, cases = pairs_right()
    rows = [
        Figure(
            f"Speed on {megabytes:.0f} MB with {TESTS:,} tests",
            f"{speed:.0f} MB/s",
            f"{megabytes / loop.cpu_seconds:.0f} MB/s",
            "150 MB/s",
            speed >= 150,
        ),
        Figure(
            "Peak memory there",
            f"{ours.peak_megabytes:.0f} MB",
            f"{loop.peak_megabytes:.0f} MB",
            "under 300 MB",
            ours.peak_megabytes < 300,
        ),
        Figure(
            "Time there, against a log a tenth the size",
            f"{growth:.1f}x",
            "",
            "linear",
            growth < 12,
        ),
        Figure(
            f"One line of {MEGABYTES} MB",
            f"{MEGABYTES / huge.cpu_seconds:.0f} MB/s, {huge.peak_megabytes:.0f} MB",
            "",
            "50 MB/s, under 300 MB",
            MEGABYTES / huge.cpu_seconds >= 50 and huge.peak_megabytes < 300,
        ),
        Figure("Model-labelled pairs right", f"{right} of {cases}", "", "all", right == cases),
    ]
    return (
        "## logs\n\n"
        "`gpusleuth logs LOG --json`, in CPU time with start-up, on a generated autopkgtest log of "
        "chatty GoogleTest output. The baseline tries one regular expression on each line, and "
        "finds GoogleTest's result lines and nothing else. The pairs are those in "
        "`tests/testlog/cases`, which the reader was written against.\n\n" + harness.figures(rows)
    )


if __name__ == "__main__":
    harness.main(section)
