"""Bisect's verdict on what real runners and real crashes print."""

import os
import shutil
import subprocess

import histories
import pytest
from support import write_files

from gpusleuth import process
from gpusleuth.search.verdicts import renames, signature
from gpusleuth.search.verdicts.caveats import caveats
from gpusleuth.search.verdicts.judge import criterion_for, judge
from gpusleuth.testlog import detail
from gpusleuth.testlog.read_outcome import read_test

UNITTEST = "python -BS -m unittest"
PYTEST = "pytest -q -p no:cacheprovider"


@pytest.fixture
def run(tmp_path):
    def run(command, files=None, **variables):
        write_files(tmp_path, files or {})
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        log = tmp_path / "log"
        log.unlink(missing_ok=True)
        env |= detail.variables({}) | variables
        return read_test(log, process.run_shell(command, log=log, cwd=tmp_path, env=env))

    return run


def learned(passing, failing):
    return criterion_for(signature.learn([failing], [passing])[0], [failing], [passing], None, None)


def verdicts(passing, failing, *others):
    criterion = learned(passing, failing)
    assert [judge(end, criterion).verdict for end in (passing, failing)] == ["good", "bad"]
    return [judge(other, criterion).verdict for other in others]


def suite(body, name="test_sum", mark=""):
    return {
        "test_ops.py": "import os, unittest\n"
        "def load(): return {}['rows']\ndef reduce(): return {}['rows']\n"
        "class Ops(unittest.TestCase):\n    def test_other(self): pass\n"
        "    @unittest.skip('always')\n    def test_never(self): pass\n"
        f"    {mark}\n    def {name}(self): {body}\n"
    }


@pytest.mark.parametrize("command", [UNITTEST, f"{UNITTEST} -v", PYTEST])
def test_a_skip_and_an_exception_from_elsewhere_give_no_verdict(run, command):
    skipped = suite("pass", mark="@unittest.skip('slow')")
    states = [suite("pass"), suite("reduce()"), skipped, suite("load()")]
    assert verdicts(*(run(command, files) for files in states)) == ["skip", "skip"]


def test_pytest_shows_what_a_runtime_said_before_it_aborted(run):
    def aborting(words):
        return run(PYTEST, suite(f"os.write(2, b'{words}\\n'); os.abort()"))

    passing, failing = run(PYTEST, suite("pass")), aborting("pool exhausted")
    assert verdicts(passing, failing, aborting("table unsorted")) == ["skip"]


def test_a_renamed_test_is_followed_and_a_new_one_is_doubted(run):
    def at(body, name):
        return run(f"{UNITTEST} -v", suite(body, name))

    passing, failing = at("pass", "test_sum"), at("reduce()", "test_total")
    others = at("reduce()", "test_sum"), at("pass", "test_total"), at("pass", "test_third")
    assert verdicts(passing, failing, *others) == ["bad", "good", "skip"]
    both = at("reduce()\n    def test_sum(self): pass", "test_total")
    former = learned(passing, failing).former_names
    assert renames.doubt(former, [passing], [failing], is_next=True) is None
    assert "may be a new test" in renames.doubt(former, [passing], [both], is_next=True)


def test_plain_ctest_tells_causes_and_inner_skips_apart(run):
    def ctest(tag, words="", status=0):
        passed = 2 if "OK" in tag else 1
        script = (
            "echo '[ RUN      ] A.One\n[       OK ] A.One (0 ms)\n[ RUN      ] A.Two\n"
            f"a.cc:1: Failure\n{words}\n[{tag}] A.Two (0 ms)\n[  PASSED  ] {passed} tests.'\n"
        ).replace("a.cc:1: Failure\n\n", "")
        files = {"t.sh": f"{script}exit {status}", "CTestTestfile.cmake": "add_test(all sh t.sh)"}
        return run("ctest", files)

    passing, failing = ctest("       OK "), ctest("  FAILED  ", "sums differ", 1)
    others = ctest("  FAILED  ", "no table", 1), ctest("  SKIPPED ")
    assert verdicts(passing, failing, *others) == ["skip", "skip"]


def test_a_sanitizers_stack_counts_and_its_file_does_not(run, tmp_path):
    source = """int load(int *p) { return *p; } int reduce(int *p) { return *p; }
        int main(int n, char **v) { return n < 2 ? 0 : *v[1] == 'l' ? load(0) : reduce(0); }"""
    for name, blank_lines in (("old", ""), ("new", "\n\n")):
        (tmp_path / f"{name}.c").write_text(blank_lines + source)
        subprocess.run(["gcc", "-g", "-fsanitize=address", f"{name}.c", "-o", name], cwd=tmp_path)
    commands = ["./old", "./new reduce", "./old reduce", "./new load"]
    outcomes = [run(command, ASAN_OPTIONS="detect_leaks=0") for command in commands]
    assert verdicts(*outcomes) == ["bad", "skip"]
    [warning] = caveats(learned(*outcomes[:2]), outcomes)
    assert "in reduce" in warning
    assert "in load" in warning


