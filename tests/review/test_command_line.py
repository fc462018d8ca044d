import json

import pytest
from review.pulls import FILE, LICENCE, Pull
from support import GitRepo, gpusleuth


@pytest.fixture(scope="module")
def pull(tmp_path_factory):
    pull = Pull(GitRepo(tmp_path_factory.mktemp("cli") / "my répo"))
    pull.commit(
        "Add", {FILE: LICENCE + "void f() {\n  i++;\n}\n", "a b*.cc": "int a = typeid(b);\n"}
    )
    return pull


def run(pull, *arguments):
    return gpusleuth("review", *arguments, cwd=pull.root / "mlir")


def test_json_has_four_keys_and_passes_the_check(pull, tmp_path):
    answer = tmp_path / "answer.json"
    ran = run(pull, "--base", "main", "--json", "--output", answer)
    assert ran.status == 1
    assert list(ran.json) == ["verdict", "summary", "inline_comments", "thread_updates"]
    assert run(pull, "--base", "main", "--check", answer).status == 0
    assert run(pull, "--check", answer).status == 3
    answer.write_text(json.dumps(ran.json | {"verdict": "APPROVE"}))
    refused = run(pull, "--check", answer, "--json")
    assert (refused.status, refused.json["problems"][0]["where"]) == (1, "verdict")


def test_terminal_and_markdown(pull, tmp_path):
    ran = run(pull, "--base", "main", "--output", tmp_path / "review.md")
    assert ran.stdout.startswith("REQUEST_CHANGES: 1 Critical, 1 Minor")
    assert f"{FILE}:4 Minor [post-increment]" in ran.stdout
    assert "`a b*.cc:1` **Critical**" in (tmp_path / "review.md").read_text()


def test_sarif(pull):
    log = run(pull, "--base", "main", "--format", "sarif").json
    (only,) = log["runs"]
    rtti, increment = only["results"]
    assert (log["version"], rtti["level"], increment["level"]) == ("2.1.0", "error", "note")
    assert only["tool"]["driver"]["rules"][increment["ruleIndex"]]["id"] == "post-increment"
    assert rtti["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20b%2A.cc"
    (replacement,) = increment["fixes"][0]["artifactChanges"][0]["replacements"]
    assert replacement == {"deletedRegion": {"startLine": 4}, "insertedContent": {"text": "  ++i;"}}


def test_an_agent_can_list_the_rules_left_to_it(pull):
    listed = run(pull, "--list-rules", "--profile", "rocmlir-triton", "--json").json["rules"]
    assert sum(rule["reported"] == "model" for rule in listed) == 15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "exactly one pull request"),
        (["--base", "nowhere"], "Unknown revision"),
        (["--base", "main", "--profile", "gcc"], "rocmlir-triton"),
    ],
)
def test_bad_input_is_exit_2_with_a_remedy(pull, arguments, message):
    ran = run(pull, *arguments)
    assert (ran.status, ran.stdout) == (2, "")
    assert message in ran.stderr
