"""The reports of `logs` and `tests` say what their results hold."""

from testlog.samples import saved

from gpusleuth.report import logs, markdown, tests
from gpusleuth.testlog.explaining.explain import compare_logs, summarise_log
from gpusleuth.testlog.results import Candidate, FoundTests

LINE = "=" * 80
BAZEL = f"""\
==================== Test output for //k:sum:
error: wrong sum
{LINE}
error: of no test
//k:fft      FLAKY, failed in 1 out of 2 in 0.2s
//k:scan     FAILED TO BUILD
//k:sum      FAILED in 0.1s
Executed 2 out of 3 tests: 1 test passes, 1 fails to build and 1 fails locally.
"""
PASSING = "//k:sum PASSED in 0.1s\nExecuted 1 out of 1 test: 1 test passes.\n"
NOT_BUILT = """\
//k:scan FAILED TO BUILD
//k:sum PASSED in 0.1s
Executed 1 out of 2 tests: 1 test passes and 1 fails to build.
"""


def test_a_bazel_log_with_a_failure_a_retry_and_a_target_that_did_not_build(tmp_path):
    summary = summarise_log(saved(tmp_path, BAZEL))
    assert [(g.tests, g.message) for g in summary.groups] == [(["//k:sum"], "error: wrong sum")]
    document = logs.describe(summary)
    assert (document.title, document.tone, summary.passed) == ("1 test failed", "bad", 1)
    text = markdown.render(document)
    assert "error: wrong sum" in text
    assert "could not build //k:scan" in text


def test_only_a_whole_passing_log_reads_as_an_all_clear(tmp_path):
    def verdict(*texts):
        paths = [saved(tmp_path, text, str(number)) for number, text in enumerate(texts)]
        document = logs.describe(compare_logs(*paths) if paths[1:] else summarise_log(*paths))
        return document.title, document.tone

    cut = "[==========] Running 2 tests from 1 test suite.\n[ RUN      ] A.B\n[       OK ] A.B\n"
    assert verdict(PASSING) == ("No test failed", "good")
    assert verdict(cut) == ("No test failed, but this is no all-clear", "doubt")
    assert verdict(NOT_BUILT) == ("The run failed", "bad")
    assert verdict(PASSING, NOT_BUILT) == ("The run newly fails, outside its tests", "bad")


def test_found_tests_are_listed_with_their_commands_and_the_rest_are_counted():
    found = [Candidate("smoke", "ctest", None, None, "name", "ctest -R smoke", "Build it first.")]
    found += [Candidate(f"T{n}", "gtest", "t.cpp", n, "body", f"./t {n}") for n in range(1, 43)]
    document = tests.describe(FoundTests(keyword="k", tests=found, build_dirs=["b"], warnings=[]))
    text = markdown.render(document)
    assert document.title == "43 tests for 'k'"
    expected = ["In the name", "Build it first", "ctest -R smoke", "In the body", "t.cpp:39"]
    places = [text.index(words) for words in [*expected, "./t 39", "3 more"]]
    assert places == sorted(places)
    assert "T40" not in text

    document = tests.describe(FoundTests(keyword="k", tests=[], build_dirs=[], warnings=[]))
    assert document.tone == "doubt"
    assert "CTest was not asked" in markdown.render(document)
