import json
import subprocess
import time
from pathlib import Path

import pytest
from agent.client import connect
from jsonschema import Draft202012Validator
from stale.projects import run
from support import GPUSLEUTH, write_files

from gpusleuth.agent.answers import MAX_BYTES

COMMANDS = ("bisect", "diff", "logs", "flake", "stale", "review")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def reader(home):
    """It shakes hands as the clients of the older protocol do."""
    with connect(home=home, mode="legacy") as connection:
        yield connection


@pytest.fixture(scope="module")
def runner(home):
    with connect("--allow-run", home=home) as connection:
        yield connection


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid_file):
    return Path("/proc", pid_file.read_text().strip(), "cwd").exists()


def history(repo, length, breaks_at=1):
    return [
        repo.commit(f"Change {n}", {"n": str(n), "state": "ok" if n < breaks_at else "bad"})
        for n in range(length)
    ]


def ptx(constants):
    body = ".reg .b32 %r<2>;\n.reg .b64 %rd<2>;\nld.param.u64 %rd1, [p];\nmov.u32 %r1, {};\n"
    entry = (
        ".visible .entry k{}(.param .u64 p)\n{{\n" + body + "st.global.u32 [%rd1], %r1;\nret;\n}}\n"
    )
    entries = (entry.format(number, value) for number, value in enumerate(constants))
    return ".version 8.0\n.target sm_90\n.address_size 64\n" + "".join(entries)


def gtest_log(outcome):
    return f"[==========] Running 1 test from 1 test suite.\n[ RUN      ] Fft.Size\n{outcome}\n"


def test_every_command_has_a_typed_tool(runner):
    tools = runner.tools()
    assert {name.partition("_")[0] for name in tools} == set(COMMANDS)
    for tool in tools.values():
        for schema in (tool.input_schema, tool.output_schema):
            Draft202012Validator.check_schema(schema)
            assert schema["type"] == "object"
            assert schema["properties"]


def test_without_allow_run_only_read_only_tools_exist(reader, runner, tmp_path):
    read_only = {name for name, tool in runner.tools().items() if tool.annotations.read_only_hint}
    assert set(reader.tools()) == read_only
    assert read_only == {
        *("bisect_status", "diff", "logs", "stale"),
        *("review", "review_rules", "review_check"),
    }
    assert "--allow-run" in reader.refusal("flake", test=f"touch {tmp_path}/ran")
    assert "unknown field `fix`" in reader.refusal("stale", build_dir=tmp_path, fix=True)
    assert "--fix" in reader.refusal("stale", build_dir="--fix", repo=tmp_path)
    assert not list(tmp_path.iterdir())


def test_bad_input_is_an_error_with_its_cause(runner, repo):
    history(repo, 2)
    assert "no-such-tag" in runner.refusal(
        "bisect_start", repo=repo.root, good="no-such-tag", test="true"
    )
    assert "No bisect" in runner.refusal("bisect_status", repo=repo.root)
    assert "not a folder" in runner.refusal("logs", repo=repo.root / "n", after="log")
    assert "`$.top`" in runner.refusal("diff", before="a", after="b", top="many")
    assert "NUL" in runner.refusal("logs", after="a\0b")
    assert "no-such-base" in runner.refusal("diff_revisions", repo=repo.root, base="no-such-base")
    assert "not a duration" in runner.refusal("flake", test="true", budget="soon")


def test_logs_imports_nothing_from_the_checkout(reader, tmp_path):
    files = {
        "click.py": "raise SystemExit('imported from the checkout')",
        "-old é.log": gtest_log("[       OK ] Fft.Size (0 ms)"),
        "new.log": gtest_log("[  FAILED  ] Fft.Size (0 ms)"),
    }
    write_files(tmp_path, files)
    answer = reader.call("logs", repo=tmp_path, before="-old é.log", after="new.log")
    assert (answer["newly_failing"], answer["exit_status"]) == (["Fft.Size"], 1)
    assert "shortened" not in answer


def test_a_large_diff_keeps_the_changed_kernel_and_points_to_the_rest(reader, tmp_path):
    write_files(tmp_path, {"a.ptx": ptx(range(300)), "b.ptx": ptx([*range(299), 7777])})
    answer = reader.call("diff", before=tmp_path / "a.ptx", after=tmp_path / "b.ptx")
    assert len(json.dumps(answer)) < MAX_BYTES
    assert [kernel["name"] for kernel in answer["kernels"]] == ["k299"]
    assert "7777" in answer["regions"][0]["diff"]
    assert "kernels: 299 unchanged or stable items left out" in answer["shortened"]
    assert len(json.loads(Path(answer["result_file"]).read_text())["kernels"]) == 300


