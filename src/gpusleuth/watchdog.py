"""Ends the children of a gpusleuth process, even when that process was killed outright.

Run as a script, it reads lines from a pipe: `?` before a child starts, then `+SESSION`, and
`-SESSION` when it has ended. The pipe closes when the owner dies, however it dies, and whatever is
still running is killed then.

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
_EXEC_SECONDS = 1.0
#: A busy machine always has new processes to look at.
_MOST_QUIET_PASSES = 5
#: The kernel's PF_EXITING and PF_KTHREAD.
_HAS_NO_PROGRAM = 0x4 | 0x200000


def _read(pid: str, name: str) -> bytes:
    # In one system call, so that an exec cannot cut it short.
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read(1 << 21)


def _is_ours(pid: str, sessions: Collection[int], mark: bytes) -> bool:
    """An environment reads as empty during an exec, so that is believed only of a settled one."""
    command, deadline = b"", time.monotonic() + _EXEC_SECONDS
    with contextlib.suppress(OSError, ValueError):
        while time.monotonic() < deadline:
            state, _, _, session, _, _, flags, *_ = _read(pid, "stat").rpartition(b")")[2].split()
            if state == b"Z":
                break
            if int(session) in sessions:
                return True
            if int(flags) & _HAS_NO_PROGRAM:
                break
            if environment := _read(pid, "environ"):
                return mark in environment
            earlier, command = command, _read(pid, "cmdline")
            if not command:
                time.sleep(0.001)
            elif command == earlier:
                break
    return False


def end_children(sessions: Collection[int], mark: bytes) -> None:
    """Kill every process in `sessions` or with `mark` in its environment."""
    # A process stuck in a GPU driver ignores SIGKILL, so the wait is bounded.
    deadline = time.monotonic() + _GIVE_UP_SECONDS
    others: set[str] = set()
    quiet_passes = 0
    # One quiet pass is not enough: a daemon can fork and exit between the listing and the look.
    while quiet_passes < _MOST_QUIET_PASSES and time.monotonic() < deadline:
        unknown = set(filter(str.isdigit, os.listdir("/proc"))) - others
        if not unknown:
            return
        ours = {pid for pid in unknown if _is_ours(pid, sessions, mark)}
        others |= unknown - ours
        for pid in ours:
            with contextlib.suppress(OSError):
                os.kill(int(pid), signal.SIGKILL)
        if ours:
            time.sleep(0.005)
        quiet_passes = 0 if ours else quiet_passes + 1


def _watch(mark: bytes) -> None:
    sessions: set[int] = set()
    starting = 0
    for line in sys.stdin:
        if line[0] == "?":
            starting += 1
        elif line[0] == "+":
            starting -= 1
            sessions.add(int(line[1:]))
        else:
            sessions.discard(int(line[1:]))
    end_children(sessions, mark)
    # A child lets go of the pipe before its exec, and has no mark until then.
    deadline = time.monotonic() + _EXEC_SECONDS
    while starting and time.monotonic() < deadline:
        time.sleep(0.02)
        end_children((), mark)


if __name__ == "__main__":
    _watch(sys.argv[1].encode())
