import json
import os
import subprocess
import sys

import pytest
from histories import wait_until


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and a function that starts a worker with a home of its own."""
    processes = []
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", tmp_path / "scheduler.json"]

    def launch(module, *arguments, env=None):
        command = [sys.executable, "-m", f"distributed.cli.{module}", *common, *arguments]
        processes.append(subprocess.Popen(command, env={**os.environ, **(env or {})}, **quiet))
        return processes[-1]

    def worker(name, *arguments):
        env = {"GPUSLEUTH_HOME": str(tmp_path / name), "WORKER": name}
        return launch("dask_worker", "--no-nanny", "--nthreads", "2", *arguments, env=env)

    launch("dask_scheduler", "--port", "0")
    file = tmp_path / "scheduler.json"
    wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
    yield json.loads(file.read_text())["address"], worker
    for process in processes:
        process.kill()
        process.wait()
