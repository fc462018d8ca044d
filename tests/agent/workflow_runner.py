"""Run the shell steps of the action and of a workflow, as GitHub's runner does."""

import json
import os
import re
import subprocess
from dataclasses import dataclass

import yaml
from cli.parsing import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
EXAMPLES = sorted((ROOT / "examples" / "workflows").glob("*.yml"))
PLACEHOLDER = "OWNER/gpusleuth@COMMIT"


def steps_of(example):
    workflow = yaml.safe_load((ROOT / "examples" / "workflows" / example).read_text())
    return [step for job in workflow["jobs"].values() for step in job["steps"]]


def inputs_of(example):
    return next(step["with"] for step in steps_of(example) if step.get("uses") == PLACEHOLDER)


@dataclass
class Job:
    """`context` has the value of each `${{ name }}`."""

    workspace: os.PathLike
    temp: os.PathLike
    context: dict
    env: dict
    log: str = ""

    @classmethod
    def on(cls, event_name, event, workspace, temp):
        temp.mkdir()
        (temp / "event.json").write_text(json.dumps(event))
        env = {
            "RUNNER_TEMP": str(temp),
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
        }
        return cls(workspace, temp, {"github.action_path": str(ROOT)}, env)

    @property
    def summary(self):
        return (self.temp / "summary.md").read_text()

    def output(self, name):
        return self._expand(ACTION["outputs"][name]["value"])

    def use_action(self, **given):
        """Whether it succeeded. Unless asked to, it leaves out the slow install step."""
        defaults = {name: spec.get("default") for name, spec in ACTION["inputs"].items()}
        assert set(given) <= set(defaults)
        for name, value in (defaults | {"install": False} | given).items():
            self.context[f"inputs.{name}"] = self._expand(value)
        return all(self.run(step) for step in ACTION["runs"]["steps"] if self._applies(step))

    def run(self, step):
        outputs = self.temp / "outputs"
        outputs.write_text("")
        env = {name: self._expand(value) for name, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", self._expand(step["run"])],
            cwd=self.workspace / self._expand(step.get("working-directory", ".")),
            env={**os.environ, **self.env, **env, "GITHUB_OUTPUT": str(outputs)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        for name, value in re.findall(r"^([\w-]+)=(.*)", outputs.read_text(), re.MULTILINE):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return done.returncode == 0

    def _applies(self, step):
        if "run" not in step:
            return False
        if "if" not in step:
            return True
        name, wanted = re.fullmatch(r"([\w.-]+) == '(\w+)'", step["if"]).groups()
        return self.context[name] == wanted

    def _expand(self, value):
        text = json.dumps(value) if isinstance(value, bool) else value
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda match: self.context.get(match[1], ""), text)
