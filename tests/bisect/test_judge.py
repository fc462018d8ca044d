"""From raw output to a verdict."""

import pytest

from gpusleuth.process import Exit
from gpusleuth.search.verdicts import signature
from gpusleuth.search.verdicts.judge import Criterion, judge
from gpusleuth.testlog.read_outcome import read_test


@pytest.fixture
def read(tmp_path):
    def read(text, status=1, **options):
        (tmp_path / "log").write_text(text)
        return read_test(tmp_path / "log", Exit(status, 0.1), **options)

    return read


@pytest.mark.parametrize(
    ("at_bad_end", "seen", "status", "verdict"),
    [
        (
            "error at 0x7f00 in /a/b.c:3: off by 2",
            "error at 0x55aa in /c/b.c:9: off by 70",
            1,
            "bad",
        ),
        ("error: checksum differs", "error: no licence", 1, "skip"),
        ("new backend\nerror: checksum differs", "error: checksum differs", 1, "bad"),
        ("result off by 3\nTest failed", "peer hung up\nTest failed", 1, "skip"),
        ("error: checksum differs\nerror: too slow", "error: checksum differs", 1, "bad"),
        ("ERROR: harness gave up\nerror: sum", "ERROR: harness gave up\npeer hung up", 1, "skip"),
        ("", "", 1, "bad"),
        ("", "", 7, "skip"),
        ("", "", 139, "skip"),
        ("", "connection refused", 1, "skip"),
        ("", "peer hung up", 1, "skip"),
        ("error: checksum differs", "sh: 1: ./check: not found", 127, "skip"),
        ("error: checksum differs", "error: checksum differs", 0, "good"),
    ],
)
def test_output_of_no_known_runner_is_judged_by_its_signature(
    read, at_bad_end, seen, status, verdict
):
    learned, _ = signature.learn([read(f"starting\n{at_bad_end}")], [read("starting\n", 0)])
    assert judge(read(f"starting\n{seen}", status), Criterion(learned)).verdict == verdict


@pytest.mark.parametrize(
    ("at_bad_end", "seen", "verdict"),
    [
        ("", "", "bad"),
        ("", "peer hung up", "skip"),
        ("error: checksum differs", "", "skip"),
        ("checking sums", "checking sums\nerror: no licence", "skip"),
        ("error: checksum differs\nerror: too slow", "error: checksum differs", "bad"),
    ],
)
def test_a_named_test_that_fails_in_silence_is_not_taken_for_another_failure(
    read, at_bad_end, seen, verdict
):
    def failure(output):
        return read(f"1/1 Test #1: sums .....***Failed    0.01 sec\n{output}\n", 8)

    learned, _ = signature.learn([failure(at_bad_end)], [])
    assert judge(failure(seen), Criterion(learned)).verdict == verdict


def test_the_commonest_failure_is_the_signature(read):
    failures = [read("error: connection lost"), read("error: sum is 4"), read("error: sum is 5")]
    learned, times_seen = signature.learn(failures, [])
    assert (learned.describe(), times_seen) == ("exit status 1: error: sum is 4", 2)


def test_a_failure_that_a_pipe_hides_still_counts(read):
    assert read("[ RUN      ] A.B\nwrong\n[  FAILED  ] A.B (0 ms)\n", status=0).failed


def test_a_library_that_does_not_load_is_a_failure_and_no_missing_command(read):
    text = "./app: error while loading shared libraries: libx.so: No such file or directory"
    assert read(text, 127).failed


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("t: 1.5\nt: 2.5e-3 s", 0.0025),
        ("t: 1,234.5 ms", 1234.5),
        ("t: 0,125 ms", 0.125),
        ("t: 12,5 ms\r\n", 12.5),
        ("t: -3", -3),
        ("t: nan", None),
    ],
)
def test_the_metric_is_the_last_number_matched(read, text, value):
    assert read(text, 0, metric=r"t: (\S+)").metric == value
    assert read(text, 0, metric=r"t: \S+").metric == value


def test_a_line_that_differs_in_every_run_is_left_out_of_a_named_tests_signature(read):
    def failure(name):
        return read(
            f"[ RUN      ] A.B\na.cc:1: Failure\nwrong sum\n{name}\n[  FAILED  ] A.B (0 ms)"
        )

    learned, times_seen = signature.learn([failure("in tmpabc"), failure("in tmpxyz")], [])
    assert (times_seen, learned.matches(failure("in tmpklm"))) == (2, True)
