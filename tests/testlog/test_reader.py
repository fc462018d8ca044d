import gzip
import http.server
import random
import threading

import pytest
import zstandard
from testlog.samples import CASES, FOLDER, case, content, outcomes, read, saved

from gpusleuth.errors import InputError
from gpusleuth.process import Exit
from gpusleuth.testlog.explaining.explain import summarise_log
from gpusleuth.testlog.reader import read_log
from gpusleuth.testlog.reading import source

OPEN_TEST = "[==========] Running 2 tests from 1 test suite.\n[ RUN      ] A.B\nlaunching\n"


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("", "unfinished"),
        ("<...>\n##[error]Process completed with exit code 1.\n", "unfinished"),
        ("##[error]The operation was canceled.\n", "unfinished"),
        ("Segmentation fault (core dumped)\n", "crashed"),
        ("run.sh: line 3:  4711 Killed                  ./tests\n", "crashed"),
        ("HW Exception by GPU node-1 reason :GPU Hang\n", "crashed"),
        ("##[error]Process completed with exit code 139.\n", "crashed"),
        ("[==========] Running 1 test from 1 test suite.\n", "crashed"),
        (
            "command timed out: 1200 seconds without output\nprocess killed by signal 9\n",
            "timed-out",
        ),
        ("##[error]Process completed with exit code 124.\n", "timed-out"),
        (
            "The operation was canceled.\nIt has exceeded the maximum execution time\n",
            "timed-out",
        ),
        ("Segmentation fault, as expected\n[       OK ] A.B (0 ms)\n", "passed"),
    ],
)
def test_a_crash_a_hang_and_a_cut_are_told_apart(ending, outcome, tmp_path):
    assert outcomes(read(tmp_path, OPEN_TEST + ending)) == {"A.B": outcome}


def test_how_the_command_ended_settles_an_open_test(tmp_path):
    crashed = read(tmp_path, OPEN_TEST, ended=Exit(134, 1.0)).tests[0]
    assert (crashed.outcome, crashed.message) == ("crashed", "launching")
    assert read(tmp_path, OPEN_TEST, ended=Exit(137, 1.0, True)).tests[0].outcome == "timed-out"


def test_a_failure_in_any_repeat_counts(tmp_path):
    results = ["      OK ", "  FAILED  ", "      OK "]
    log = read(tmp_path, "".join(f"[ RUN      ] A.B\n[{tag}] A.B (0 ms)\n" for tag in results))
    assert (outcomes(log), log.passed_count) == ({"A.B": "failed"}, 0)


def test_a_name_that_mail_broke_in_the_middle(tmp_path):
    name = "mixed_1D/accuracy_test.vs_fftw/" + "complex_forward_len_390_" * 5
    lines = [f"14657s [ RUN      ] {name}", f"14657s [  FAILED  ] {name}, where GetParam() = 3"]
    text = "".join(f"{line[at : at + 76]}\n" for line in lines for at in range(0, len(line), 76))
    assert outcomes(read(tmp_path, text)) == {name: "failed"}


def test_output_that_a_runner_quotes_holds_no_results(tmp_path):
    log = read(
        tmp_path,
        "FAIL: Suite :: a.c (1 of 1)\n"
        f"{'*' * 20} TEST 'Suite :: a.c' FAILED {'*' * 20}\n"
        "[ RUN      ] A.C\n[       OK ] A.C (0 ms)\n[  FAILED  ] A.B (0 ms)\n"
        f"{'*' * 20}\n",
    )
    assert (log.runners, outcomes(log)) == (("lit",), {"Suite :: a.c": "failed"})


def test_pytest_reruns_durations_and_interruptions(tmp_path):
    log = read(
        tmp_path,
        "t.py::test_a ('RERUN', {'yellow': True}) [3.9s] [ 31%]\n"
        "t.py::test_a FAILED [3.6s] [ 31%]\n"
        "t.py::test_b RERUN [ 40%]\nt.py::test_b <- other.py PASSED [0.1s] [ 40%]\n"
        "t.py::test_c \n!!!!!! KeyboardInterrupt !!!!!!\n"
        "=== short test summary info ===\nFAILED [3.6s] t.py::test_a - RuntimeError: no\n"
        "=== 1 failed, 7 passed, 2 rerun in 497.69s (0:08:17) ===\n"
        "=== test session starts ===\nt.py::test_c PASSED [100%]\n",
    )
    assert [(test.name, test.message) for test in log.failing] == [
        ("t.py::test_a", "RuntimeError: no")
    ]
    assert log.passed_count == 8


