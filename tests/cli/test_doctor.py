import os
import subprocess

from jsonschema import validate
from support import gpusleuth, write_files

from gpusleuth import tools


def programs_in(result):
    return {program["name"]: program for program in result["programs"]}


def test_it_lists_each_program_with_its_version_and_use():
    result = gpusleuth("doctor", "--json").json
    validate(result, gpusleuth("schema", "doctor").json)
    programs = programs_in(result)
    assert list(programs) == list(tools.PROGRAMS)
    git_version = subprocess.check_output(["git", "--version"], text=True).split()[2]
    assert programs["git"]["version"] == git_version
    for each in [*programs.values(), *result["packages"]]:
        assert each["enables"]
        assert each["version"] if each["status"] == "found" else each["remedy"]


def test_a_missing_program_has_a_remedy(tmp_path):
    ran = gpusleuth("doctor", env={"PATH": str(tmp_path)})
    assert ran.status == 0
    assert "git. Install it: apt-get install git" in ran.stdout


def test_a_program_that_cannot_do_its_job_is_not_called_found(tmp_path):
    broken = {
        "make": "#!/bin/sh\necho 'libc is too old' >&2; exit 127\n",
        "ccache": "#!/no/such/interpreter\n",
        "llvm/bin/llvm-objdump": "#!/bin/sh\necho 'LLVM version 18.1.3'; echo ' x86-64 - x86'\n",
    }
    write_files(tmp_path, broken)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "ROCM_PATH": str(tmp_path)}
    programs = programs_in(gpusleuth("doctor", "--json", env=env).json)
    assert {programs[name]["status"] for name in ("make", "ccache", "llvm-objdump")} == {"unusable"}
    assert "libc is too old" in programs["make"]["problem"]
    assert "AMDGPU" in programs["llvm-objdump"]["problem"]
