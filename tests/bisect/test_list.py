"""`bisect list`, and a search that leads to another."""

import json
import os
import venv

import pytest
from msgspec.structs import replace
from package_index import write_wheel
from support import gpusleuth, write_files

from gpusleuth import api
from gpusleuth.spaces import items

TEST = "[ $(cat {build}/day) -lt 7 ] || { echo 'error: wrong sum'; exit 1; }"
BUILD = "echo {item} | sed 's/.*dev//' > {build}/day"


@pytest.fixture
def nightlies(tmp_path):
    lines = ["# oldest first", *(f"it's 2.5.0.dev{day} " for day in range(1, 10)), ""]
    (tmp_path / "list.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return tmp_path / "list.txt"


def test_the_first_bad_line_is_found_outside_any_repository(nightlies):
    words = ["bisect", "list", "list.txt", "--build", BUILD, "--test", TEST]
    ran = gpusleuth(*words, "--json", "--output", "report.md", cwd=nightlies.parent)
    (link,) = ran.json["chain"]
    assert (ran.status, ran.json["culprit"], link["kind"]) == (0, None, "item")
    assert (link["before"], link["after"]) == ("it's 2.5.0.dev6", "it's 2.5.0.dev7")
    assert "2.5.0.dev7" in (nightlies.parent / "report.md").read_text().partition("\n")[0]
    assert ran.json["command"].startswith(f"gpusleuth bisect list {nightlies} ")


def test_a_failure_that_names_the_item_is_the_same_failure(tmp_path):
    write_files(tmp_path, {"list": "focal\ngroovy\nimpish\njammy\n"})
    test = "case {item} in focal|groovy) ;; *) echo error: wrong sum on {item}; exit 1 ;; esac"
    result = api.bisect_list(tmp_path / "list", repo=tmp_path, test=test)
    assert [link.after for link in result.chain] == ["impish"]


@pytest.mark.needs("strace")
def test_a_build_that_finds_itself_up_to_date_does_not_clear_the_list(nightlies):
    build = "test -e day || echo {item} > day"
    result = api.bisect_list(
        nightlies, repo=nightlies.parent, build=build, test="wc -c < day", metric=r"(\d+)"
    )
    assert result.status == "no-tests"
    assert "wrote no file" in result.reason


@pytest.mark.needs("uv")
def test_pip_in_the_build_does_not_change_the_users_environment(tmp_path):
    for day in "123":
        write_wheel(tmp_path / "wheels", "lib", day, {"lib.py": f"assert {day} < 3, 'wrong sum'"})
    write_files(tmp_path, {"list.txt": "1\n2\n3\n"})
    users = tmp_path / "venv"
    venv.create(users, symlinks=True)
    env = {"VIRTUAL_ENV": str(users), "PATH": f"{users}/bin:{os.environ['PATH']}"}
    build = "uv pip install --no-cache --no-index --find-links wheels lib=={item}"
    words = ["--build", build, "--test", "python -c 'import lib'", "--skip-check", "shared-files"]
    ran = gpusleuth("bisect", "list", "list.txt", *words, "--json", cwd=tmp_path, env=env)
    assert ran.json["chain"][0]["after"] == "3"
    assert not list(users.rglob("lib.py"))


@pytest.mark.parametrize(
    ("text", "test", "problem"),
    [("a\n", "x {item}", "two items"), ("a\nb\na", "x {item}", "2 times"), ("a\nb", "x", "{item}")],
)
def test_a_list_that_cannot_be_searched_is_refused(tmp_path, text, test, problem):
    (tmp_path / "list").write_text(text)
    with pytest.raises(api.InputError, match=problem):
        api.bisect_list(tmp_path / "list", test=test)


def test_a_later_search_adds_a_link_or_a_warning_and_can_be_marked(nightlies, monkeypatch):
    def next_searches(space, end):
        if len(space.settings.arguments["items"]) < 5:
            return []
        lists = (["a.dev1", "b.dev2", "c.dev8"], ["d.dev1", "other.dev9"])
        return [replace(space.settings, arguments={"items": each}) for each in lists]

    monkeypatch.setattr(items.ItemSpace, "next_searches", next_searches)
    test = f"case {{item}} in other*) echo 'error: no licence'; exit 1;; esac; {TEST}"
    folder = nightlies.parent
    result = api.bisect_list(nightlies, repo=folder, build=BUILD, test=test)
    assert result.status == "found"
    assert [link.after for link in result.chain] == ["it's 2.5.0.dev7", "c.dev8"]
    assert "not as it did in the search before" in result.warnings[-1]
    stored = api.bisect_report(repo=folder)
    assert json.loads(api.to_json(stored))["chain"] == json.loads(api.to_json(result))["chain"]
    assert api.bisect_mark("bad", "b.dev2", repo=folder).status == "paused"
    assert api.bisect_resume(repo=folder).chain[1].after == "b.dev2"


def test_progress_explains_a_rare_failure_and_the_failure_has_no_private_path(nightlies):
    is_first = "[ $(cat {build}/day) -lt 7 ] || mkdir seen 2>/dev/null"
    test = f"{is_first} || {{ echo error: wrong sum in {{build}}/a.c; exit 1; }}"
    words = ["bisect", "list", "list.txt", "--build", BUILD, "--test", test, "--json"]
    ran = gpusleuth(*words, "--confidence", "0.9", cwd=nightlies.parent)
    assert ran.json["signature"] == "exit status 1: error: wrong sum in a.c"
    assert ran.stderr.count("The bad end passed.") == 1


def test_progress_gives_what_each_step_of_a_benchmark_measures(nightlies):
    test = "echo took $(( $(cat {build}/day) < 7 ? 2 : 10 ))"
    words = [
        "bisect",
        "list",
        "list.txt",
        "--build",
        BUILD,
        "--test",
        test,
        "--metric",
        r"took (\d+)",
    ]
    ran = gpusleuth(*words, cwd=nightlies.parent)
    assert "dev6  good  measures nearer the good end: 2\n" in ran.stderr
    assert "The bad end passed." not in ran.stderr
