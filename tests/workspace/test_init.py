"""`init` keeps what the user chose, and pins nothing that CMake found because of it."""

import shlex
import subprocess

import pytest
from support import write_files

from gpusleuth.errors import InputError
from gpusleuth.events import Listener
from gpusleuth.workspace.init import init

PREAMBLE = "cmake_minimum_required(VERSION 3.22)\nproject(p NONE)\n"


def configure(repo, folder, *options):
    command = ["cmake", "-S", repo.root, "-B", folder, "-GNinja", *options]
    subprocess.run(command, check=True, capture_output=True)
    return folder


def options_of(result):
    (stage,) = result.recipe.stages
    words = [word[2:] for word in shlex.split(stage.configure) if word.startswith("-D")]
    return dict(word.split("=", 1) for word in words)


@pytest.mark.parametrize("how", ["-D", "-D with a type", "-C"])
def test_cmakes_own_variables_are_kept_and_what_they_found_is_not(repo, tmp_path, how):
    repo.commit("Start", {"CMakeLists.txt": PREAMBLE + "find_library(LANES liblanes.so)\n"})
    chosen = {
        "CMAKE_PREFIX_PATH": f"{tmp_path}/opt",
        "BUILD_SHARED_LIBS": "ON",
        "CMAKE_CXX_STANDARD": "20",
        "Lanes_ROOT": "/opt/lanes",
    }
    initial = "".join(f'set({name} {value} CACHE STRING "")\n' for name, value in chosen.items())
    write_files(tmp_path, {"opt/lib/liblanes.so": "", "initial.cmake": initial})
    options = {
        "-D": [f"-D{name}={value}" for name, value in chosen.items()],
        "-D with a type": [f"-D{name}:STRING={value}" for name, value in chosen.items()],
        "-C": [f"-C{tmp_path}/initial.cmake"],
    }[how]
    build = configure(repo, tmp_path / "build", *options)
    assert "opt/lib/liblanes.so" in (build / "CMakeCache.txt").read_text()
    assert options_of(init([build], repo=repo.root)) == chosen | {
        "CMAKE_PREFIX_PATH": f"$GPUSLEUTH_PREFIX;{tmp_path}/opt",
        "CMAKE_INSTALL_PREFIX": "$GPUSLEUTH_PREFIX",
    }


def test_init_from_a_build_folder_outside_the_checkout(repo, tmp_path, monkeypatch, private_home):
    class Typing(Listener):
        answers = iter(["tabels", "tables, docs"])

        def ask(self, question):
            return next(self.answers)

    targets = "add_custom_target(tables)\nadd_custom_target(docs)\n"
    repo.commit("Start", {"CMakeLists.txt": PREAMBLE + targets})
    write_files(repo.root, {"local/data": "", "gpusleuth.toml": "# mine\n"})
    monkeypatch.chdir(configure(repo, tmp_path / "build", f"-DDATA={repo.root}/local/data"))
    with pytest.raises(InputError, match="target 'tabels'"):
        init(["."], targets=["tabels"], force=True)
    result = init(["."], sparse=True, force=True, listener=Typing())
    assert result.recipe.stages[0].build == "cmake --build build --target tables docs"
    assert result.recipe.sparse == ()
    assert options_of(result)["DATA"] == f"{repo.root}/local/data"
    assert "not committed" in result.warnings[-1]
    assert (repo.root / "gpusleuth.toml").read_text() == result.text
    assert [path.read_text() for path in private_home.rglob("gpusleuth.toml")] == ["# mine\n"]


def test_options_are_all_listed_where_the_defaults_cannot_be_learnt(repo, tmp_path):
    warnings = []
    listener = Listener()
    listener.warn = warnings.append
    lists = 'include(local.cmake)\nneed()\noption(FAST "" OFF)\nfind_library(GONE gone)\n'
    repo.commit("Start", {"CMakeLists.txt": PREAMBLE + lists})
    write_files(repo.root, {"local.cmake": "macro(need)\nendmacro()\n"})
    build = configure(repo, tmp_path / "build", "-DFAST=ON")
    options = options_of(init([build], repo=repo.root, listener=listener))
    assert options == {"FAST": "ON", "CMAKE_INSTALL_PREFIX": "$GPUSLEUTH_PREFIX"}
    assert "does not configure afresh" in warnings[0]
