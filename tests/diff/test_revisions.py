import json

import pytest
from kernels.building import HIP_FLAGS, HIP_PRELUDE, changed, run
from support import gpusleuth, write_files

from gpusleuth import tools
from gpusleuth.diff.building import architectures
from gpusleuth.diff.building.project import ProjectBuild
from gpusleuth.diff.revisions import diff_revisions
from gpusleuth.errors import CommandFailed, CouldNotTell, InputError
from gpusleuth.events import Listener
from gpusleuth.git import Repository
from gpusleuth.workspace.recipe import Recipe, Stage

pytestmark = pytest.mark.needs(
    "git",
    "cmake",
    "make",
    "nvcc",
    "nvdisasm",
    "clang-19",
    "clang-offload-bundler-19",
    "llvm-objdump",
)

KERNEL = """\
#include <factor.h>
__global__ void scale(float* x) { *x *= FACTOR; }
__global__ void where(char* out, int i) { *out = __FILE__[i]; }
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(kernels LANGUAGES CUDA)
add_library(scale STATIC k.cu)
target_include_directories(scale PRIVATE include)
add_library(broken STATIC broken.cu)
"""


@pytest.fixture
def project(repo):
    files = {"k.hip": HIP_PRELUDE + KERNEL, "include/factor.h": "#define FACTOR 3\n", "README": ""}
    repo.commit("Start", {**files, ".gitignore": "build/\n"})
    arguments = [
        str(tools.require("clang-19")),
        *HIP_FLAGS,
        "--offload-arch=gfx90a",
        "-I../include",
    ]
    arguments += ["-MD", "-MF", "k.d", "-o", "k.o", "-c", str(repo.root / "k.hip")]
    entry = {"directory": str(repo.root / "build"), "file": "../k.hip", "arguments": arguments}
    write_files(repo.root, {"build/compile_commands.json": json.dumps([entry])})
    return repo


def diff_source(repo, base="HEAD", **options):
    return diff_revisions(
        base, source="k.hip", repo=repo.root, **{"accept_detected": True} | options
    )


def everything_in(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_uncommitted_and_untracked_files_are_built_and_the_checkout_is_left_alone(project):
    write_files(
        project.root,
        {"include/factor.h": '#include "new.h"\n', "include/new.h": "#define FACTOR 5\n"},
    )
    before = everything_in(project.root)
    assert changed(diff_source(project)) == {"scale"}
    assert everything_in(project.root) == before


def test_head_ignores_the_working_copy_and_takes_other_architectures(project):
    project.commit("Comment", {"include/factor.h": "// why\n#define FACTOR 3\n"})
    write_files(project.root, {"include/factor.h": "#define FACTOR 9\n"})
    result = diff_source(project, "HEAD~1", head="HEAD", arch=["gfx1030"])
    assert result.status in ("identical", "noise")
    assert {kernel.arch for kernel in result.kernels} == {"gfx1030"}


def test_a_change_that_neither_build_read_is_no_answer(project):
    write_files(project.root, {"README": "news"})
    ran = gpusleuth(
        "diff", "--base", "HEAD", "--source", "../k.hip", "-y", cwd=project.root / "include"
    )
    assert ran.status == 3
    assert "read a changed file (changed: README)" in ran.stderr


def test_a_build_that_reads_the_users_checkout_is_no_answer(project):
    project.commit(
        "Hard-wire",
        {"include/factor.h": f'#include "{project.root}/f.h"\n', "f.h": "#define FACTOR 2\n"},
    )
    write_files(project.root, {"f.h": "#define FACTOR 4\n"})
    with pytest.raises(CouldNotTell, match=r"f\.h from your checkout"):
        diff_source(project)


def test_a_side_that_does_not_compile_is_named(project):
    write_files(project.root, {"include/factor.h": "#error unfinished\n"})
    with pytest.raises(CommandFailed, match=r"working copy failed: .*unfinished"):
        diff_source(project)


def test_architectures_are_listed_without_a_terminal_and_offered_on_one(project):
    class Answering(Listener):
        def ask(self, question):
            assert question.default == "gfx90a"
            return "gfx1100"

    write_files(project.root, {"include/factor.h": "#define FACTOR 5\n"})
    with pytest.raises(InputError, match="these architectures: gfx90a"):
        diff_source(project, accept_detected=False)
    assert (
        diff_source(project, accept_detected=False, listener=Answering()).kernels[0].arch
        == "gfx1100"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'nvcc "--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]" -march=native',
            ["sm_90a"],
        ),
        ("nvcc -gencode arch=compute_80,code=sm_80 -arch sm_86", ["sm_80", "sm_86"]),
        ("set(CMAKE_CUDA_ARCHITECTURES 80-real 120)\nproject(p VERSION 2)", ["sm_80", "sm_120"]),
        ("cmake '-DCMAKE_HIP_ARCHITECTURES=gfx90a:xnack+;gfx942' .", ["gfx90a:xnack+", "gfx942"]),
        ("set(CMAKE_CUDA_ARCHITECTURES native)", []),
    ],
)
def test_architectures_in_build_files(text, expected):
    assert architectures.detect([text]) == expected


