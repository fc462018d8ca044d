"""`flake --scheduler` on real Dask workers."""

import pytest
from distributed import LocalCluster

from gpusleuth.flake.investigate import classify_tests


@pytest.fixture
def scheduler():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        resources={"GPU": 1},
    ) as cluster:
        yield cluster.scheduler_address


def test_a_lost_worker_is_no_failure_of_the_test(scheduler, tmp_path):
    # The first run at an odd seed kills the worker that started it.
    kill_once = "test $(({seed} % 2)) = 1 && mkdir killed 2>/dev/null && kill -9 $PPID && sleep 60"
    report = classify_tests(
        f"{kill_once}; test $(({{seed}} % 2)) = 1",
        runs=12,
        sweep_seed=1,
        scheduler=scheduler,
        resource="GPU",
        folder=tmp_path,
    )
    assert (tmp_path / "killed").exists()
    assert report.tests[0].class_ == "seed-dependent"
    assert report.tests[0].sweep == "".join("FP"[seed % 2] for seed in report.sweep_seeds)
