"""Run the command line in forks of a process that has already imported it.

The suite runs about a thousand commands, and the imports would be a third of their time. Each
command still has a process, folder, environment and streams of its own.
"""

import gc
import importlib
import json
import os
import queue
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_STREAMS = ("stdin", "stdout", "stderr")
_PRELOADED = ("gpusleuth.api", "gpusleuth.cli.bisect", "gpusleuth.cli.main", "rich.table")
_idle = queue.SimpleQueue()


def run(arguments, *, cwd, env, stdin, timeout):
    """As `subprocess.run` with both outputs captured."""
    try:
        server = _idle.get_nowait()
    except queue.Empty:
        pipe = subprocess.PIPE
        server = subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, bufsize=0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "stdin").write_bytes(stdin)
        request = [arguments, os.path.abspath(cwd or "."), env, folder]
        server.stdin.write(json.dumps(request, default=str).encode() + b"\n")
        child = int(server.stdout.readline())
        if not select.select([server.stdout], [], [], timeout)[0]:
            os.kill(child, signal.SIGKILL)
            raise subprocess.TimeoutExpired(arguments, timeout)
        status = int(server.stdout.readline())
        _idle.put(server)
        outputs = (Path(folder, name).read_bytes() for name in _STREAMS[1:])
        return subprocess.CompletedProcess(arguments, status, *outputs)


def _serve():
    """It ends when the tests close its input."""
    sys.path.pop(0)
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    with open(os.dup(0), "rb") as requests:
        for line in requests:
            if (child := os.fork()) == 0:
                _become_command(*json.loads(line))
            os.write(1, b"%d\n" % child)
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _become_command(arguments, cwd, env, folder):
    for number, name in enumerate(_STREAMS):
        with open(Path(folder, name), "wb" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["gpusleuth", *arguments]
    sys.modules["gpusleuth.cli.main"].main()


if __name__ == "__main__":
    _serve()
