import pytest
from package_index import Index

from gpusleuth import api


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index").served() as served:
        yield served


@pytest.fixture
def options(index, tmp_path):
    """Tracing is tested elsewhere, and would double the time."""
    return {
        "indexes": [index.address],
        "repo": tmp_path,
        "skip_checks": ["shared-files"],
        "confidence": 0.9,
    }


@pytest.fixture
def compare(options, tmp_path):
    """Search between two lists of words, such as `a==1 B=2`, with a line of Python as the test."""

    def search(good, bad, check, **more):
        for name, words in (("good.txt", good), ("bad.txt", bad)):
            (tmp_path / name).write_text("\n".join(words.split()))
        (tmp_path / "check.py").write_text(check)
        sides = tmp_path / "good.txt", tmp_path / "bad.txt"
        return api.bisect_envs(*sides, **{"test": "python -B check.py", **options, **more})

    return search
