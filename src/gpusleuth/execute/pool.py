"""Run a function on threads of this process or on Dask workers, behind one interface."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")

#: A top-level function. It hands the event to `run_shell`, which ends its child once that is set.
Task = Callable[[Request, threading.Event], Reply]

THIS_MACHINE = "local"


class WorkerLost(Exception):
    """The worker that a task was tied to went away. That says nothing about the task."""


class Pool(Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks are worth submitting at once."""

    def workers(self) -> list[str]:
        """The workers that can take tasks now; never empty."""

    def submit(
        self, task: Task[Request, Reply], request: Request, *, worker: str | None = None
    ) -> Future[Reply]:
        """A task tied to a `worker` fails with `WorkerLost` if that dies; any other is rerun."""

    def close(self) -> None:
        """Stop every task, with its children."""


class LocalPool:
    def __init__(self, jobs: int) -> None:
        self.capacity = jobs
        self._threads = ThreadPoolExecutor(jobs)
        self._stop = threading.Event()

    def workers(self) -> list[str]:
        return [THIS_MACHINE]

    def submit(
        self, task: Task[Request, Reply], request: Request, *, worker: str | None = None
    ) -> Future[Reply]:
        return self._threads.submit(task, request, self._stop)

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)
