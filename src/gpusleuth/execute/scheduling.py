"""Open a pool, and run jobs side by side on it.

A job is a generator: it yields a task with its request, and is sent the reply. Jobs take turns
task by task, and their own code runs on the caller's thread, so it needs no locks.
"""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from gpusleuth import tools
from gpusleuth.errors import InputError
from gpusleuth.execute.pool import THIS_MACHINE, LocalPool, Pool, Task, WorkerLost
from gpusleuth.records import Record

Steps = Generator[tuple[Task[Any, Any], object], Any, None]
#: The environment variables that show a program one GPU alone.
Gpu = dict[str, str]

_DEVICE_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


class GpuRequest(Record, frozen=True, kw_only=True):
    """A request whose task needs a GPU to itself. The scheduler fills in `env`."""

    env: Gpu = {}


class OutOfTime(Exception):
    """The deadline passed before the jobs had ended."""


@dataclass(frozen=True)
class Job:
    steps: Steps
    #: The worker that must run all its tasks. With None, any will do.
    worker: str | None = None


@contextlib.contextmanager
def open_pool(
    *, jobs: int | None = None, scheduler: str | None = None, resource: str | None = None
) -> Iterator[Pool]:
    """Without `jobs`, one task runs at a time here, or one on each worker of the scheduler."""
    pool: Pool
    if scheduler:
        tools.import_extra("distributed", "cluster")
        from gpusleuth.execute.cluster import ClusterPool

        pool = ClusterPool(scheduler, resource, jobs)
    elif resource:
        raise InputError("--resource chooses Dask workers.", "Add --scheduler ADDRESS.")
    else:
        pool = LocalPool(jobs or 1)
    with contextlib.closing(pool):
        yield pool


def gpus_for(jobs: int | None) -> list[Gpu]:
    """A GPU for each of that many local jobs, as far as our environment lists them.

    Two runs on one GPU could make each other fail. A single job keeps all, as its tests may need.
    """
    if jobs is None or jobs <= 1:
        return []
    listed = {}
    for variable in _DEVICE_VARIABLES:
        devices = os.environ.get(variable, "").replace(" ", "").rstrip(",").split(",")
        if devices[0] not in ("", "-1"):
            listed[variable] = devices
    if len(listed) > 1:
        # The other two count within the devices that this one leaves.
        listed.pop("ROCR_VISIBLE_DEVICES", None)
    gpus = [dict(zip(listed, row, strict=True)) for row in zip(*listed.values(), strict=False)]
    return gpus[:jobs]


def run_jobs(
    pool: Pool,
    jobs: Iterable[Job],
    *,
    gpus: Sequence[Gpu] = (),
    at_once: int | None = None,
    deadline: float | None = None,
    on_reply: Callable[[], None] = lambda: None,
    on_lost: Callable[[str], None] | None = None,
) -> None:
    """Run each job to its end, or raise `OutOfTime` at `deadline`, a time of `time.monotonic`.

    With `at_once`, the next job is taken only while fewer than that many are under way.
    A job whose worker is lost is dropped, and `on_lost` is told the worker. Without `on_lost`,
    `WorkerLost` is raised.
    """
    scheduler = _Scheduler(pool, gpus)
    remaining = iter(jobs)
    while True:
        while at_once is None or scheduler.jobs_under_way < at_once:
            job = next(remaining, None)
            if job is None:
                break
            scheduler.resume(job, None)
        if not scheduler.jobs_under_way:
            return
        scheduler.start_tasks()
        for job, future in scheduler.wait_for_tasks(deadline):
            try:
                reply = future.result()
            except WorkerLost:
                if on_lost is None or job.worker is None:
                    raise
                on_lost(job.worker)
            else:
                scheduler.resume(job, reply)
                on_reply()


@dataclass
class _Step:
    job: Job
    task: Task[Any, Any]
    request: object
    gpu: Gpu | None = None


class _Scheduler:
    def __init__(self, pool: Pool, gpus: Sequence[Gpu]) -> None:
        self._pool = pool
        self._assigns_gpus = bool(gpus)
        self._free_gpus = deque(gpus)
        self._queued: list[_Step] = []
        self._running: dict[Future[Any], _Step] = {}

    @property
    def jobs_under_way(self) -> int:
        return len(self._queued) + len(self._running)

    def resume(self, job: Job, reply: object) -> None:
        """Queue the job's next task, if it has one."""
        try:
            task, request = job.steps.send(reply)
        except StopIteration:
            return
        self._queued.append(_Step(job, task, request))

    def start_tasks(self) -> None:
        queued, self._queued = self._queued, []
        for step in queued:
            if not (self._has_room_on(step.job.worker) and self._reserve_gpu(step)):
                self._queued.append(step)
                continue
            future = self._pool.submit(step.task, step.request, worker=step.job.worker)
            self._running[future] = step

    def wait_for_tasks(self, deadline: float | None) -> list[tuple[Job, Future[Any]]]:
        seconds = None if deadline is None else deadline - time.monotonic()
        done = wait(self._running, seconds, FIRST_COMPLETED).done
        if not done:
            raise OutOfTime
        finished = []
        for future in done:
            step = self._running.pop(future)
            if step.gpu is not None:
                self._free_gpus.append(step.gpu)
            finished.append((step.job, future))
        return finished

    def _has_room_on(self, worker: str | None) -> bool:
        busy = sum(step.job.worker == worker for step in self._running.values())
        if worker in (None, THIS_MACHINE):
            return busy < self._pool.capacity
        # A remote worker has one GPU, so it gets one task at a time.
        return busy == 0

    def _reserve_gpu(self, step: _Step) -> bool:
        """Return False if the step has to wait for one."""
        if not self._assigns_gpus or not isinstance(step.request, GpuRequest):
            return True
        if not self._free_gpus:
            return False
        step.gpu = self._free_gpus.popleft()
        step.request = replace(step.request, env=step.gpu)
        return True