def test_a_review_is_made_and_checked(reader, repo):
    base = repo.commit("Start", {"a.cpp": "int f();\n"})
    repo.commit("Throw", {"a.cpp": "int f() { throw 1; }\n"})
    pull = {"repo": repo.root, "base": base}
    made = reader.call("review", **pull)
    assert made["verdict"] == "REQUEST_CHANGES"
    answer = json.loads(Path(made["result_file"]).read_text())
    assert reader.call("review_check", answer=answer, **pull)["status"] == "valid"
    answer["inline_comments"][0]["path"] = "other.cpp"
    assert reader.call("review_check", answer=answer, **pull)["status"] == "invalid"
    rules = reader.call("review_rules", profile="rocmlir-triton")
    assert "shortened" not in rules
    assert any(rule["reported"] == "model" for rule in rules["rules"])


@pytest.mark.needs("ninja", "strace")
def test_stale_finds_and_the_audit_mends(reader, runner, tmp_path):
    manifest = "rule gen\n  command = sh gen.sh > out\nbuild out: gen gen.sh\n"
    write_files(tmp_path, {"build.ninja": manifest, "gen.sh": "cat hid*", "hidden": "1"})
    run("ninja", cwd=tmp_path)
    write_files(tmp_path, {"hidden": "2"})
    assert reader.call("stale", build_dir=tmp_path)["status"] != "clean"
    assert (tmp_path / "out").read_text() == "1"
    assert runner.call("stale_audit", build_dir=tmp_path, fix=True)["repair"]["mended"]
    assert (tmp_path / "out").read_text() == "2"


def test_flake_reports_progress_and_a_class(runner, tmp_path):
    lines = []

    async def hear(progress, total, message):
        lines.append(message)

    sent = {"repo": tmp_path, "test": "test $(({seed} % 2)) = 0", "runs": 30}
    answer = runner.begin("flake", sent, progress_callback=hear).result().structured_content
    assert [test["class"] for test in answer["tests"]] == ["seed-dependent"]
    assert lines


def test_a_cancelled_call_ends_its_command(runner, tmp_path):
    pid = tmp_path / "pid"
    call = runner.begin("flake", {"repo": tmp_path, "test": "echo $$ > pid; exec sleep 600"})
    wait_until(lambda: pid.exists() and pid.read_text())
    assert runner.tools()
    call.cancel()
    wait_until(lambda: not is_alive(pid))


def test_the_server_ends_on_a_signal_though_its_input_is_open():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*GPUSLEUTH, "mcp"], bufsize=0, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(server.stdout.readline())["id"] == 1
        server.terminate()
        assert server.wait(60) != 0


def test_a_bisect_outlives_its_client_and_is_cancelled_and_resumed(home, reader, runner, repo):
    commits = history(repo, length=3, breaks_at=2)
    gate, pid = repo.root.parent / "gate", repo.root.parent / "pid"
    test = f"echo $$ > {pid}; until [ -e {gate} ]; do sleep 0.05; done; grep -q ok state"
    try:
        with connect("--allow-run", home=home) as first:
            started = first.call("bisect_start", repo=repo.root, good=commits[0], test=test)
        assert started["status"] == "running"
        run = {"repo": repo.root, "run": started["run"]}
        wait_until(lambda: pid.exists() and pid.read_text())
        polled = reader.call("bisect_status", **run)
        assert polled["status"] == "running"
        assert started["run"] in polled["progress"]
        assert "going on" in runner.refusal("bisect_resume", **run)
        assert runner.call("bisect_cancel", **run)["status"] == "paused"
        assert not is_alive(pid)
    finally:
        gate.touch()
    answer = runner.call("bisect_resume", **run)
    while answer["status"] == "running":
        answer = reader.call("bisect_status", wait=30, **run)
    assert (answer["status"], answer["culprit"]["sha"]) == ("found", commits[2])
    assert repo.git("status", "--porcelain") == ""


def test_marks_take_an_interactive_bisect_to_its_end(runner, repo):
    commits = history(repo, length=3)
    request = {"repo": repo.root, "good": commits[0], "interactive": True}
    assert runner.call("bisect_start", dry_run=True, **request)["status"] == "planned"
    answer = runner.call("bisect_start", **request)
    while answer["status"] in ("running", "paused"):
        if answer["status"] == "running":
            answer = runner.call("bisect_status", repo=repo.root, wait=30)
        else:
            verdict = "good" if answer["awaiting"] == commits[0] else "bad"
            answer = runner.call("bisect_mark", repo=repo.root, verdict=verdict)
    assert answer["culprit"]["sha"] == commits[1]


def test_an_earlier_culprit_never_answers_for_a_run_that_gave_up(runner, repo):
    request = {"repo": repo.root, "good": history(repo, length=2)[0]}
    answer = runner.call("bisect_start", build="grep -q ok state", **request)
    while answer["status"] == "running":
        answer = runner.call("bisect_status", repo=repo.root, wait=30)
    assert answer["status"] == "found"
    gate = repo.root.parent / "gate"
    try:
        build = f"until [ -e {gate} ]; do sleep 0.05; done"
        kernels = {"kernel": "*", "when": "changed", "artifact": ["state"]}
        assert runner.call("bisect_start", build=build, **kernels, **request)["status"] == "running"
    finally:
        gate.touch()
    refusal = runner.refusal("bisect_status", repo=repo.root, wait=50)
    assert "no longer stored" in refusal
    assert "device code" in refusal
