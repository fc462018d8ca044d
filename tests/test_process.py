import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from histories import is_alive, wait_until

from gpusleuth import process, watchdog
from gpusleuth.errors import CommandFailed, MissingProgram


def test_whatever_a_command_leaves_running_is_killed(tmp_path):
    command = (
        "setsid sleep 600 & echo $!; env -i sleep 600 & echo $!; timeout 600 sleep 600 & echo $!"
    )
    assert process.run_shell(command, log=tmp_path / "log").ok
    children = (tmp_path / "log").read_text().split()
    assert len(children) == 3
    assert not any(map(is_alive, children))


def test_daemons_that_are_just_starting_on_a_busy_machine_are_killed(tmp_path):
    children = tmp_path / "children"
    daemon = f"setsid -f sh -c 'env env env sleep 20 & echo $! >> {children}' > /dev/null 2>&1"
    with ThreadPoolExecutor(8) as pool:
        exits = pool.map(lambda _: process.run_shell(daemon, log=tmp_path / "log"), range(300))
    assert all(exit.ok for exit in exits)
    assert not list(filter(is_alive, children.read_text().split()))


def test_a_child_whose_owner_died_while_starting_it_is_killed():
    with subprocess.Popen(
        [sys.executable, "-I", "-S", watchdog.__file__, "LATE_CHILD="], stdin=subprocess.PIPE
    ) as watcher:
        watcher.stdin.write(b"?\n")
        watcher.stdin.close()
        time.sleep(0.2)
        late = subprocess.run(["env", "LATE_CHILD=0", "sleep", "20"], check=False)
    assert late.returncode == -9


def test_a_signal_and_a_time_out_are_told_apart(tmp_path):
    crashed = process.run_shell("kill -SEGV $$", log=tmp_path / "log")
    hung = process.run_shell("sleep 600", log=tmp_path / "log", timeout=0.05)
    assert (crashed.signal_name, crashed.timed_out) == ("SIGSEGV", False)
    assert (hung.signal_name, hung.timed_out) == (None, True)


def test_a_flood_of_output_keeps_its_start_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "LOG_HEAD_BYTES", 1 << 16)
    monkeypatch.setattr(process, "LOG_TAIL_BYTES", 1 << 17)
    ended = process.run_shell("echo first; yes | head -c 30M; echo last", log=tmp_path / "log")
    kept = (tmp_path / "log").read_bytes()
    assert ended.log_cut
    assert (kept[:6], kept[-5:], len(kept) < 1 << 20) == (b"first\n", b"last\n", True)


def test_a_stop_event_cancels_a_command(tmp_path):
    stop = threading.Event()
    stop.set()
    with pytest.raises(process.Cancelled):
        process.run_shell("sleep 600", log=tmp_path / "log", stop=stop)


def test_errors_name_the_program_and_its_words():
    with pytest.raises(CommandFailed, match="status 3: no good"):
        process.capture(["sh", "-c", "echo no good >&2; exit 3"])
    with pytest.raises(MissingProgram, match="no-such-program"):
        process.capture(["no-such-program"])


def test_forks_do_not_end_each_others_commands(tmp_path):
    process.capture(["true"])
    started, done = tmp_path / "started", tmp_path / "done"

    def start(command):
        def run():
            sys.exit(process.run_shell(command, log=tmp_path / "log").status)

        fork = multiprocessing.get_context("fork").Process(target=run)
        fork.start()
        return fork

    slow = start(f"touch {started}; until [ -e {done} ]; do sleep 0.02; done")
    wait_until(started.exists)
    start("true").join()
    done.touch()
    slow.join()
    assert slow.exitcode == 0
