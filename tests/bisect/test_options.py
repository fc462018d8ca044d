"""Each option is declared once, and reaches the flags, the API and the repeat command."""

import shlex
import subprocess
import sys

import pytest

from gpusleuth import api
from gpusleuth.bisect.general_settings import general_settings
from gpusleuth.bisect.option_table import Options, declared_in
from gpusleuth.bisect.options import settings_for
from gpusleuth.bisect.summary import command_line
from gpusleuth.cli.bisect import command
from gpusleuth.events import SILENT
from gpusleuth.workspace.recipe import Recipe

#: For each option, a value that is not its default.
SAMPLES = {
    "test": "./check 'two words' {seed}",
    "configure": "cmake -B out",
    "build": "make other",
    "timeout": 1.5,
    "line_format": "(?P<name>.+): (?:(?P<passed>good)|(?P<failed>BAD))",
    "expect": "-1 != \\d",
    "health": "true",
    "metric": "took (\\d+)",
    "artifacts": ["a/*.o", "b/*.o"],
    "kernel": "scale*",
    "when": "registers>64",
    "always_clean": True,
    "interactive": True,
    "confidence": 0.9,
    "triage_seconds": 12.5,
    "skip_checks": ["revert"],
    "jobs": 3,
    "slots": 7,
    "scheduler": "tcp://127.0.0.1:8786",
    "resource": "GPU",
    "recipe": "other.toml",
    "paths": ["file"],
    "pins": ["file", "HEAD~:other.toml"],
    "copies": ["file"],
    "patches": ["HEAD"],
    "dependencies": ["."],
    "hunks": True,
    "stages": ["only"],
    "in_place": True,
    "first_parent": True,
    "find_fix": True,
}
NEEDS = {keyword: {"kernel": "*", "when": "changed"} for keyword in ("kernel", "when")}
RECIPE = """artifacts = ["*.o"]
[[stage]]
name = "only"
build = "make"
[test]
command = "./check"
"""


def repeated(settings):
    words = shlex.split(command_line.of(settings))[2:]
    given = command.make_context("bisect", words).params
    options = {keyword: given[keyword] for keyword in Options.__annotations__}
    return settings_for(given["good"], given["bad"], options, SILENT)


@pytest.mark.parametrize("keyword", [row.keyword for row in declared_in(Options)])
def test_an_option_survives_the_repeat_command(repo, monkeypatch, keyword):
    monkeypatch.chdir(repo.root)
    ends = [repo.commit("One", {"gpusleuth.toml": RECIPE, "other.toml": RECIPE, "file": "1"})]
    ends.append(repo.commit("Two", {"file": "2"}))
    needed = NEEDS.get(keyword, {})
    without = settings_for(*ends, needed, SILENT)
    if keyword == "find_fix":
        ends.reverse()
    settings = settings_for(*ends, {**needed, keyword: SAMPLES[keyword]}, SILENT)
    assert settings != without
    assert repeated(settings) == settings


def test_the_general_options_need_no_repository(tmp_path):
    settings = general_settings({"test": "true", "metric": "(.*)", "slots": 3}, Recipe(), tmp_path)
    assert (settings.goal, settings.slots, settings.confidence) == ("metric", 3, 0.99)
    with pytest.raises(api.InputError, match="--expect"):
        general_settings({"test": "true", "expect": "("}, Recipe(), tmp_path)


def test_the_api_documents_its_keywords():
    assert "triage_seconds (--triage-budget): " in api.bisect.__doc__


def test_the_flags_load_no_library_but_click():
    script = "import sys, gpusleuth.cli.bisect; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"msgspec", "numpy", "rich"}.intersection(loaded)
