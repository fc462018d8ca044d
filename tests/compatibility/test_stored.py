"""A run and a recipe of format 1, which every later release must open. Never regenerate them."""

import contextlib
import json
import sqlite3
import subprocess
import tomllib
from pathlib import Path

import msgspec
import pytest
from histories import culprit_of, stored

from gpusleuth import storage
from gpusleuth.bisect.store import Store
from gpusleuth.workspace import recipe

CASES = Path(__file__).parent / "cases"


def holds(now, then):
    """Whether all that was stored is still there. New fields are welcome."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.fixture
def database(repo):
    history = (CASES / "run-1.history").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.root, input=history, check=True)
    space = storage.space_for(repo.root)
    folder = space / "runs" / "stored"
    (folder / "logs").mkdir(parents=True)
    (folder / "started").write_text("1")
    script = (CASES / "run-1.sql").read_text()
    with contextlib.closing(sqlite3.connect(folder / "record.sqlite", isolation_level=None)) as db:
        db.executescript(
            script.replace("@SPACE@", str(space)).replace("@CHECKOUT@", str(repo.root))
        )
        yield db


def fact(database, name):
    return json.loads(
        database.execute("SELECT json FROM facts WHERE name = ?", [name]).fetchone()[0]
    )


def test_the_recipe_opens_whole():
    written = tomllib.loads((CASES / "recipe-1.toml").read_text())
    assert holds(tomllib.loads(recipe.to_toml(recipe.load(CASES / "recipe-1.toml"))), written)


def test_the_run_opens_whole(repo, database):
    store = Store(storage.space_for(repo.root) / "runs" / "stored")
    entries = [json.loads(row) for (row,) in database.execute("SELECT json FROM entries")]
    assert holds(msgspec.to_builtins(store.entries()), entries)
    assert holds(msgspec.to_builtins(store.settings), fact(database, "settings"))
    _, result = fact(database, "result")
    # The builds that it kept are not part of the fixture.
    assert holds(stored(repo, "report").json, {**result, "kept": []})


@pytest.mark.needs("llc-19")
def test_the_run_resumes_from_halfway(repo, database):
    entry_count, result = fact(database, "result")
    database.execute("DELETE FROM facts WHERE name = 'result'")
    database.execute("DELETE FROM entries WHERE number > ?", [entry_count - 6])
    assert stored(repo, "status").json["status"] == "paused"
    assert culprit_of(stored(repo, "resume")) == result["culprit"]["sha"]
