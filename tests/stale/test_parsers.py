"""The parsers agree with the real tools, and meet damage with a clear error."""

import contextlib
import random
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stale.projects import HIDDEN_READ, Project, run
from support import write_files

from gpusleuth import trace
from gpusleuth.errors import InputError
from gpusleuth.formats.ninja_manifest import Manifest
from gpusleuth.stale import cmake_project
from gpusleuth.stale.commands import shell
from gpusleuth.stale.commands.includes import Scanner, SearchPath
from gpusleuth.stale.readers import depfile

WORDS = st.text("ab $'\"\\#;&|<>()*é\n", min_size=1)

TRICKY = """# a comment $
flags = -a
root = dir$ one
rule say
  command = echo $flags ${extra}$$HOME $in $
      > $out
build ${root}/a$:b | implicit: say in$ put other | dep || order
  extra = [$flags]
  # a comment among bindings
  flags = $flags -b
subninja child.ninja
build c: say b|dep
build all: phony ${root}/a$:b b c
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_commands_are_those_that_ninja_prints(tmp_path, newline):
    child = "flags = -child\nrule say\n  command = own $flags $out\nbuild b: say\n"
    write_files(tmp_path, {"build.ninja": TRICKY.replace("\n", newline), "child.ninja": child})
    ours = [edge.command for edge in Manifest(str(tmp_path)).edges if edge.rule]
    assert ours == run("ninja", "-t", "commands", "all", cwd=tmp_path).splitlines()


def test_variables_that_double_are_refused(tmp_path):
    write_files(tmp_path, {"build.ninja": "a = x\n" + "a = $a$a\n" * 60})
    with pytest.raises(InputError, match="longer than"):
        Manifest(str(tmp_path))


@given(st.lists(WORDS, min_size=1))
def test_quoted_words_come_back(words):
    [call] = shell.invocations(shlex.join(["tool", *words]), "/b")
    assert (call.arguments, call.computed) == (words, False)


def test_folders_and_redirections_are_followed():
    line = "(cd sub && X=1 a < in 2>&1) ; cmake -E chdir /c sh -c 'b $y > out' | c"
    calls = [call for call in shell.invocations(line, "/b") if call.words]
    assert [(c.program, c.cwd, c.redirected_in + c.redirected_out, c.computed) for c in calls] == [
        ("a", "/b/sub", ["/b/sub/in"], False),
        ("b", "/c", ["/c/out"], True),
        ("c", "/b", [], False),
    ]


@given(st.lists(st.text("ab #$é/", min_size=1), min_size=1))
def test_escaped_depfile_names_come_back(names):
    escaped = [n.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#") for n in names]
    assert depfile.prerequisites("out: " + " \\\n ".join(escaped) + "\nphony:\n") == names


@pytest.mark.parametrize("seed", range(20))
def test_scanned_includes_bracket_those_that_the_preprocessor_reads(tmp_path, seed):
    chance = random.Random(seed)
    conditions = [
        "if 0",
        "if 1",
        "ifdef A",
        "ifndef B",
        "if !defined(A)",
        "ifdef __GNUC__",
        "if A>0",
    ]

    def block(first, depth):
        if depth and chance.random() < 0.6:
            opening, middle = chance.choice(conditions), chance.choice(["else", "elif defined B"])
            return f"#{opening}\n{block(first, depth - 1)}#{middle}\n{block(first, 0)}#endif\n"
        name = f'"{chance.randrange(first, 8)}.h"'
        return chance.choice(
            [f"#include {name}\n"] * 3 + [f"/*\n#include {name} */\n", "#define B\n"]
        )

    files = {f"{n}.h": "#pragma once\n" + block(n + 1, 2) + block(n + 1, 2) for n in range(7)}
    write_files(tmp_path, {**files, "7.h": ""})
    listed = run("cc", "-MM", "-DA", "-xc", tmp_path / "0.h")
    read = set(depfile.prerequisites(listed)[1:])
    found = Scanner().scan([f"{tmp_path}/0.h"], SearchPath("/"), {"A"}).found
    assert {path for path, certain in found.items() if certain} <= read <= set(found)


@given(st.text('a(")[=]#\\ \n${}<\0x1'))
def test_no_text_breaks_a_parser(text):
    assert all(call.line >= 1 for call in cmake_project.parse(text, "f"))
    assert all(call.cwd == "/b" for call in shell.invocations(text, "/b"))
    assert trace.parse(f"1 open({text}", "/b").written == set()


def damaged(data, chance):
    at, length = chance.randrange(len(data)), chance.randrange(1, 40)
    filler = chance.choice([b"", chance.randbytes(length), b"$" * length, b"\0" * length])
    return data[:at] + filler + chance.choice([data[at + length :], b""])


@pytest.mark.parametrize(
    ("tool", "names"),
    [
        ("ninja", ["build.ninja", "CMakeFiles/rules.ninja", ".ninja_log", ".ninja_deps"]),
        ("make", ["CMakeFiles/app.dir/build.make", "CMakeFiles/app.dir/DependInfo.cmake"]),
    ],
)
def test_damaged_build_files_give_an_answer_or_a_clear_error(tmp_path, tool, names):
    project, chance = Project(tmp_path, HIDDEN_READ, tool), random.Random(1)
    answers = 0
    for path in [project.build_dir / name for name in names] * 20:
        whole = path.read_bytes()
        path.write_bytes(damaged(whole, chance))
        with contextlib.suppress(InputError):
            answers += project.check().status != "clean"
        path.write_bytes(whole)
    assert answers