@pytest.mark.skipif(not shutil.which("clang-19") and not os.getenv("CI"), reason="needs clang")
def test_llvms_stack_is_read_below_its_signal_handler(run):
    crash = run(
        "clang-19 -fsyntax-only -fno-crash-diagnostics a.c",
        {"a.c": "#pragma clang __debug llvm_fatal_error\n"},
        LLVM_DISABLE_SYMBOLIZATION="1",
    )
    assert crash.frames[0].startswith("clang::Preprocessor::HandlePragma")


def test_a_signature_without_a_cause_says_so(run):
    passing, silent = run("true"), run("kill -SEGV $$")
    assert "cannot be told apart" in next(caveats(learned(passing, silent), []))
    assert not list(caveats(learned(passing, run("echo error: sums differ; false")), []))


def test_an_errors_number_is_part_of_the_cause(run):
    said = ["209 at a.cu:12", "209 at b.cu:40", "700 at a.cu:12"]
    failures = [run(f"echo CUDA error {words}; false") for words in said]
    assert verdicts(run("true"), *failures) == ["bad", "skip"]


def test_a_test_that_starts_a_program_has_that_programs_cause(run):
    def starting(script):
        body = "import subprocess; subprocess.run(['sh', 'child.sh'], check=True)"
        return run(UNITTEST, suite(body) | {"child.sh": script})

    scripts = ["true", "echo error: wrong sum; false", "echo error: no plugin; false", "false"]
    assert verdicts(*map(starting, scripts)) == ["skip", "skip"]


def test_a_crash_that_names_no_test_may_be_in_one_that_is_skipped(run):
    def checking(rest):
        return run(f"echo 'ADD(type=f32): OK'; {rest}")

    passing, failing = checking("echo 'MUL(type=f32): OK'"), checking("kill -SEGV $$")
    skipping = checking("echo 'MUL(type=f32): not supported [CUDA0]'")
    assert verdicts(passing, failing, skipping) == ["skip"]


def test_only_a_like_message_is_close_to_the_regression(run):
    def ctest(script):
        return run("ctest", {"t.sh": script, "CTestTestfile.cmake": "add_test(all sh t.sh)"})

    criterion = learned(ctest("true"), ctest("echo error: variance is 3.1, expected 0.08; false"))
    said = ["cannot open the sensor readings", "variance is nan, expected 0.08"]
    reasons = [judge(ctest(f"echo error: {words}; false"), criterion).reason for words in said]
    assert ["close to" in reason for reason in reasons] == [False, True]


def test_a_projects_own_lines_show_that_its_case_did_not_run(repo):
    words = ["good", "absent", "BAD"]
    shas = histories.write(repo, 2, lambda n: {"out": f"case fft: good\ncase sum: {words[n]}\n"})
    line = r"^case (?P<name>\S+): (?:(?P<passed>good)|(?P<failed>BAD))"
    ran = histories.bisect(repo, shas[0], "--line-format", line, build=None, test="cat out")
    assert ran.json["status"] == "ambiguous"
    assert "sum did not run" in str(ran.json["steps"])


def test_status_125_may_be_catch2s_count_of_failures(run):
    totals = "test cases: 1 | 1 failed\nassertions: 125 | 125 failed"
    assert run(f"echo '{totals}'; exit 125").failed
    assert run("exit 125").not_run


@pytest.mark.parametrize(
    "complaint",
    [
        "bash: Zeile 1: ctset: Kommando nicht gefunden.",
        "bash: ligne 1: ctset : commande introuvable",
        "bash: 行 1: ctset: コマンドが見つかりません",
        "bash: 第 1 行： ctset: 未找到命令",  # noqa: RUF001
    ],
)
def test_a_mistyped_command_is_known_in_any_language(run, complaint):
    assert run(f"echo '{complaint}'; exit 127").command_missing


def test_a_test_renamed_after_the_culprit_does_not_hide_it(repo):
    def files_at(number):
        tag, status = ("  FAILED  ", 1) if number >= 2 else ("       OK ", 0)
        name = "Ops.Total" if number >= 4 else "Ops.Sum"
        return {"test.sh": f"echo '[{tag}] {name} (0 ms)'; exit {status}", "n": str(number)}

    shas = histories.write(repo, 6, files_at)
    ran = histories.bisect(repo, shas[0], build=None, test="sh test.sh")
    assert histories.culprit_of(ran) == shas[2]


def test_a_pipe_that_hides_the_exit_status_is_pointed_out(repo):
    shas = histories.write(repo, 2, lambda number: {"status": str(number)})
    ran = histories.bisect(repo, shas[0], build=None, test="grep 0 status | tee /dev/null")
    assert any("pipefail" in step for step in ran.json["next_steps"])
