"""A pool of Dask workers."""

import contextlib
import logging
import threading
import time
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import distributed

from gpusleuth.errors import CommandFailed, InputError
from gpusleuth.execute.pool import Reply, Request, Task, WorkerLost
from gpusleuth.process import Cancelled

CONNECT_SECONDS = 10.0
#: Dask itself would wait for ever for a resource tag that no worker has.
WAIT_FOR_WORKERS_SECONDS = 15.0

_POLL_SECONDS = 0.25
_MOST_TASKS_IN_FLIGHT = 256
_MOST_LOST_WORKERS_PER_TASK = 5


class ClusterPool:
    def __init__(self, address: str, resource: str | None, jobs: int | None) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._address = address
        self._resource = resource
        self._stop = threading.Event()
        self._threads = ThreadPoolExecutor(_MOST_TASKS_IN_FLIGHT)
        connect: Any = distributed.Client
        try:
            self._client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address}: {error}",
                "Start one with `dask scheduler`, and pass the address that it prints.",
            ) from None
        try:
            present = len(self.workers())
        except BaseException:
            self.close()
            raise
        self.capacity = jobs or present

    def workers(self) -> list[str]:
        deadline = time.monotonic() + WAIT_FOR_WORKERS_SECONDS
        while not (eligible := self._eligible()):
            if self._stop.wait(_POLL_SECONDS):
                raise Cancelled
            if time.monotonic() > deadline:
                tagged = f" with the resource {self._resource!r}" if self._resource else ""
                option = f" --resources {self._resource}=1" if self._resource else ""
                raise InputError(
                    f"The scheduler at {self._address} has no worker{tagged}.",
                    f"Start one: dask worker {self._address}{option}",
                )
        return eligible

    def submit(
        self, task: Task[Request, Reply], request: Request, *, worker: str | None = None
    ) -> Future[Reply]:
        return self._threads.submit(self._run, task, request, worker)

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)
        self._client.close()

    def _eligible(self) -> list[str]:
        try:
            known = self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"]
        except (OSError, AttributeError, RuntimeError):
            raise self._scheduler_lost() from None
        return sorted(
            address
            for address, info in known.items()
            if self._resource is None or info["resources"].get(self._resource, 0) >= 1
        )

    def _scheduler_lost(self) -> CommandFailed:
        return CommandFailed(
            f"Lost the Dask scheduler at {self._address}.", "Start it again, then resume or rerun."
        )

    def _run(self, task: Task[Request, Reply], request: Request, worker: str | None) -> Reply:
        for _ in range(_MOST_LOST_WORKERS_PER_TASK):
            try:
                return self._run_once(task, request, worker)
            except (distributed.KilledWorker, Cancelled):
                if self._stop.is_set():
                    raise
                if worker:
                    raise WorkerLost(worker) from None
        raise CommandFailed("Every worker that took this command died.", "See the workers' logs.")

    def _run_once(self, task: Task[Request, Reply], request: Request, worker: str | None) -> Reply:
        future = self._client.submit(
            _on_worker,
            _Parcel(task, request),
            # With the default, Dask would fold the reruns of a flaky test into one.
            pure=False,
            workers=[worker] if worker else None,
            resources={self._resource: 1} if self._resource else None,
        )
        try:
            while not self._stop.is_set():
                with contextlib.suppress(TimeoutError):
                    reply: Reply = future.result(_POLL_SECONDS)
                    return reply
                if worker is None:
                    self.workers()
                elif worker not in self._eligible():
                    raise WorkerLost(worker)
            raise Cancelled
        except CancelledError:
            raise self._scheduler_lost() from None
        finally:
            future.release()


class _Parcel:
    """Hides a request from Dask, which would read its tuples and strings as part of a graph."""

    def __init__(self, task: Task[Any, Any], request: object) -> None:
        self.task = task
        self.request = request


def _on_worker(parcel: _Parcel) -> object:
    """Run the task, and stop it if nobody wants it any more: Dask would let its child run on."""
    worker = distributed.get_worker()
    key = worker.get_current_task()
    stop = threading.Event()

    def stop_when_abandoned() -> None:
        while not stop.wait(_POLL_SECONDS):
            task = worker.state.tasks.get(key)
            if task is None or task.state == "cancelled" or worker.status.name.startswith("clos"):
                stop.set()

    threading.Thread(target=stop_when_abandoned, daemon=True).start()
    try:
        return parcel.task(parcel.request, stop)
    finally:
        stop.set()
