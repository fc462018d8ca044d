"""Ends the children of a gpusleuth process, even when that process was killed outright.

Run as a script, it reads `+SESSION` and `-SESSION` lines from a pipe. The pipe closes when the
owner dies, however it dies, and whatever is still running is killed then.

A process group would not do: Ninja and `timeout` move their children to groups of their own, and
daemons leave the session too. So a child is known by its session or by a mark in its environment.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Collection

_GIVE_UP_SECONDS = 5.0


def _is_ours(pid: str, sessions: Collection[int], mark: bytes) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            state, _, _, session, *_ = stat.read().rpartition(b")")[2].split(maxsplit=4)
        if state == b"Z":
            return False
        if int(session) in sessions:
            return True
        with open(f"/proc/{pid}/environ", "rb") as environment:
            return mark in environment.read()
    except (OSError, ValueError):
        return False


def end_children(sessions: Collection[int], mark: bytes) -> None:
    """Kill every process in `sessions` or with `mark` in its environment."""
    # A process stuck in a GPU driver ignores SIGKILL, so the wait is bounded.
    deadline = time.monotonic() + _GIVE_UP_SECONDS
    while time.monotonic() < deadline:
        alive = [p for p in os.listdir("/proc") if p.isdigit() and _is_ours(p, sessions, mark)]
        if not alive:
            return
        for pid in alive:
            with contextlib.suppress(OSError):
                os.kill(int(pid), signal.SIGKILL)
        time.sleep(0.005)


def _watch(mark: bytes) -> None:
    sessions: set[int] = set()
    for line in sys.stdin:
        (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
    end_children(sessions, mark)


if __name__ == "__main__":
    _watch(sys.argv[1].encode())
