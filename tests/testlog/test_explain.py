import lzma
import quopri
import re
import textwrap

import pytest
import zstandard
from support import gpusleuth
from testlog.samples import CASES, case, content, paths, saved

from gpusleuth.errors import InputError
from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log


def each_line(change):
    return lambda data: "".join(
        change(x) + "\n" for x in data.decode("utf-8-sig").splitlines()
    ).encode()


def wrapped(line):
    if not line.strip("~-.=* "):
        return line
    return "\n".join(textwrap.wrap(line, 76, break_long_words=False, break_on_hyphens=False))


ANY_LOG = {
    "as it is": lambda data: data,
    "crlf and bom": lambda data: b"\xef\xbb\xbf" + re.sub(rb"\r?\n", b"\r\n", data),
    "utf-16": lambda data: data.decode("utf-8-sig").encode("utf-16"),
    "no last newline": lambda data: data.rstrip(),
    "xz": lzma.compress,
    "zst": zstandard.compress,
}
TEXT_LOG = {
    "colour": each_line(lambda line: f"\x1b[1;32m{line}\x1b[0m\x1b[K"),
    "stray bytes": lambda data: b"\x80\xff junk\x00\n" + data + b"\n\xc3\x28\x00\x00\x00",
    "trailing spaces": each_line(lambda line: line + "  "),
    "indented": each_line(lambda line: "    " + line),
    "quoted": each_line(lambda line: "> > " + line),
    "jenkins": each_line(lambda line: "[2022-06-29T18:08:10.070Z] " + line),
    "gh run view": each_line(lambda line: "build\tRun tests\t2026-07-30T10:55:18.2470097Z " + line),
    "quoted-printable": lambda data: (
        b"Content-Transfer-Encoding: quoted-printable\n\n" + quopri.encodestring(data)
    ),
}
VARIANTS = [
    pytest.param(pair, change, id=f"{pair['name']}-{how}")
    for pair in CASES
    for how, change in (ANY_LOG | ({} if re.search("xml|json", pair["name"]) else TEXT_LOG)).items()
]


def compare_changed(pair, change, folder):
    sides = [saved(folder, change(content(pair[s])), f"{s} é.txt") for s in ("before", "after")]
    return compare_logs(*sides)


@pytest.mark.parametrize(("pair", "change"), VARIANTS)
def test_each_pair_is_explained_however_it_was_saved(pair, change, tmp_path):
    got = compare_changed(pair, change, tmp_path)
    assert sorted(got.newly_failing) == sorted(pair["newly_failing"])
    assert (got.seed_before, got.seed_after) == (pair["seed_before"], pair["seed_after"])
    assert [package.name for package in got.changed_packages] == pair["changed_packages"]
    assert (got.suspect, got.runners[0]) == (pair["suspect"], pair["runner"])


@pytest.mark.parametrize("number", [1, 3, 4, 5, 9, 10, 13, 14, 15, 16])
def test_lines_wrapped_by_mail_name_the_same_failures(number, tmp_path):
    plain = each_line(lambda line: wrapped(re.sub(r"\x1b\[[\d;]*m", "", line)))
    got = compare_changed(case(number), plain, tmp_path)
    assert sorted(got.newly_failing) == sorted(case(number)["newly_failing"])


def test_the_model_case_gives_a_command_and_the_advice_to_pin():
    ran = gpusleuth("logs", *paths(1), "--test", "rocfft-test --seed {seed}")
    names = ":".join(case(1)["newly_failing"])
    assert ran.status == 1
    assert f"rocfft-test --seed 77120945 --gtest_filter={names}\n" in ran.stdout
    assert "Pin the seed in CI to one that passed (--seed 2871503346)" in ran.stdout


def test_a_test_that_became_skipped_is_no_all_clear():
    ran = gpusleuth("logs", *paths(6), "--json")
    assert ran.status == 3
    assert ran.json["newly_passing"] == ["Graph.Updates"]
    assert ran.json["newly_skipped"] == ["Graph.Exports"]
    assert ran.json["still_failing"] == ["Graph.Clones"]


