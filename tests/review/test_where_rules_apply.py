import json

import pytest
from review.pulls import BOT, FILE, Pull, found, rules
from support import write_files

from gpusleuth.errors import InputError
from gpusleuth.review.answering.threads import MARKER
from gpusleuth.review.entry import review_rules

CAST = "static inline int slot(long a) { return (int)a; }\n"
THROW = "void f() { throw 1; }\n"
SORT = "void g() { std::sort(a, b); }\n"
RULE = '[rules.mine]\ntier = "Major"\nproblem = "P."\nfix = "F."\n'


def flagged(repo, base, added, **options):
    pull = Pull(repo, base)
    pull.commit("Add", {path: base.get(path, "") + text for path, text in added.items()})
    result = pull.review(**{"profile": "llvm", **options})
    return {(rule, path) for rule, path, _ in found(result) if rule != "license-header"}


def test_the_file_and_its_includers_say_how_it_is_compiled(repo):
    base = {
        "lib/pass.cc": '#include "mlir/Pass/Pass.h"\n#include "pass.inl"\n',
        "lib/pass.inl": "\n",
        "run/queue.c": '#include "outer.h"\n',
        "run/outer.h": '#include "run/inner.h"\n',
        "run/inner.h": "#pragma once\n",
        "run/plain.cc": "#include <algorithm>\n",
        "lib/bind.cc": '#include "bind.h"\n',
        "lib/bind.h": "#include <nanobind/nanobind.h>\n",
    }
    added = {"lib/pass.cc": THROW + SORT, "lib/pass.inl": CAST, "lib/bind.cc": THROW}
    added |= {"run/inner.h": CAST, "run/queue.c": CAST, "run/plain.cc": THROW + SORT}
    assert flagged(repo, base, added) == {
        ("no-exceptions", "lib/pass.cc"),
        ("std-sort", "lib/pass.cc"),
        ("c-style-cast", "lib/pass.inl"),
    }


def test_compile_commands_decide(repo):
    flags = {"on.cc": "-fno-exceptions -fexceptions", "off.cc": "-fno-exceptions"}
    commands = [
        {"directory": str(repo.root / "out"), "file": f"../{name}", "command": f"c++ {given}"}
        for name, given in flags.items()
    ]
    base = {"out/compile_commands.json": json.dumps(commands)}
    assert flagged(repo, base, dict.fromkeys(flags, THROW)) == {("no-exceptions", "off.cc")}


def test_a_profile_has_paths_and_its_patterns_see_directives(repo, tmp_path):
    profile = f"paths = ['gpu/**']\n{RULE}pattern = '#define WARP 32'\n"
    write_files(tmp_path, {"team.toml": profile})
    added = dict.fromkeys(["gpu/a.hip", "cpu/a.hip"], "#define WARP 32\n")
    assert flagged(repo, {}, added, profile=tmp_path / "team.toml") == {("mine", "gpu/a.hip")}


@pytest.mark.parametrize(
    "text",
    [
        "",
        RULE + "pattern = 'a'\npaths = []",
        RULE + "adds = ['./logs/**']",
        RULE + "query = '(identifier) @finding'\npaths = ['**/*.py']",
        RULE.replace("mine", "backport-note"),
    ],
)
def test_a_profile_that_can_never_fire_is_refused(tmp_path, text):
    write_files(tmp_path, {"team.toml": text})
    with pytest.raises(InputError, match=r"no rules|never fire"):
        review_rules(tmp_path / "team.toml")


def test_what_was_not_read_is_not_approved(repo):
    pull = Pull(repo)
    empty = pull.review()
    pull.commit("Add", {"a.mm": THROW})
    foreign = pull.review()
    assert empty.answer.verdict == foreign.answer.verdict == "COMMENT"
    assert "Nothing was reviewed" in empty.incomplete[0]
    assert "a.mm" in foreign.incomplete[0]
    outside = pull.review(profile="cuda-hip")
    assert (outside.answer.verdict, "`a.mm`" in outside.scope) == ("COMMENT", True)


def test_another_reviewers_threads_are_known_by_their_words(repo):
    pull = Pull(repo)
    pull.write_code(CAST)
    said = ["Critical: `using namespace std` here.", "Major: a C-style cast.", "Critical: racy."]
    comments = [
        {"id": number, "user": {"login": BOT}, "path": FILE, "body": f"{text}\n{MARKER}"}
        for number, text in enumerate(said, 1)
    ]
    result = pull.review_bundle(comments)
    assert [(u.type, u.claude_comment_id) for u in result.answer.thread_updates] == [("resolve", 1)]
    assert (rules(result.findings), result.answer.inline_comments) == (["c-style-cast"], ())
    assert (result.answer.verdict, len(result.open_threads)) == ("COMMENT", 1)


def test_the_llvm_profile_leaves_a_projects_own_header_and_idioms_alone(repo):
    pull = Pull(repo, {"lib/a.cpp": "// Ours.\n", "lib/b.cpp": "// Ours, too.\n"})
    handles = "A make() { return wrap(new B); }\nvoid drop(A a) { delete unwrap(a); }\n"
    pull.commit("Add", {"lib/tool.cpp": f"// Ours.\n#include <iostream>\n{handles}int main();\n"})
    assert found(pull.review(profile="llvm")) == []
    assert rules(pull.review().findings) == ["license-header"]
