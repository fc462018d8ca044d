import subprocess
from pathlib import Path

import pytest

from gpusleuth.errors import InputError
from gpusleuth.workspace import environment, recipe
from gpusleuth.workspace.recipe import Recipe, Stage

WHOLE = Recipe(
    sparse=("parts/a",),
    artifacts=("build/*.so",),
    env={"TOOLS": "${GPUSLEUTH_PREFIX}/it's `here`", "PATH": "$TOOLS:$PATH"},
    stages=(Stage("a", ("parts/a",), "build", "cmake -B 'é \"x\"'", "make"), Stage("b")),
    test=recipe.Test("run {seed}", timeout=1.5),
)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_recipe_reads_back_as_written_whatever_editor_saved_it(tmp_path, encoding, newline):
    (tmp_path / "r.toml").write_text(recipe.to_toml(WHOLE), encoding=encoding, newline=newline)
    assert recipe.load(tmp_path / "r.toml") == WHOLE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[[stages]]\nname = 'a'", "Did you mean `stage`"),
        (b"[[stage]]\nname = 'a'\nbiuld = 'make'", "Did you mean `build`"),
        (b"[test]\ntimeout = 'long'", "test.timeout"),
        (b"[test\n", "line 1"),
        (b"format = 2", "Upgrade"),
        (b"sparse = ['../up']", "inside the checkout"),
        (b"sparse = ['parts\\a']", "forward slashes"),
        (b"[env]\n'A B' = ''", "no variable name"),
        (b"[[stage]]\nname = 'a'\n[[stage]]\nname = 'a'", "share a name"),
        ("format = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_faulty_recipe_names_its_fault(tmp_path, content, message):
    (tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        recipe.load(tmp_path / "r.toml")


def test_the_shell_spelling_of_the_environment_means_the_same(tmp_path):
    prefix = tmp_path / "prefix"
    expected = environment.for_commands(WHOLE, Path("/my src"), prefix)
    script = "\n".join([*environment.as_shell(WHOLE, "'/my src'", str(prefix)), "env -0"])
    printed = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    actual = dict(item.partition("=")[::2] for item in printed.split("\0"))
    assert {name: actual[name] for name in expected} == expected
    assert expected["PATH"].startswith(f"{prefix}/bin:{prefix}/it's `here`:")