def test_one_log_from_standard_input():
    ran = gpusleuth("logs", "-", "--json", stdin=paths(1)[0].read_bytes())
    assert (ran.status, ran.json["failing"], ran.json["passed"]) == (0, [], 56)
    assert ran.json["seed"] == "2871503346"


def test_tests_after_a_crash_are_absent():
    got = compare_logs(*paths(5))
    assert got.groups[0].outcome == "crashed"
    assert got.groups[0].gpu_trouble == "bad-address"
    assert got.absent


@pytest.mark.parametrize("number", [1, 9, 11, 12, 13, 14, 15])
def test_swapped_logs_show_the_failures_as_newly_passing(number):
    got = compare_logs(*reversed(paths(number)))
    expected = set(case(number)["newly_failing"])
    assert set(got.newly_passing) == {name for name in expected if "weak_symbol" not in name}
    assert not got.absent


@pytest.mark.parametrize(
    "text", ["", "make: *** [all] Error 2\n", "[==========] 0 tests from 0 test suites ran.\n"]
)
def test_a_log_without_results_is_bad_input(text, tmp_path):
    with pytest.raises(InputError, match="no test results"):
        compare_logs(paths(1)[0], saved(tmp_path, text))


@pytest.mark.parametrize(
    "ending",
    [
        "command1             FAIL timed out",
        "##[error]Process completed with exit code 134.",
        "Segmentation fault (core dumped)",
        "[ RUN      ] A.C",
    ],
)
def test_a_job_that_ends_badly_without_a_failing_test_is_doubtful(ending, tmp_path):
    log = saved(tmp_path, f"[ RUN      ] A.B\n[       OK ] A.B (0 ms)\n{ending}\n")
    assert summarise_log(log).status == "doubtful"


def failing(name, message):
    return f"[ RUN      ] {name}\nt.cpp:9: Failure\n{message}\n[  FAILED  ] {name} (0 ms)\n"


def test_the_first_of_a_cascade_is_on_top_and_is_no_environment_fault(tmp_path):
    after = failing("A.First", "cudaErrorIllegalAddress") + "".join(
        failing(f"A.Later{n}", f"std::bad_alloc at 0x7f{n}0, {n}00 bytes") for n in range(3)
    )
    got = compare_logs(paths(4)[0], saved(tmp_path, after))
    assert [(len(group.tests), group.follows) for group in got.groups] == [
        (1, None),
        (3, "A.First"),
    ]
    assert got.suspect == "unknown"


def test_another_kernel_or_gpu_keeps_the_seed_from_being_blamed(tmp_path):
    before = content(case(1)["before"]) + b"  Marketing Name:  AMD Radeon RX 6800\n"
    after = content(case(1)["after"]).replace(b"6.5.0-4", b"6.6.13")
    after += b"  Marketing Name:  AMD EPYC 7713\n  Marketing Name:  AMD Instinct MI210\n"
    got = compare_logs(saved(tmp_path, before, "a"), saved(tmp_path, after, "b"))
    assert [change.name for change in got.changed_machine] == ["GPU", "kernel"]
    assert got.changed_machine[0].after == "AMD Instinct MI210"
    assert got.suspect == "unknown"


def test_the_seed_is_that_of_the_program_that_failed(tmp_path):
    def log(name, seed, last):
        passing = "[ RUN      ] A.B\n[       OK ] A.B (0 ms)\n"
        return saved(
            tmp_path, f"Random seed: 1\n{passing}Random seed: {seed}\nseed: 9\n{last}", name
        )

    before = log("a", 5, "[ RUN      ] C.D\n[       OK ] C.D (0 ms)\n")
    got = compare_logs(before, log("b", 6, failing("C.D", "wrong")))
    assert (got.seed_before, got.seed_after, got.suspect) == ("5", "6", "seed")


def test_a_seed_line_of_ones_own(tmp_path):
    log = saved(tmp_path, " 12s état du RNG 0xbeef\n" + failing("A.B", "wrong"))
    assert summarise_log(log).seed is None
    assert summarise_log(log, seed_pattern=r"^état du RNG (\w+)$").seed == "0xbeef"
    with pytest.raises(InputError, match="not a regular expression"):
        summarise_log(log, seed_pattern="(")
