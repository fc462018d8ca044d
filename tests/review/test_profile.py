import hashlib

import pytest
from review.pulls import FILE, LICENCE, Pull, found, rules

from gpusleuth.errors import InputError
from gpusleuth.review import globs
from gpusleuth.review.entry import review, review_rules

WORDS = 'tier = "Major"\nproblem = "Bad."\nfix = "Mend it."\n'
OWN = f"""extends = "llvm"
[rules.std-sort]
tier = "Critical"
[rules.c-style-cast]
enabled = false
[rules.no-logs]
{WORDS}adds = ["**/*.log"]
[rules.no-printf]
{WORDS}query = '(call_expression function: (identifier) @finding (#eq? @finding "printf"))'
"""
CODE = 'void f() {\n  std::sort((int)a); // printf("")\n  printf("x");\n}\n'


def test_a_profile_adds_and_changes_rules_without_python(repo, tmp_path):
    (tmp_path / "own.toml").write_text("\ufeff" + OWN.replace("\n", "\r\n"))
    pull = Pull(repo)
    pull.commit("Add", {FILE: LICENCE + CODE, "out/run.log": "x\n"})
    result = pull.review(profile=tmp_path / "own.toml")
    assert found(result) == [
        ("no-logs", "out/run.log", 1),
        ("no-printf", FILE, 5),
        ("std-sort", FILE, 4),
    ]
    assert result.answer.verdict == "REQUEST_CHANGES"


def test_a_pull_request_cannot_change_its_own_rules(repo, tmp_path):
    pull = Pull(repo, {"own.toml": OWN})
    pull.commit("Loosen", {FILE: LICENCE + CODE, "own.toml": "", "new.toml": ""})
    expected = ["no-printf", "std-sort"]
    assert rules(pull.review(profile=pull.root / "own.toml").findings) == expected
    with pytest.raises(InputError, match="may not set its own rules"):
        pull.review(profile=pull.root / "new.toml")
    pull.bundle()
    pull.git("branch", "-D", "main")

    result = review(repo=pull.root, bundle=pull.folder, profile=pull.root / "own.toml")
    assert rules(result.findings) == expected


def test_the_checklist_is_compared_on_the_base(repo, tmp_path):
    pull = Pull(repo, {"LIST.md": "one\r\n"})
    pull.commit("Edit", {"LIST.md": "two\n"})
    for text, has_drifted in ((b"one\n", False), (b"two\n", True)):
        digest = hashlib.sha256(text).hexdigest()
        checklist = f'[checklist]\npath = "LIST.md"\nsha256 = "{digest}"'
        (tmp_path / "p.toml").write_text(f'extends = "llvm"\n{checklist}')
        assert (
            "no longer" in pull.review(profile=tmp_path / "p.toml").answer.summary
        ) == has_drifted


def test_a_comment_silences_one_line_and_is_listed_when_new(repo):
    old = "// gpusleuth: ignore[no-rtti] for the bindings\n"
    pull = Pull(repo, {FILE: LICENCE + old})
    pull.write_code(
        f"{old}int a = typeid(x);\n"
        "int b = (int)typeid(x); // gpusleuth: ignore[no-rtti]\n"
        'int c = typeid("gpusleuth: ignore[no-rtti]");\n'
    )
    result = pull.review()
    assert found(result) == [("c-style-cast", FILE, 5), ("no-rtti", FILE, 6)]
    assert f"silence rules: `{FILE}:5 (no-rtti)`." in result.answer.summary


def test_the_default_profile_has_no_rules_of_one_project():
    listed = {rule.id for rule in review_rules().rules}
    assert "std-sort" in listed
    assert not listed & {"backport-note", "target-info", "external-prefix"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules = [", "cannot be used"),
        ("rules = 1", "cannot be used"),
        ('extends = "other"', "must be one of"),
        ("[licence]\nspdz = 'x'", "unknown field `spdz`"),
        (f"[rules.Bad]\n{WORDS}", "lower-case"),
        ("[rules.a]\ntier = 'Huge'", "rules.a"),
        (f"[rules.a]\n{WORDS}", "nothing to look for"),
        (f"[rules.a]\n{WORDS}pattern = '('", "not a regular expression"),
        (f"[rules.a]\n{WORDS}query = '(no_such_node) @x'", "query of the rule a"),
        (f"[rules.a]\n{WORDS}query = '(comment)'", "captures nothing"),
    ],
)
def test_a_faulty_profile_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        review_rules(tmp_path / "p.toml")


def test_a_profile_saved_as_utf16_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "p.toml").write_text(OWN, encoding="utf-16")
    with pytest.raises(InputError, match="is not UTF-8 text"):
        review_rules(tmp_path / "p.toml")


def test_globs():
    assert globs.matches("a.h", ("**/*.{h,cpp}",))
    assert globs.matches("docs/a/b", ("docs/",))
    assert not globs.matches("a/b.h", ("*.h", "a/[b].h"))
