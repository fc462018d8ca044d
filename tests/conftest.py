import os
import sysconfig
from pathlib import Path

import pytest
from hypothesis import settings
from support import GitRepo

from gpusleuth import tools

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Hundreds of commands are run, and each would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The pinned CMake, Ninja and CUDA wheels are the ones under test, whatever else is installed.
_NVCC = tools.find("nvcc")
_FIRST_ON_PATH = [sysconfig.get_path("scripts"), *([str(_NVCC.parent)] if _NVCC else [])]
os.environ.update(
    PATH=os.pathsep.join([*_FIRST_ON_PATH, os.environ["PATH"]]),
    GIT_CONFIG_GLOBAL=os.devnull,
    GIT_CONFIG_NOSYSTEM="1",
    GIT_AUTHOR_NAME="gpusleuth tests",
    GIT_AUTHOR_EMAIL="tests@example.invalid",
    GIT_COMMITTER_NAME="gpusleuth tests",
    GIT_COMMITTER_EMAIL="tests@example.invalid",
)


def pytest_runtest_setup(item):
    """`needs` takes names of programs, and absolute paths of headers or libraries."""
    needed = [name for mark in item.iter_markers("needs") for name in mark.args]
    missing = [n for n in needed if not (Path(n).exists() if n[0] == "/" else tools.find(n))]
    if missing:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"not installed: {', '.join(missing)}")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("GPUSLEUTH_HOME", str(home / "gpusleuth"))
    monkeypatch.setenv("CCACHE_DIR", str(home / "ccache"))
    return home / "gpusleuth"


@pytest.fixture
def repo(tmp_path):
    return GitRepo(tmp_path / "repo")
