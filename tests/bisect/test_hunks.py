"""The culprit's hunks: ranked by evidence, or searched by experiment."""

import random

import pytest
from histories import NO_PROOF

from gpusleuth import api
from gpusleuth.git import Repository
from gpusleuth.spaces.commits.changes import Change
from gpusleuth.spaces.commits.hunks import in_order_of_need
from gpusleuth.spaces.commits.likely_cause import Clues, rank
from gpusleuth.spaces.commits.source_text import SourceText
from gpusleuth.workspace import drafts

GAP = "\n" * 8
QUICK = ["shared-files", "culprit-fails-again", "separate-builds"]


def change_of(repo, before, after):
    shas = repo.commit("Before", before), repo.commit("After", after)
    return Change(Repository(repo.root), *shas)


def test_resume_finds_the_hunks_that_fail_only_together(repo):
    def settings(value):
        return GAP.join(f"{name}={value}" for name in "abcd") + "\n"

    good = repo.commit("Start", {"settings.sh": settings(0)})
    culprit = repo.commit("Change all", {"settings.sh": settings(1), "README.md": "New"})
    test = ". ./settings.sh; [ $b$d != 11 ] || { echo 'error: both are set'; exit 1; }"
    api.bisect(good, repo=repo.root, test=test, skip_checks=QUICK)
    result = api.bisect_resume(repo=repo.root, hunks=True)
    assert result.culprit.sha == culprit
    assert {link.name for link in result.chain[1:]} == {"settings.sh:9", "settings.sh:25"}
    assert {cause.line for cause in result.likely_cause} == {9, 25}
    assert api.bisect_report(repo=repo.root).kept[:2] == result.kept[:2]


def test_hunks_that_build_only_together_are_named_together(repo):
    def files(n):
        return {"a_declares": f"{n}\n", "b_innocent": f"{n}\n", "c_defines": f"{n}\n"}

    good, _ = (repo.commit("Change", files(n)) for n in (0, 1))
    commands = {"build": "cmp a_declares c_defines", "test": "grep 0 c_defines"}
    result = api.bisect(good, repo=repo.root, hunks=True, skip_checks=NO_PROOF, **commands)
    assert {link.name for link in result.chain[1:]} == {"a_declares:1", "c_defines:1"}


def test_taking_back_every_hunk_gives_the_parent(repo):
    chance = random.Random(1)

    def text():
        return "".join(
            f"{n} {chance.random() < 0.1}\n" * chance.choice([1] * 30 + [0, 2]) for n in range(99)
        )

    before = {
        "a": text(),
        "old name": text(),
        "gone": "1",
        "run": "1",
        "data": b"\0\1",
        "end": "a\nb",
    }
    after = {"a": text(), "old name": None, "new name": f"first\n{before['old name']}last"}
    after |= {"gone": None, "new": "2", "run": "#!/bin/sh\n", "data": b"\0\2", "end": "a\r\nb\n"}
    change = change_of(repo, before, after)
    store = drafts.open_store(change.repository)

    def differing(unwanted, other):
        drafted = drafts.commit_with(store, change.after, change.taking_back(unwanted))
        return store.changed_paths(drafted, other)

    assert differing(change.hunks, change.before) == []
    rename, *_ = (hunk for hunk in change.hunks if hunk.path == "new name")
    assert differing([rename], change.after) == ["new name", "old name"]


def test_hunks_that_share_a_new_name_stand_together_with_the_definition_first(repo):
    before = {"a.c": GAP.join(["int one = 1;", "int two = 2;"]), "z.h": "int other;\n"}
    after = {"a.c": GAP.join(["int one = 5;", "int two = LIMIT;"])}
    change = change_of(repo, before, after | {"z.h": "int other;\n#define LIMIT 2\n"})
    order = [(hunk.path, hunk.lines[0]) for hunk in in_order_of_need(change.hunks)]
    assert order == [("z.h", 2), ("a.c", 9), ("a.c", 1)]


