import subprocess

import pytest
from support import gpusleuth


@pytest.mark.needs("nvcc", "nvdisasm", "cmake", "ninja", "g++")
def test_the_demo_finds_its_regression_past_both_obstacles(tmp_path):
    ran = gpusleuth("demo", tmp_path / "tally", "--json")
    result = ran.json
    pickaxe = ["git", "log", "--format=%H", "-Ssquares", "--", "include/tally/moments.cuh"]
    planted = subprocess.check_output(pickaxe, cwd=tmp_path / "tally", text=True).strip()
    assert (ran.status, result["culprit"]["sha"]) == (0, planted)
    assert result["likely_cause"][0]["path"] == "include/tally/moments.cuh"
    assert result["kernels"]["status"] == "changed"
    set_aside = " ".join(s["reason"] for s in result["steps"] if s["verdict"] == "skip")
    assert "does not build" in set_aside
    assert "a different failure" in set_aside
    assert f"$ {result['command']}" in ran.stderr


def test_the_demo_keeps_out_of_a_folder_with_files(tmp_path):
    (tmp_path / "mine").touch()
    assert gpusleuth("demo", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
