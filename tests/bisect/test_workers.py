"""Bisect on real Dask workers, on loopback."""

import json
import os

import histories
import pytest
from histories import BUILD, bisect, culprit_of, start, wait_until
from support import GitRepo


def wait_for_workers(address, count):
    import distributed

    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(count, timeout=120)


def test_tagged_workers_get_the_commits_and_a_lost_one_is_no_verdict(repo, tmp_path, cluster):
    address, worker = cluster
    shas = histories.regression(repo, 40, 29)
    doomed = worker("doomed", "--resources", "gfx90a=1")
    worker("steady", "--resources", "gfx90a=1")
    worker("untagged")
    wait_for_workers(address, 3)
    used, child = tmp_path / "used", tmp_path / "child"
    build = (
        f"echo $WORKER $PWD >> {used}; if [ $(grep -c ^doomed {used}) = 2 ] && [ $WORKER = doomed "
        "];"
        f" then echo $$ > {child}; sleep 600; fi; {BUILD}"
    )
    with start(repo, shas[0], "--scheduler", address, "--resource", "gfx90a", build=build) as run:
        wait_until(lambda: run.poll() is not None or (child.exists() and child.read_text()))
        doomed.kill()
        stdout, stderr = run.communicate()
    assert run.returncode == 0, stderr
    result = json.loads(stdout)
    assert result["culprit"]["sha"] == shas[29]
    assert all(
        step["verdict"] != "skip" and os.path.exists(step["log"]) for step in result["steps"]
    )
    assert any("was lost" in warning for warning in result["warnings"])
    places = [line.split() for line in used.read_text().splitlines()]
    assert {name for name, _ in places} == {"doomed", "steady"}
    assert all(folder.startswith(str(tmp_path / name)) for name, folder in places)
    wait_until(lambda: not histories.is_alive(child.read_text().strip()))

    assert histories.stored(repo, "reset").status == 0
    assert not list((tmp_path / "steady").glob("*/builds/*/*/src"))


def test_submodules_are_shipped_and_a_killed_client_ends_its_remote_test(repo, tmp_path, cluster):
    address, worker = cluster
    worker("only")
    library = GitRepo(tmp_path / "library")
    inner = histories.regression(library, 4, 3)
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library.root, "lib")
    for sha in (inner[0], inner[-1]):
        repo.git("-C", "lib", "checkout", "-q", sha)
        repo.commit("Bump")
    library.root.rename(tmp_path / "gone")
    wait_for_workers(address, 1)
    child = tmp_path / "child"
    test = f"[ -e {child} ] || {{ echo $$ > {child}; sleep 600; }}; sh lib/src/program.sh"
    with start(repo, "HEAD~", "--scheduler", address, build=None, test=test) as run:
        wait_until(lambda: child.exists() and child.read_text())
        run.kill()
    wait_until(lambda: not histories.is_alive(child.read_text().strip()))
    assert culprit_of(histories.stored(repo, "resume")) == inner[3]


def test_a_tag_that_no_worker_has_is_an_error(cluster, monkeypatch):
    from gpusleuth.errors import InputError
    from gpusleuth.execute import cluster as module

    monkeypatch.setattr(module, "WAIT_FOR_WORKERS_SECONDS", 0.1)
    with pytest.raises(InputError, match="--resources gfx942=1"):
        module.ClusterPool(cluster[0], "gfx942", None)


def test_resource_needs_a_scheduler(repo):
    shas = histories.regression(repo)
    ran = bisect(repo, shas[0], "--resource", "gfx90a")
    assert (ran.status, "--scheduler" in ran.stderr) == (2, True)
