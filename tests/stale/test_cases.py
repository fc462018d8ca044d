"""The projects with known answers, under the newest and the oldest tools at hand."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from stale.projects import run, snapshot

from gpusleuth.stale.check import stale

CASES = Path(__file__).parent / "cases"
ON_DEBIANS_TOOLS = {"depfile-relative-path", "write-if-changed"}


def cases():
    for case in json.loads((CASES / "cases.json").read_text()):
        needs = pytest.mark.needs("strace", *case["needs"])
        yield pytest.param(case, "", id=case["name"], marks=needs)
        if case["name"] in ON_DEBIANS_TOOLS:
            debians = pytest.mark.needs("/usr/bin/cmake", "/usr/bin/ninja")
            yield pytest.param(case, "/usr/bin:", id=f"{case['name']}-old", marks=[needs, debians])


def named(result, case):
    wanted = case["output"], case["input"]
    return [f for f in result.findings if (Path(f.output).name, Path(f.input).name) == wanted]


@pytest.mark.parametrize(("case", "path_prefix"), list(cases()))
def test_case(case, path_prefix, tmp_path):
    def setup(*step):
        environment = {**os.environ, "PATH": path_prefix + os.environ["PATH"]}
        argv = ["bash", CASES / case["name"] / "setup.sh", tmp_path, *step]
        subprocess.run(argv, env=environment, check=True, capture_output=True)

    setup()
    build = tmp_path / "build"
    before = snapshot(tmp_path)
    plain, audited = stale(build), stale(build, audit=True)
    assert snapshot(tmp_path) == before
    assert not audited.unchecked

    if case["expect"] == "clean":
        assert (plain.findings, audited.status) == ((), "clean")
        assert plain.status == ("unverified" if plain.unchecked else "clean")
        return
    [finding] = named(audited, case)
    assert (finding.stale, finding.certainty) == (case["stale_now"], "confirmed")
    assert named(plain, case) or case["output"] in [Path(u.output).name for u in plain.unchecked]
    if case["stale_now"]:
        assert stale(build, fix=True).exit_status == 0
        assert all(finding.stale is False for finding in stale(build).findings)
        mended = run(build / "app")
        setup("fresh")
        assert mended == run(build / "app")
