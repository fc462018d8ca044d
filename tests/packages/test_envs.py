"""`bisect envs`, with real installs from an index on loopback."""

import os
import shlex
import subprocess
import sys

import pytest
from package_index import write_channel, write_wheel
from support import gpusleuth

from gpusleuth import api

pytestmark = pytest.mark.needs("uv")


def links(result):
    return [(link.kind, link.name, link.before, link.after) for link in result.chain]


def test_packages_that_pin_each_other_are_one_item_and_a_variable_is_their_partner(index, compare):
    for version in "123":
        index.add(
            "front", version, "import core; assert core.V == V", requires=[f"core=={version}"]
        )
        index.add("core", version)
        index.add("dull", version)
    check = "import front, os; assert front.V == '1' or 'SAFE' in os.environ, 'wrong sum'"
    result = compare(
        "front==1 core==1 dull==1 SAFE=1 MY_TOKEN=hunter2-a HOSTNAME=a",
        "front==3 core==3 dull==3 MY_TOKEN=hunter2-b HOSTNAME=b",
        check,
    )
    assert links(result) == [
        ("variable", "SAFE", "1", None),
        ("package", "front", "1", "3"),
        ("package", "core", "1", "3"),
        ("version", "front", "1", "2"),
    ]
    assert {check.check: check.outcome for check in result.proof}["revert"] == "passed"
    assert not any(step.verdict == "skip" for step in result.steps)
    warnings = " ".join(result.warnings)
    assert "MY_TOKEN" in warnings and "HOSTNAME" in warnings
    assert subprocess.run(["grep", "-rq", "hunter2", os.environ["GPUSLEUTH_HOME"]]).returncode == 1
    shown = subprocess.run(
        ["bash", "-c", result.reproduce], env=os.environ | {"SAFE": "1"}, capture_output=True
    )
    assert b"wrong sum" in shown.stderr


def test_a_package_is_found_between_two_that_must_move_together_and_do_not_say_so(compare):
    test = "[ $A = $Z ] || { echo 'error: mismatch'; exit 1; }; "
    test += "[ $M = 1 ] || { echo 'error: wrong sum'; exit 1; }"
    result = compare("A=1 M=1 Z=1", "A=2 M=2 Z=2", "", test=test)
    assert (result.status, links(result)) == ("found", [("variable", "M", "1", "2")])


def test_what_a_package_needs_moves_along_and_is_not_blamed(index, compare):
    index.add("app", "1")
    index.add("app", "2", "import new", requires=["new"])
    index.add("new", "1")
    result = compare("app==1", "app==2", "import app; assert app.V == '1', 'wrong sum'")
    assert links(result) == [("package", "app", "1", "2"), ("version", "app", "1", "2")]
    assert any("move along with app: new" in warning for warning in result.warnings)


def test_two_folders_with_one_version_and_other_files_are_told_apart_and_left_alone(
    tmp_path, options
):
    for side, code in (("good", "X = 1"), ("bad", "X = 2")):
        files = {
            "lib.py": f"{code}\ndef main(): assert X == 1, 'wrong sum'",
            "lib-1.dist-info/entry_points.txt": "[console_scripts]\ncheck = lib:main",
        }
        wheel = write_wheel(tmp_path / f"{side}-wheel", "lib", "1", files)
        for words in (["venv", "-p", sys.executable, side], ["pip", "install", "-p", side, wheel]):
            subprocess.run(["uv", "-q", "--no-cache", *words], cwd=tmp_path, check=True)

    def stamps():
        files = (file for side in ("good", "bad") for file in (tmp_path / side).rglob("*"))
        return {file: file.lstat().st_ctime_ns for file in files}

    before = stamps()
    result = api.bisect_envs(tmp_path / "good", tmp_path / "bad", test="check", **options)
    assert [(link.kind, link.name) for link in result.chain] == [("package", "lib")]
    assert stamps() == before


def test_logs_prints_the_command_and_its_plan_lists_what_cannot_be_swapped(index, tmp_path):
    index.add("lib", "1")
    index.add("lib", "2")
    for name, n, verdict in (("old.log", 1, "PASSED"), ("new.log", 2, "FAILED")):
        lines = [
            f"Successfully installed lib-{n}",
            "=== test session starts ===",
            f"t.py::test_a {verdict} [100%]",
            f"=== 1 {verdict.lower()} in 0.1s ===",
        ]
        (tmp_path / name).write_text(
            "".join(f"2025-01-01T10:00:0{n}.1234567Z {line}\n" for line in lines)
        )
    compared = gpusleuth("logs", "old.log", "new.log", "--json", cwd=tmp_path).json
    assert compared["suspect"] == "dependency"
    words = shlex.split(compared["next_steps"][0].partition(": gpusleuth ")[2].strip("`"))
    assert words[:4] == ["bisect", "envs", "old.log", "new.log"]
    for name, driver in (("old.log", "550.1"), ("new.log", "570.2")):
        with (tmp_path / name).open("a") as log:
            log.write(f"2025-01-01T10:00:09.1234567Z | NVIDIA-SMI Driver Version: {driver} |\n")
    planned = gpusleuth(*words, "--index", index.address, "--dry-run", "--json", cwd=tmp_path).json
    assert planned["plan"]["suspects"] == 1
    assert "cannot be swapped: driver 550.1 to 570.2" in planned["warnings"][0]


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [
        ("Lib==1.0", "lib==1", "are equal"),
        ("lib==1", "lib==7", "no release lib 7"),
        ("lib==1", "lib==2", "are equal.*no wheel"),
        ("lib==1", "A=1", "shows none"),
        ("lib==1", "lib=>2 ", "shows none"),
        ("lib==1", "lib==1 ??", "neither a requirement"),
    ],
)
def test_sides_that_cannot_be_searched_are_refused(index, compare, good, bad, problem):
    index.add("lib", "1")
    index.add("lib", "2", tag="py3-none-win32")
    with pytest.raises(api.InputError, match=f"(?s){problem}"):
        compare(good, bad, "")


@pytest.mark.needs("micromamba")
def test_two_conda_exports_lead_to_a_release(tmp_path):
    releases = [("calc", v, [f"calclib {v} h0"], f"echo {v}") for v in ("9", "10", "11")]
    others = [(name, v, [], "") for name in ("calclib", "dull") for v in ("9", "10", "11")]
    channel = write_channel(tmp_path / "channel", releases + others)
    for name, v in (("good.yml", 9), ("bad.yml", 11)):
        specs = "".join(f"  - {package}={v}=h0\n" for package in ("calc", "calclib", "dull"))
        (tmp_path / name).write_text(f"name: x\nchannels:\n  - {channel}\ndependencies:\n{specs}")
    result = api.bisect_envs(
        tmp_path / "good.yml",
        tmp_path / "bad.yml",
        repo=tmp_path,
        test="[ $(calc) = 9 ]",
        skip_checks=["shared-files"],
    )
    assert links(result) == [
        ("package", "calc", "9", "11"),
        ("package", "calclib", "9", "11"),
        ("version", "calc", "9", "10"),
    ]
