"""Flaky tests, seeds, slowdowns and machine code, through the command line."""

import histories
import pytest
from histories import REGRESSED, WORKS, bisect, culprit_of

#: Draws from a counter, so that a "flaky" test behaves the same in every run of this suite.
NEXT_DRAW = "echo >> {0}; draw=$(wc -l < {0} | cksum | cut -d' ' -f1); "


def flaky(tmp_path, percent):
    draw = NEXT_DRAW.format(tmp_path / "draws")
    return f"{draw}if [ $((draw % 100)) -lt {percent} ]; then {REGRESSED}; fi; {WORKS}"


def test_a_flaky_regression_over_a_flaky_baseline_needs_no_flag(repo, tmp_path):
    shas = histories.regression(repo, 8, 5, good=flaky(tmp_path, 5), bad=flaky(tmp_path, 60))
    ran = bisect(repo, shas[0], "--confidence", "0.999")
    assert culprit_of(ran) == shas[5]
    assert ran.json["confidence"] >= 0.999
    assert any(0 < step["failures"] < step["runs"] for step in ran.json["steps"])


def test_ends_that_fail_alike_have_no_culprit(repo, tmp_path):
    shas = histories.regression(repo, 8, good=flaky(tmp_path, 40))
    ran = bisect(repo, shas[0])
    assert (ran.status, ran.json["status"], ran.json["culprit"]) == (3, "no-culprit", None)


def test_a_failing_seed_is_pinned(repo):
    announce = 'echo "Random seed: $1"; '
    bad = f"{announce}if [ $(($1 % 4)) = 0 ]; then {REGRESSED}; fi"
    shas = histories.regression(repo, good=announce, bad=bad)
    ran = bisect(repo, shas[0], test="sh out/program.sh {seed}")
    assert culprit_of(ran) == shas[11]
    assert ran.json["seed"] % 4 == 0
    assert f"program.sh {ran.json['seed']}" in ran.json["reproduce"]
    unseeded = bisect(repo, shas[0], test="sh out/program.sh 8").json
    assert unseeded["seed"] is None
    assert any("{seed}" in warning for warning in unseeded["warnings"])


def test_a_slowdown_comes_with_its_size(repo, tmp_path):
    def timed(level):
        return f'{NEXT_DRAW.format(tmp_path / "draws")}echo "time: $(({level} + draw % 8)).5 ms"'

    shas = histories.regression(repo, good=timed(100), bad=timed(110))
    ran = bisect(repo, shas[0], "--metric", r"time: (\S+) ms")
    low, high = ran.json["shift"]["interval"]
    assert culprit_of(ran) == shas[11]
    assert 0 < low <= ran.json["shift"]["change"] <= high < 20
    assert bisect(repo, shas[0], "--metric", r"speed: (\d+)").json["status"] == "no-tests"


KERNEL = """
define amdgpu_kernel void @{name}(ptr addrspace(1) %out, float %x) {{
  {clobber}
  %y = {operation} float %x, 3.0
  store float %y, ptr addrspace(1) %out
  ret void
}}
"""


@pytest.mark.needs("llc-19", "llvm-objdump")
@pytest.mark.parametrize(("when", "culprit"), [("changed", 4), ("registers>64", 6)])
def test_machine_code_is_bisected_with_no_test(repo, when, culprit):
    def files_at(n):
        return {
            "scale.ll": KERNEL.format(
                name="scale_rows" if n >= 2 else "scale",
                operation="fadd" if n >= 4 else "fmul",
                clobber='call void asm sideeffect "", "~{v80}"()' * (n >= 6),
            )
        }

    shas = histories.write(repo, 8, files_at)
    build = "llc-19 -mtriple=amdgcn-amd-amdhsa -mcpu=gfx90a -filetype=obj scale.ll -o scale.o"
    flags = ["--artifact", "*.o", "--kernel", "scale*", "--when", when]
    ran = bisect(repo, shas[0], *flags, build=build, test=None)
    assert culprit_of(ran) == shas[culprit]
    assert ran.json["kernels"]["status"] == "changed"


def test_jobs_give_each_run_of_the_test_a_gpu_to_itself(repo, tmp_path):
    shas = histories.regression(repo, 12, 7)
    # Equal builds are not run again, so the test reads a file that differs in every commit.
    test = (
        f"cat src/number; gpu=$HIP_VISIBLE_DEVICES; echo $gpu >> {tmp_path}/used; "
        f"mkdir {tmp_path}/busy$gpu || echo shared >> {tmp_path}/used; "
        f"sleep .05; rmdir {tmp_path}/busy$gpu; {histories.TEST}"
    )
    env = {"HIP_VISIBLE_DEVICES": "2,5", "CUDA_VISIBLE_DEVICES": ""}
    assert culprit_of(bisect(repo, shas[0], "--jobs", 3, test=test, env=env)) == shas[7]
    assert set((tmp_path / "used").read_text().split()) == {"2", "5"}


def test_jobs_probe_side_by_side_in_worktrees_of_their_own(repo, tmp_path):
    shas = histories.regression(repo, 40, 29)
    ran = bisect(repo, shas[0], "--jobs", 3, build=f"pwd >> {tmp_path}/places; {histories.BUILD}")
    assert culprit_of(ran) == shas[29]
    assert len(set((tmp_path / "places").read_text().splitlines()[:3])) == 3
    assert len(ran.json["kept"]) == 2
