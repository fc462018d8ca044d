import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml
from agent.workflow_runner import ACTION, EXAMPLES, PLACEHOLDER, Job, inputs_of, steps_of
from cli.parsing import ROOT, parse
from support import write_files

SHARED_FILE = "mlir/lib/Dialect/Rock/Tile.cpp"


def pull_request(repo, tmp_path, files, body=None, branch="main"):
    base = repo.commit("Start", {SHARED_FILE: "int f();\n"})
    repo.git("update-ref", f"refs/remotes/origin/{branch}", base)
    head = repo.commit("Change it", files)
    job = Job.on("pull_request", {"pull_request": {"body": body}}, repo.root, tmp_path / "a temp")
    job.context |= {"github.base_ref": branch, "github.event.pull_request.head.sha": head}
    return job


@pytest.mark.needs("actionlint", "shellcheck")
def test_actionlint_passes_the_examples_and_the_actions_scripts(repo):
    """Used from its own repository, the action has its inputs and outputs checked too."""
    shutil.copy(ROOT / "action.yml", repo.root)
    scripts = [
        {"run": step["run"], "shell": "bash"} for step in ACTION["runs"]["steps"] if "run" in step
    ]
    workflows = {
        **{file.name: file.read_text() for file in EXAMPLES},
        **{f"local-{file.name}": file.read_text().replace(PLACEHOLDER, "./") for file in EXAMPLES},
        "scripts.yml": yaml.safe_dump(
            {"on": "push", "jobs": {"job": {"runs-on": "ubuntu-latest", "steps": scripts}}}
        ),
    }
    write_files(repo.root / ".github" / "workflows", workflows)
    done = subprocess.run(["actionlint"], cwd=repo.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.name)
def test_only_a_job_that_runs_no_code_may_write_and_arguments_parse(example):
    workflow = yaml.safe_load(example.read_text())
    assert set(workflow["permissions"].values()) <= {"read"}
    for job in workflow["jobs"].values():
        if "write" in job.get("permissions", {}).values():
            assert job["permissions"] == {"pull-requests": "write"}
            assert [s["uses"] for s in job["steps"] if "uses" in s] == [
                "actions/download-artifact@v5"
            ]
    inputs = inputs_of(example.name)
    arguments = inputs["arguments"].replace("${{ github.event.number }}", "1")
    parse([inputs["command"], *shlex.split(arguments)])


def test_no_expression_is_pasted_into_a_script():
    steps = [*ACTION["runs"]["steps"], *(step for file in EXAMPLES for step in steps_of(file.name))]
    assert [step["run"] for step in steps if "${{" in step.get("run", "")] == []


@pytest.mark.needs("uv")
def test_the_installed_copy_reviews_and_holds_the_skills(repo, tmp_path):
    job = pull_request(repo, tmp_path, {SHARED_FILE: "int f() { throw 1; }\n"})
    # With no index, pip finds the dependencies and the build backend in our own environment.
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "false"}
    job.env |= {**offline, "PYTHONPATH": sysconfig.get_path("purelib")}
    job.env |= {"UV_OFFLINE": "1", "UV_PYTHON_PREFERENCE": "only-system"}
    assert not job.use_action(**inputs_of("review.yml"), install=True)
    assert job.summary.startswith("## REQUEST_CHANGES"), job.log
    assert "no-exceptions" in job.summary
    assert job.log.splitlines()[-1].startswith(f"::error file={SHARED_FILE},line=1,")
    assert job.output("exit-status") == "1"
    (plugin,) = job.temp.glob("gpusleuth-venv/lib/*/site-packages/gpusleuth/agent/plugin")
    assert len(list(plugin.glob("skills/*/SKILL.md"))) == 5
    assert (plugin / ".claude-plugin" / "plugin.json").exists()
    assert (plugin / ".mcp.json").exists()


