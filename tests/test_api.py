"""A call through each function of `gpusleuth.api`, as a user's program would make it."""

import inspect
import json
import re
import subprocess
import sys
import typing
from pathlib import Path

import histories
import msgspec
import pytest
from support import write_files

from gpusleuth import api

PTX = """.version 8.0
.target sm_90
.address_size 64
.visible .entry scale(.param .u64 out)
{
.reg .b32 %r<2>;
.reg .b64 %rd<2>;
ld.param.u64 %rd1, [out];
mov.u32 %r1, VALUE;
st.global.u32 [%rd1], %r1;
ret;
}
"""
TWO_TESTS = "def test_one():\n    assert 1\n\n\ndef test_two():\n    assert {}\n"
PYTEST = f"{sys.executable} -m pytest -v -p no:cacheprovider"


@pytest.fixture
def shas(repo):
    """The fourth of five commits breaks the test."""
    states = ["ok", "ok", "ok", "wrong", "wrong"]
    return [repo.commit(f"Step {n}", {"state": each, "n": str(n)}) for n, each in enumerate(states)]


@pytest.fixture
def quick_pytest(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def test_a_bisect_is_stored_reported_and_reset(repo, shas):
    found = api.bisect(shas[0], repo=repo.root, test="grep ok state", name="one")
    assert (found.status, found.culprit.sha) == ("found", shas[3])
    assert json.loads(api.to_json(found))["culprit"]["sha"] == shas[3]
    assert api.bisect_report("one", repo=repo.root).steps == found.steps
    assert api.bisect_reset("one", repo=repo.root).run == "one"
    with pytest.raises(api.InputError):
        api.bisect_report("one", repo=repo.root)


def test_a_bisect_by_hand_is_marked_and_resumed(repo, shas):
    result = api.bisect(shas[0], repo=repo.root, interactive=True)
    assert result.status == "paused"
    for _ in shas:
        if result.status == "paused":
            verdict = "bad" if result.awaiting in shas[3:] else "good"
            api.bisect_mark(verdict, result.awaiting, repo=repo.root)
            result = api.bisect_resume(repo=repo.root)
    assert result.culprit.sha == shas[3]


def test_stopping_a_bisect_that_is_not_running_loses_nothing(repo, shas):
    paused = api.bisect(shas[0], repo=repo.root, interactive=True)
    stopped = api.bisect_stop(repo=repo.root)
    assert (stopped.status, stopped.steps) == ("paused", paused.steps)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="tests"):
        api.bisect("v1", tests="true")


def test_diff_files(tmp_path):
    write_files(tmp_path, {f"{n}.ptx": PTX.replace("VALUE", n) for n in "12"})
    assert api.diff_files(tmp_path / "1.ptx", tmp_path / "1.ptx", ptx=True).status == "identical"
    assert api.diff_files(tmp_path / "1.ptx", tmp_path / "2.ptx", ptx=True).status == "changed"


def test_diff_revisions(repo):
    recipe = 'artifacts = ["out.ptx"]\n[[stage]]\nname = "copy"\nbuild = "cp source out.ptx"\n'
    base = repo.commit("One", {"gpusleuth.toml": recipe, "source": PTX.replace("VALUE", "1")})
    head = repo.commit("Two", {"source": PTX.replace("VALUE", "2")})
    result = api.diff_revisions(base, head=head, repo=repo.root, ptx=True, arch=["sm_90"])
    assert (result.status, [kernel.name for kernel in result.kernels]) == ("changed", ["scale"])


def test_logs(tmp_path, quick_pytest):
    for name, passes in (("before", True), ("after", False)):
        write_files(tmp_path, {"test_it.py": TWO_TESTS.format(passes)})
        subprocess.run(f"{PYTEST} > {name}", shell=True, cwd=tmp_path)
    summary = api.summarise_log(tmp_path / "after")
    comparison = api.compare_logs(tmp_path / "before", tmp_path / "after")
    assert (summary.passed, len(summary.failing), len(comparison.newly_failing)) == (1, 1, 1)
    assert "test_two" in api.to_json(comparison.newly_failing)


def test_classify_tests(tmp_path, quick_pytest):
    write_files(tmp_path, {"test_it.py": TWO_TESTS.format(True)})
    report = api.classify_tests(PYTEST, runs=2, folder=tmp_path)
    assert (report.runner, report.runs, len(report.tests)) == ("pytest", 2, 2)


def test_find_tests(repo):
    repo.commit("Add tests", {"test_it.py": TWO_TESTS.format(True)})
    (found,) = api.find_tests("test_two", repo=repo.root).tests
    assert "test_two" in found.name


@pytest.mark.needs("cmake", "ninja")
def test_init_and_stale(repo):
    project = (
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
        "add_custom_command(OUTPUT out DEPENDS in"
        " COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/in out)\n"
        "add_custom_target(copy ALL DEPENDS out)\n"
    )
    repo.commit("Start", {"CMakeLists.txt": project, "in": "1", ".gitignore": "build\n"})
    subprocess.run("cmake -B build -G Ninja && ninja -C build", shell=True, cwd=repo.root)
    written = api.init([repo.root / "build"], repo=repo.root, test="true")
    assert Path(written.file).read_text() == written.text
    assert [stage.build_dir for stage in written.recipe.stages] == ["build"]
    checked = api.stale(repo.root / "build", repo=repo.root)
    assert (checked.tool, checked.findings) == ("ninja", ())


def test_review_its_rules_and_the_check_of_its_answer(repo, tmp_path):
    base = repo.commit("Start", {"lib/a.cpp": "int one();\n"})
    repo.commit("Print", {"lib/a.cpp": "#include <iostream>\nint one();\n"})
    review = api.review(repo=repo.root, base=base)
    assert review.findings
    assert {each.rule for each in review.findings} <= {each.id for each in api.review_rules().rules}
    answer = tmp_path / "answer.json"
    answer.write_text(api.to_json(review.answer))
    assert not api.check_review(answer, repo=repo.root, base=base).problems
    answer.write_text("{}")
    assert api.check_review(answer, repo=repo.root, base=base).problems


def test_doctor(private_home):
    assert api.doctor().home == str(private_home)


def test_every_record_that_a_result_holds_is_exported():
    exported = [getattr(api, name) for name in api.__all__]
    functions = filter(inspect.isfunction, exported)
    waiting = [typing.get_type_hints(function)["return"] for function in functions]
    records = set()
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if isinstance(kind, type(msgspec.Struct)) and kind not in records:
            records.add(kind)
            waiting += [field.type for field in msgspec.structs.fields(kind)]
    assert api.Resources in records, "the walk reaches what lies four records deep"
    assert records.difference(exported) == set()


def test_the_manuals_examples_run(repo, monkeypatch, capsys):
    def files_at(n):
        return {"Makefile": "all:\n", "check": f"#!/bin/sh\nexit {int(n >= 2)}\n"}

    shas = histories.write(repo, 2, files_at)
    repo.git("tag", "v1.2", shas[0])
    monkeypatch.chdir(repo.root)
    page = Path(__file__).parents[1].joinpath("docs", "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for example in examples:
        exec(example, {})
        assert shas[2][:12] in capsys.readouterr().out
    assert examples
    functions = {name for name in api.__all__ if inspect.isfunction(getattr(api, name))}
    assert {name for name in functions if f"{name}(" not in page} == set()