def test_a_killed_pytest_session_still_counts_its_failures(tmp_path):
    log = saved(tmp_path, "=== test session starts ===\na.py ..F. [ 50%]\nb.py .")
    assert (summarise_log(log).status, summarise_log(log).passed) == ("failing", 4)


def test_a_caught_gpu_error_is_no_failure(tmp_path):
    log = read(tmp_path, "[ RUN      ] A.B\nCUDA out of memory\n[       OK ] A.B (0 ms)\n")
    assert (log.failing, log.gpu_trouble) == ([], "out-of-memory")


@pytest.mark.parametrize("chunk_bytes", [4096, 5003])
@pytest.mark.parametrize("pair", CASES, ids=lambda pair: pair["name"])
def test_where_chunks_end_makes_no_difference(pair, chunk_bytes, monkeypatch):
    whole = read_log(FOLDER / pair["after"])
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes)
    assert read_log(FOLDER / pair["after"]) == whole


def test_a_huge_line_keeps_the_result_at_its_end(tmp_path):
    log = read(tmp_path, f"[ RUN      ] A.B\n{'0.25 ' * 1_000_000}[  FAILED  ] A.B (1 ms)\n")
    assert outcomes(log) == {"A.B": "failed"}


def test_generated_runs_are_read_back_exactly(tmp_path):
    rng = random.Random(4)
    tags = {"passed": "       OK ", "failed": "  FAILED  ", "skipped": "  SKIPPED "}
    chatter = [
        "",
        "note: 0 FAILED allocations\n",
        "warming up... ",
        "Aborted\n",
        "3: x\n",
        "a.py ..F\n",
    ]
    for _ in range(100):
        truth = {f"p/S{n % 3}.T/{n}": rng.choice(list(tags)) for n in range(rng.randrange(1, 20))}
        text = "".join(
            f"[ RUN      ] {name}\n{rng.choice(chatter)}[{tags[outcome]}] {name} (1 ms)\n"
            for name, outcome in truth.items()
        )
        prefix = rng.choice(["", " 55s ", "14657s 12: ", "> ", "2026-07-30T10:55:18.2470097Z "])
        assert outcomes(read(tmp_path, "".join(prefix + x for x in text.splitlines(True)))) == truth


def test_damaged_logs_give_an_answer_or_a_clear_error(tmp_path):
    rng = random.Random(9)
    logs = [content(pair["after"]) for pair in CASES]
    statuses = set()
    for _ in range(400):
        data = bytearray(rng.choice(logs))
        for _ in range(rng.randrange(1, 8)):
            at, other = rng.randrange(len(data) + 1), rng.choice(logs)
            start = rng.randrange(len(other))
            pieces = [b"", rng.randbytes(5), other[start : start + 300], b"9" * 5000, b"\n"]
            data[at : at + rng.choice([0, 1, 200])] = rng.choice(pieces)
        try:
            statuses.add(summarise_log(saved(tmp_path, bytes(data))).status)
        except InputError as error:
            statuses.add("refused")
            assert error.remedy
    assert {"failing", "refused"} <= statuses


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_an_archive_that_is_cut_short_is_refused(compress, tmp_path):
    noise = random.Random(1).randbytes(200_000).hex().encode()
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, compress(content(case(1)["before"]) + noise)[:-50])


def test_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="nests"):
        read(tmp_path, "<testsuites>" + "<testsuite>" * 200)
    monkeypatch.setattr(source, "_EXPANSION_CHECKED_FROM", 10**6)
    with pytest.raises(InputError, match="expands"):
        read(tmp_path, zstandard.compress(b"\n" * 10**7))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = (
            content(case(1)["after"]) if "short" in self.path else gzip.compress(OPEN_TEST.encode())
        )
        self.send_response(404 if "missing" in self.path else 200)
        self.send_header("Content-Length", str(len(body) + 100 * ("short" in self.path)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_an_address_is_downloaded_whole_or_not_at_all(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            assert outcomes(read_log(f"{address}/log.gz")) == {"A.B": "unfinished"}
            for path in ("missing", "short"):
                with pytest.raises(InputError, match="Cannot download"):
                    read_log(f"{address}/{path}")
        finally:
            server.shutdown()