def test_text_from_the_pull_request_stays_text(repo, tmp_path):
    body = 'It\'s "$(touch ran)" `touch ran` é\n::error::forged'
    files = {SHARED_FILE: "int g();\n", "json.py": "open('ran', 'w')\n"}
    job = pull_request(repo, tmp_path, files, body, branch="x$(touch${IFS}ran)")
    assert job.use_action(**inputs_of("review.yml")), job.log
    assert Path(job.output("folder"), "description.md").read_text() == body + "\n"
    assert repo.git("status", "--porcelain") == ""


def test_an_empty_description_is_judged_as_empty(repo, tmp_path):
    job = pull_request(repo, tmp_path, {SHARED_FILE: "int g();\n"})
    assert job.use_action(**inputs_of("review.yml") | {"arguments": "--profile rocmlir-triton"})
    result = json.loads(Path(job.output("folder"), "result.json").read_text())
    assert any("[backport-note]" in comment["body"] for comment in result["inline_comments"])


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("'$(touch ran).log'", "2", "    gpusleuth: $(touch ran).log is not found."),
        ("'unclosed", "2", "unmatched single quote"),
        ("\n  before.log\n  'the after.log'\n", "3", "Fft.Size"),
    ],
)
def test_an_error_or_a_doubt_fails_the_step_and_is_explained(tmp_path, arguments, status, said):
    started = "[ RUN      ] Fft.Size\n"
    logs = {
        "before.log": f"{started}[       OK ] Fft.Size (0 ms)\n",
        "the after.log": f"{started}[  SKIPPED ] Fft.Size (0 ms)\n",
    }
    write_files(tmp_path, logs)
    job = Job.on("push", {}, tmp_path, tmp_path / "temp")
    assert not job.use_action(command="logs", arguments=arguments, **{"fail-on-finding": False})
    assert job.output("exit-status") == status
    assert said in job.summary


@pytest.mark.needs("cmake", "ninja")
def test_the_nightly_example_names_the_culprit(repo, tmp_path):
    project = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n"
    test = project + "add_test(NAME tile COMMAND {})\n"
    good = repo.commit("Start", {"CMakeLists.txt": test.format("true")})
    culprit = repo.commit("Retile <b>", {"CMakeLists.txt": test.format("false")})
    job = Job.on("workflow_run", {}, repo.root, tmp_path / "temp")
    job.context["github.event.workflow_run.head_sha"] = repo.commit("Later", {"notes": ""})
    # This gh stands in for GitHub's list of runs.
    write_files(tmp_path, {"bin/gh": f"#!/bin/sh\necho {good}\n"})
    job.env["PATH"] = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    assert job.run(next(step for step in steps_of("nightly-bisect.yml") if "run" in step))
    assert job.use_action(**inputs_of("nightly-bisect.yml")), job.log
    assert culprit[:12] in job.summary.splitlines()[0]
    assert "Retile &lt;b&gt;" in job.summary
    assert "\x1b" not in job.log
    first, *_, last = job.log.splitlines()
    assert last == first.replace("::stop-commands", "") + "::"


@pytest.mark.needs("nvcc", "g++")
def test_the_kernel_diff_example_reports_a_change_and_passes(repo, tmp_path):
    """It is given one source file, which saves configuring a CUDA project three times."""
    kernel = "__global__ void fill(int *p) {{ *p = {}; }}\n"
    repo.commit("Fill", {"fill.cu": kernel.format(1)})
    job = pull_request(repo, tmp_path, {"fill.cu": kernel.format(2)})
    entry = {"directory": str(repo.root), "file": "fill.cu", "command": "nvcc -c fill.cu"}
    write_files(repo.root, {"build/compile_commands.json": json.dumps([entry])})
    inputs = inputs_of("kernel-diff.yml")
    inputs["arguments"] += " --source fill.cu"
    assert job.use_action(**inputs), job.log
    assert job.output("exit-status") == "1"
    assert "fill" in job.summary