def test_a_cmake_project_by_its_target_and_by_one_source(repo):
    files = {"CMakeLists.txt": CMAKE, "k.cu": KERNEL, "broken.cu": "#error not part of the target"}
    repo.commit("Start", {**files, "include/factor.h": "#define FACTOR 3\n"})
    options = "-DCMAKE_CUDA_ARCHITECTURES=80", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    run("cmake", "-S", repo.root, "-B", repo.root / "out", *options)
    write_files(repo.root, {"include/factor.h": "#define FACTOR 5\n"})
    by_target = diff_revisions("HEAD", target="scale", repo=repo.root, arch=["sm_90"])
    by_source = diff_revisions("HEAD", source="k.cu", repo=repo.root, accept_detected=True)
    assert changed(by_target) == changed(by_source) == {"scale"}
    assert [result.regions[0].arch for result in (by_target, by_source)] == ["sm_90", "sm_80"]


def test_a_recipe_that_lists_its_artifacts(project):
    command = f"clang-19 {' '.join(HIP_FLAGS)} --offload-arch=gfx90a -Iinclude -c k.hip -o k.o"
    recipe = f'artifacts = ["*.o"]\n[[stage]]\nname = "all"\nbuild = "{command}"\n'
    write_files(project.root, {"gpusleuth.toml": recipe, "include/factor.h": "#define FACTOR 5\n"})
    assert changed(diff_revisions("HEAD", repo=project.root, accept_detected=True)) == {"scale"}
    project.git("checkout", "include")
    assert diff_revisions("HEAD", repo=project.root, accept_detected=True).status == "identical"


def test_a_generated_header_that_may_be_outdated_is_no_all_clear(project):
    source = f'#include "{project.root}/build/tuning.h"\n' + (project.root / "k.hip").read_text()
    project.commit("Tune", {"k.hip": source, "tuning.h.in": "2"})
    write_files(project.root, {"build/tuning.h": "", "tuning.h.in": "3"})
    result = diff_source(project)
    assert result.status == "incomplete"
    assert result.unread[0].path.endswith("build/tuning.h")


def test_cmake_makes_a_generated_header_anew_for_each_side(repo):
    lists = f"""cmake_minimum_required(VERSION 3.25)
set(CMAKE_CXX_COMPILER_FORCED ON)
project(kernels CXX)
configure_file(factor.h.in factor.h)
add_library(scale OBJECT k.cpp)
target_include_directories(scale PRIVATE ${{CMAKE_BINARY_DIR}})
target_compile_options(scale PRIVATE {" ".join(HIP_FLAGS)} --offload-arch=gfx90a)
"""
    files = {"CMakeLists.txt": lists, "k.cpp": HIP_PRELUDE + KERNEL}
    repo.commit("Start", {**files, "factor.h.in": "#define FACTOR 3\n"})
    options = "-DCMAKE_CXX_COMPILER=clang-19", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-GNinja"
    run("cmake", "-S", repo.root, "-B", repo.root / "build", *options)
    write_files(repo.root, {"factor.h.in": "#define FACTOR 5\n"})
    result = diff_revisions("HEAD", source="k.cpp", repo=repo.root, accept_detected=True)
    assert (result.status, changed(result)) == ("changed", {"scale"})


def test_a_build_folder_is_never_guessed(repo):
    repo.commit("Start")
    with pytest.raises(InputError, match="no CMake build folder"):
        diff_revisions("HEAD", repo=repo.root)
    write_files(repo.root, {"build/CMakeCache.txt": "", "debug/CMakeCache.txt": ""})
    with pytest.raises(InputError, match="several build folders: build, debug"):
        diff_revisions("HEAD", repo=repo.root)
    with pytest.raises(InputError, match="biuld is not a folder"):
        diff_revisions("HEAD", repo=repo.root, build_dir="biuld")


def test_a_target_is_built_in_its_own_stage_after_those_before_it(repo):
    repo.commit("Start", {"b/CMakeLists.txt": "ADD_LIBRARY( fft++\n x.cu)", "a/CMakeLists.txt": ""})
    stages = (
        Stage("a", ("a",), build="make", install="make install"),
        Stage("b", ("b",), build="cmake --build out -t x y -- -k0", install="cmake --install out"),
        Stage("c", ("c",), "my out", "cmake -B 'my out'", "ninja -C 'my out'"),
    )

    def commands(target, stages):
        build = ProjectBuild(Repository(repo.root), Recipe(), None, target)
        return [(stage.build, stage.install) for stage in build._up_to_target(stages)]

    assert commands("fft++", stages) == [
        ("make", "make install"),
        ("cmake --build out --target fft++ -- -k0", None),
    ]
    assert commands("fft", stages)[2:] == [("cmake --build 'my out' --target fft", None)]
    with pytest.raises(InputError, match="needs a CMake build"):
        commands("fft", stages[:1])