def test_code_comes_before_unread_files_tests_and_comments(repo):
    def files(n):
        library = [
            f"/*\n  The checksum is version {n}.\n */",
            f"int unused(void) {{\n    return {n};\n}}",
            f"static int mix(int v)\n{{\n    return v * {n};\n}}",
            "int checksum(int v) { return mix(v); }",
        ]
        others = ("tools/checksum.c", "tests/other.c", "docs/checksum.md")
        return {"sum.c": GAP.join(library), **dict.fromkeys(others, f"int checksum = {n};\n")}

    hunks = change_of(repo, files(1), files(2)).hunks
    clues = Clues(
        output="error: checksum mismatch",
        test_sources=["assert(checksum(2) == 6);"],
        sources={"sum.c"},
        names_used=hunks[1].after.names_used(),
    )
    assert [(cause.path, cause.line) for cause in rank(hunks, clues)] == [
        ("sum.c", 23),
        ("sum.c", 12),
        ("tools/checksum.c", 1),
        ("tests/other.c", 1),
        ("sum.c", 2),
    ]


@pytest.mark.parametrize(
    ("path", "source", "owner"),
    [
        ("a.c", "int ZEXPORT inflate(strm)\nz_streamp strm;\n{\n#if A\n  HERE;\n}", "inflate"),
        ("a.c", "API(cJSON *) parse(char *a,\n  int b)\n{\nagain:\n  if (a) {\n  HERE;", "parse"),
        ("a.h", "struct A {\n  int f() { return 1; }\n  int g() {\n    HERE;\n  }\n};", "g"),
        ("a.h", "int declared(void);\nint f() {\n}\nint HERE;", ""),
        ("a.h", "#define ROUND(x) \\\n  HERE\n", "ROUND"),
        ("a.h", "#define A \\\n  1\n  int f() {\n    HERE;", "f"),
        ("a.h", "PRAGMA(x)\nclass A {\n  template <IF(a)>\n  int f() {\n    HERE;", "f"),
        ("a.cu", "__global__ void __launch_bounds__(64)\nscale(int a) {\n  HERE;", "scale"),
        ("a.py", "class A:\n    def f(\n        self,\n    ):\n        HERE", "f"),
    ],
)
def test_a_line_belongs_to_its_function(path, source, owner):
    line = source[: source.index("HERE")].count("\n")
    assert SourceText(path, source.encode()).owners[line] == owner


@pytest.mark.needs("gcc", "gdb")
def test_a_crash_that_prints_nothing_is_traced_to_its_function(repo):
    def program(n):
        functions = [
            f"int {name}(int *p) {{\n  return {n} ? *p : 0;\n}}" for name in ("aaa", "zzz")
        ]
        return {
            "a.c": GAP.join([*functions, "int main(void) { int v = 0; return aaa(&v) + zzz(0); }"])
        }

    good, _ = (repo.commit("Change", program(n)) for n in (0, 1))
    commands = {"build": "gcc a.c", "test": "/bin/true && ./a.out && echo done"}
    first = api.bisect(good, repo=repo.root, skip_checks=NO_PROOF, **commands).likely_cause[0]
    assert (first.line, first.why.partition(";")[0]) == (12, "`zzz` is on the failure's stack")


def test_a_changed_condition_is_tied_to_the_names_that_it_guards(repo):
    def files(condition):
        guarded = (f"#if {condition}\n#ifdef X\n#endif{GAP}int {name}();\n#endif" for name in names)
        return {"api.h": GAP.join(guarded)}

    names = ("open_stream", "set_limit", "close_stream")
    hunks = change_of(repo, files("OLD"), files("NEW")).hunks
    first = rank(hunks, Clues(output="error: implicit declaration of function 'set_limit'"))[0]
    assert first.line == hunks[1].lines[0]
    assert "`set_limit`" in first.why
