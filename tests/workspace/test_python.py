"""Python projects: the user's environment is layered on, and never changed."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gpusleuth import storage
from gpusleuth.errors import GpusleuthError

PROJECT = """\
[build-system]
requires = []
build-backend = "hatchling.build"
[project]
name = "opslib"
version = "1"
[tool.hatch.build]
dev-mode-dirs = ["src"]
"""
SHOW = "python -c 'import opslib; print(opslib.N)'"
INSTALL = "install -q --no-build-isolation --no-deps --no-index"
FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "opslib":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.insert(0, Finder)
"""


@pytest.fixture
def commits(repo):
    files = [{"pyproject.toml": PROJECT, "src/opslib/__init__.py": f"N = {n}\n"} for n in range(3)]
    return [repo.commit("Change", each) for each in files]


@pytest.fixture
def venv(repo, commits, monkeypatch):
    """An activated environment inside the checkout, which borrows pip and hatchling from ours."""
    folder = repo.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site_of(folder) / "tools.pth").write_text(sysconfig.get_path("purelib"))
    for name, code in {
        "pip": "from pip._internal.cli.main import main; raise SystemExit(main())",
        "show": "import opslib; print(opslib.N)",
    }.items():
        (folder / "bin" / name).write_text(f"#!{folder}/bin/python\n{code}\n")
        (folder / "bin" / name).chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(folder))
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    return folder


def site_of(venv):
    return next(venv.glob("lib/*/site-packages"))


def contents(venv):
    return {f: f.read_bytes() for f in venv.rglob("*") if f.is_file() and f.suffix != ".pyc"}


@pytest.mark.parametrize(
    ("build", "test"),
    [
        (f"pip {INSTALL} -e .", "show"),
        (f"python -m pip {INSTALL} --user .", SHOW),
        (f"{{0}}/bin/pip {INSTALL} -e .", "{0}/bin/show"),
    ],
)
def test_each_slot_installs_for_itself(probes, commits, venv, build, test):
    before = contents(venv)
    run = probes(build=build.format(venv), test=test.format(venv))
    assert [run.printed(commits[0], "1"), run.printed(commits[1], "2")] == ["0", "1"]
    assert run.run(commits[0], "1").succeeded
    assert run.log.read_text() == "0\n"
    assert contents(venv) == before


def test_an_environment_that_the_command_activates_is_layered_on_too(
    probes, commits, venv, monkeypatch
):
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(":")[2])
    before, activate = contents(venv), f". {venv}/bin/activate"
    run = probes(build=f"{activate} && pip {INSTALL} -e .", test=f"{activate} && show")
    assert run.printed(commits[1]) == "1"
    assert contents(venv) == before


def test_an_installer_that_gets_past_the_layer_stops_the_run(probes, repo, commits, venv):
    run = probes(build=f'echo "$PWD/src" > {site_of(venv)}/opslib.pth')
    with pytest.raises(GpusleuthError, match="into your own environment"):
        run.build(commits[0])
    shutil.rmtree(storage.home())
    assert subprocess.check_output("show", text=True) == "2\n"


@pytest.mark.parametrize("test", [SHOW, "{}/bin/show"])
@pytest.mark.parametrize("how", ["pth", "finder", "PYTHONPATH", "copy"])
def test_imports_of_the_users_copy_are_redirected(
    probes, repo, commits, venv, monkeypatch, how, test
):
    site, source = site_of(venv), repo.root / "src"
    if how == "pth":
        (site / "opslib.pth").write_text(str(source))
    elif how == "finder":
        (site / "finder.py").write_text(FINDER.format(f"{source}/opslib/__init__.py"))
        (site / "opslib.pth").write_text("import finder")
    elif how == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(source))
    else:
        shutil.copytree(source / "opslib", site / "opslib")
    run = probes(test=test.format(venv))
    # Within a second, and of one size: Python alone would keep the first commit's bytecode.
    assert [run.printed(commit) for commit in commits[:2]] == ["0", "1"]
    assert ("redirected" in run.topics, run.outcome.not_run) == (True, None)


def test_an_installed_copy_with_compiled_parts_gives_no_verdict(probes, repo, commits, venv):
    installed = Path(shutil.copytree(repo.root / "src/opslib", site_of(venv) / "opslib"))
    (installed / "_native.so").touch()
    run = probes(test=SHOW)
    run.printed(commits[0])
    assert f"installed copy {installed}" in run.outcome.not_run
    assert "pip install -e ." in run.outcome.not_run


def test_a_reproducer_in_the_checkout_keeps_its_helper_and_gets_the_commits_code(
    probes, repo, commits, venv
):
    (repo.root / "src/helper.py").write_text("WORD = 'is'")
    (repo.root / "src/test_it.py").write_text(
        "import helper, opslib\ndef test_it():\n    print('N', helper.WORD, opslib.N)"
    )
    run = probes(test=f"python -m pytest -s -p no:cacheprovider {repo.root}/src/test_it.py")
    assert "N is 0" in run.printed(commits[0])
    assert run.outcome.succeeded


@pytest.mark.needs("cmake", "ninja")
def test_cmake_finds_the_layer_with_the_users_packages(probes, repo, venv):
    (site_of(venv) / "mine.py").touch()
    lists = """cmake_minimum_required(VERSION 3.20)
    project(p NONE)
    find_package(Python3 REQUIRED)
    execute_process(COMMAND ${Python3_EXECUTABLE} -c "import mine, sys; print(sys.prefix)"
        OUTPUT_FILE prefix COMMAND_ERROR_IS_FATAL ANY)"""
    commit = repo.commit("CMake", {"CMakeLists.txt": lists})
    run = probes(build="cmake -B build -G Ninja", test="cat $(find . -name prefix)")
    assert Path(run.printed(commit)).is_relative_to(Path(run.built.folder).parent)
