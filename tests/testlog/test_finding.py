import subprocess

import pytest
from flake.programs import LIT_SUITE, needs_gtest, shell
from support import gpusleuth
from testlog.samples import outcomes, read

from gpusleuth.errors import InputError
from gpusleuth.git import Repository
from gpusleuth.testlog.finding import sources
from gpusleuth.testlog.finding.search import find_tests

PROJECT = {
    ".gitignore": "/build dir",
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.20)
project(demo CXX)
enable_testing()
add_subdirectory(unit)
add_test(NAME memcpy_smoke COMMAND true)
add_test(NAME other COMMAND true)
""",
    "unit/CMakeLists.txt": """
add_executable(copy_test copy.cpp)
target_link_libraries(copy_test gtest_main gtest)
include(GoogleTest)
gtest_discover_tests(copy_test DISCOVERY_MODE PRE_TEST)
""",
    "unit/copy.cpp": """
#include <gtest/gtest.h>
TEST(Memcpy, Small) {}
// TEST(Memcpy, CommentedOut) {}
struct Sizes : testing::TestWithParam<int> {};
TEST_P(Sizes, Copy) {
  char to, from = 1;
  memcpy(&to, &from, 1);
}
INSTANTIATE_TEST_SUITE_P(Few, Sizes, testing::Values(1, 2));
TEST(Memset, Small) {}
""",
}


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@needs_gtest
@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_each_command_runs_its_test_and_nothing_is_written(generator, repo, tmp_path):
    repo.commit("Start", PROJECT)
    build = repo.root / "build dir" if generator == "Ninja" else tmp_path / "outside"
    subprocess.run(["cmake", "-G", generator, "-S", repo.root, "-B", build], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    before = snapshot(build), snapshot(repo.root)

    options = [] if generator == "Ninja" else ["--build-dir", build]
    found = gpusleuth("tests", "MEMCPY", "--json", *options, cwd=repo.root / "unit").json["tests"]

    assert (snapshot(build), snapshot(repo.root)) == before
    assert [(test["name"], test["matched"], test["line"]) for test in found] == [
        ("Memcpy.Small", "name", 3),
        ("memcpy_smoke", "name", None),
        ("Sizes.Copy", "body", 6),
    ]
    ran = [list(outcomes(read(tmp_path, shell(test["command"], repo.root)[1]))) for test in found]
    assert ran == [["Memcpy.Small"], ["memcpy_smoke"], ["Few/Sizes.Copy/0", "Few/Sizes.Copy/1"]]


def test_pytest_and_lit_tests_are_found_without_a_build(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    python = "class TestPool:\n    def test_leaks(self): pass\n\ndef test_other(): pass\n"
    repo.commit("Start", LIT_SUITE | {"é x/test_a.py": python, "test_broken.py": "def leaks(:"})
    found = find_tests("leaks", repo=repo.root).tests
    ran = [outcomes(read(tmp_path, shell(f"{test.command} -v", repo.root)[1])) for test in found]
    assert ran == [
        {"Demo :: leaks.txt": "passed"},
        {"é x/test_a.py::TestPool::test_leaks": "passed"},
    ]


def test_declarations_and_what_selects_them():
    source = """
#define MY_TEST(x) \\
  TEST(Macro, Body)
TYPED_TEST(Scan, DISABLED_ByKey) {}
TEST_CASE("Copies, [big] " "arrays", "[memcpy]") {}
TEMPLATE_TEST_CASE_METHOD(Fixture, "Sums", "", int, float) {}
SCENARIO("a // stream") {}
"""
    assert [(test.line, test.arguments) for test in sources.in_cpp(source)] == [
        (4, ["--gtest_filter=Scan/*.DISABLED_ByKey", "--gtest_also_run_disabled_tests"]),
        (5, [r"Copies\, \[big\] arrays"]),
        (6, ["Sums - *"]),
        (7, ["Scenario: a // stream"]),
    ]


def test_a_folder_that_is_no_build_folder_is_bad_input(repo):
    ran = gpusleuth("tests", "x", "--build-dir", repo.root, cwd=repo.root)
    assert ran.status == 2
    assert "not a CMake build folder" in ran.stderr


def test_with_no_build_folder_ctest_entries_come_from_the_cmake_files(repo):
    lists = "add_test(NAME fft.large COMMAND fft)\n# add_test(NAME fft_old COMMAND fft)\n"
    repo.commit("Start", {"CMakeLists.txt": lists + "add_test(NAME ${fft} COMMAND run)\n"})
    (found,) = find_tests("fft", repo=repo.root).tests
    assert (found.name, found.runner, found.line) == ("fft.large", "ctest", 1)
    assert found.command.startswith("ctest --test-dir build")


def test_gits_colours_and_its_doubt_about_the_owner(repo, monkeypatch):
    repo.commit("Add a test", {"a_test.cpp": "TEST(Fft, Inverse) {}\n"})
    repo.git("config", "color.grep", "always")
    monkeypatch.chdir(repo.root)
    assert [test.name for test in find_tests("inverse").tests] == ["Fft.Inverse"]
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(InputError) as refusal:
        Repository.around()
    assert "safe.directory" in refusal.value.remedy
