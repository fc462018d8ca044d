import threading
import time

import pytest

from gpusleuth.execute.pool import WorkerLost
from gpusleuth.execute.scheduling import GpuRequest, Job, OutOfTime, gpus_for, open_pool, run_jobs


def echo(request, stop):
    return request


def repeat(task, request, times, replies):
    for _ in range(times):
        replies.append((yield task, request))


@pytest.mark.parametrize(("at_once", "order"), [(None, "abab"), (1, "aabb")])
def test_jobs_that_are_under_way_take_turns(at_once, order):
    replies = []
    with open_pool() as pool:
        run_jobs(pool, [Job(repeat(echo, name, 2, replies)) for name in "ab"], at_once=at_once)
    assert "".join(replies) == order


def test_no_two_tasks_share_a_gpu(monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "3, 5")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    locks = {"3": threading.Lock(), "5": threading.Lock()}

    def use_gpu(request, stop):
        device = request.env["HIP_VISIBLE_DEVICES"]
        assert locks[device].acquire(blocking=False)
        time.sleep(0.01)
        locks[device].release()
        return device

    replies = []
    jobs = [Job(repeat(use_gpu, GpuRequest(), 3, replies)) for _ in range(4)]
    with open_pool(jobs=4) as pool:
        run_jobs(pool, jobs, gpus=gpus_for(4))
    assert len(replies) == 12
    assert set(replies) == {"3", "5"}
    assert gpus_for(1) == []


def test_a_lost_worker_drops_only_its_job():
    def lose(request, stop):
        raise WorkerLost

    replies, lost = [], []
    jobs = [Job(repeat(lose, "a", 2, replies), "one"), Job(repeat(echo, "b", 2, replies), "two")]
    with open_pool(jobs=2) as pool:
        run_jobs(pool, jobs, on_lost=lost.append)
    assert (replies, lost) == (["b", "b"], ["one"])


def test_the_deadline_ends_the_wait():
    job = Job(repeat(lambda request, stop: stop.wait(), None, 1, []))
    with open_pool() as pool, pytest.raises(OutOfTime):
        run_jobs(pool, [job], deadline=time.monotonic() + 0.05)


def test_a_comma_after_the_last_gpu_adds_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,")
    assert [gpu["CUDA_VISIBLE_DEVICES"] for gpu in gpus_for(4)] == ["0", "1"]
