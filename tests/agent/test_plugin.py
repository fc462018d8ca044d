import importlib.metadata
import json
import re
from pathlib import Path

import pytest
import yaml
from cli.parsing import ROOT, all_commands, flags_of, invocations, parse
from compatibility.interface import json_facts
from support import gpusleuth

from gpusleuth.agent.catalogue import TOOLS
from gpusleuth.report.schema import result_types, schema_of

PLUGIN = ROOT / "src" / "gpusleuth" / "agent" / "plugin"
#: The results that each skill explains.
SKILLS = {
    "regression-bisect": ["bisect"],
    "flaky-test": ["logs", "flake"],
    "kernel-diff": ["diff"],
    "stale-build": ["stale"],
    "pull-request-review": ["review", "review-check", "review-rules"],
}

every_skill = pytest.mark.parametrize("name", SKILLS)


def text_of(name):
    return (PLUGIN / "skills" / name / "SKILL.md").read_text()


def facts_behind(name):
    schemas = (schema_of(*result_types(command)) for command in SKILLS[name])
    return [fact for schema in schemas for fact in json_facts(schema)]


def test_the_marketplace_leads_to_a_plugin_of_this_version():
    (listed,) = json.loads((ROOT / ".claude-plugin" / "marketplace.json").read_text())["plugins"]
    manifest = json.loads((ROOT / listed["source"] / ".claude-plugin" / "plugin.json").read_text())
    assert manifest["name"] == listed["name"]
    assert manifest["version"] == importlib.metadata.version("gpusleuth")
    assert {folder.name for folder in (PLUGIN / "skills").iterdir()} == set(SKILLS)
    assert Path(gpusleuth("mcp", "--plugin-dir").stdout.strip()).samefile(PLUGIN)


def test_the_plugin_starts_a_read_only_server():
    server = json.loads((PLUGIN / ".mcp.json").read_text())["mcpServers"]["gpusleuth"]
    parse(server["args"])
    assert "--allow-run" not in server["args"]


@every_skill
def test_a_skill_is_short_and_has_its_parts(name):
    _, header, body = text_of(name).split("---\n", 2)
    assert yaml.safe_load(header)["name"] == name
    assert "Use " in yaml.safe_load(header)["description"]
    parts = ["When it applies", "Ask the user", "Run", "Read the status", "Stop and ask"]
    assert re.findall(r"^## (.*)", body, re.MULTILINE) == parts
    assert "\nNot for " in body
    assert list(invocations(re.search(r"```sh\n(.*?)```", body, re.DOTALL)[1]))
    assert len(body.splitlines()) < 80


@every_skill
def test_a_skill_explains_every_status(name):
    pattern = r'(?:\.status|\.verdict|\.tests\[\]\.class) may be "(.*)"'
    statuses = {match[1] for fact in facts_behind(name) if (match := re.fullmatch(pattern, fact))}
    assert statuses
    assert [status for status in statuses if f"`{status}`" not in text_of(name)] == []


@every_skill
def test_a_skill_names_only_flags_and_fields_that_exist(name):
    commands = dict(all_commands())
    known = {
        *(flag for command in commands.values() for flag in flags_of(command)),
        *(word for path in commands for word in path),
        *(word for fact in facts_behind(name) for word in re.findall(r"[\w-]+", fact)),
        *(tool.name for tool in TOOLS),
        *("llvm", "rocmlir-triton"),
    }
    assert set(re.findall(r"`([\w-]+)`", text_of(name))) - known == set()
