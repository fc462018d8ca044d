"""`init` and `bisect` on a monorepo of three parts: headers, a runtime, and a Catch2 suite."""

import os
import subprocess
import tomllib

import histories
import pytest
from histories import culprit_of
from support import GitRepo, gpusleuth

pytestmark = pytest.mark.needs("/usr/include/catch2/catch.hpp", "/usr/lib/libCatch2WithMain.a")

PREAMBLE = "cmake_minimum_required(VERSION 3.22)\n"
HEADERS = f"""{PREAMBLE}project(lanes_headers NONE)
install(DIRECTORY include/ DESTINATION include)
"""
RUNTIME = f"""{PREAMBLE}project(lanes_runtime C)
set(HEADERS_DIR "" CACHE PATH "Where the header project is")
option(CHECKED "Check arguments" OFF)
option(UNTOUCHED "Left at its default" ON)
if(NOT HEADERS_DIR)
  message(FATAL_ERROR "Set HEADERS_DIR")
endif()
add_library(lanes SHARED lanes.c)
target_include_directories(lanes PRIVATE ${{HEADERS_DIR}}/include)
target_compile_definitions(lanes PRIVATE CHECKED=$<BOOL:${{CHECKED}}>)
install(TARGETS lanes DESTINATION lib)
"""
TESTS = f"""{PREAMBLE}project(lanes_tests CXX)
find_library(LANES lanes REQUIRED)
find_path(LANES_INCLUDE lanes.h REQUIRED)
add_executable(unit unit.cpp)
target_include_directories(unit PRIVATE ${{LANES_INCLUDE}})
target_link_libraries(unit ${{LANES}} Catch2WithMain)
add_custom_target(slow ALL COMMAND ${{CMAKE_COMMAND}} -E false)
"""
UNIT = """#define CATCH_CONFIG_DISABLE_MATCHERS
#include <catch2/catch.hpp>
#include <lanes.h>
TEST_CASE("lanes fill a wave") { REQUIRE(lanes_per_wave() * LANE_BYTES == 256); }
"""


def files_at(n):
    """Commit 2 breaks the test through a header alone, and commit 5 through the runtime."""
    return {
        "parts/headers/CMakeLists.txt": HEADERS,
        "parts/headers/include/lanes.h": f"#define LANE_BYTES {8 if n == 2 else 4}\n"
        '#ifdef __cplusplus\nextern "C"\n#endif\nint lanes_per_wave(void);\n',
        "parts/runtime/CMakeLists.txt": RUNTIME,
        "parts/runtime/lanes.c": f"#include <lanes.h>\n// {max(n, 3)}\n"
        f"int lanes_per_wave(void) {{ return CHECKED * {32 if n >= 5 else 64}; }}\n"
        if n < 7
        else "int lanes_per_wave(void) { return 32; }\n",
        "parts/tests/CMakeLists.txt": TESTS,
        "parts/tests/unit.cpp": UNIT,
        "parts/unrelated/notes": str(n),
        ".gitignore": "/out/\n",
    }


def test_init_then_bisect_tests_the_built_runtime_and_never_the_installed_one(tmp_path):
    repo, system = GitRepo(tmp_path / "mono repo"), tmp_path / "opt"
    shas = histories.write(repo, 10, files_at)

    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], cwd=repo.root, check=True, capture_output=True)

    repo.git("checkout", "-q", shas[0])
    runtime_options = [f"-DHEADERS_DIR={repo.root}/parts/headers", "-DCHECKED=ON"]
    for part, options in (("headers", []), ("runtime", runtime_options)):
        cmake(f"-Sparts/{part}", f"-Bout/{part}", "-GNinja", f"--install-prefix={system}", *options)
        cmake("--build", f"out/{part}")
        cmake("--install", f"out/{part}")
    cmake("-Sparts/tests", f"-B{tmp_path}/elsewhere", f"-DCMAKE_PREFIX_PATH={system}")
    repo.git("checkout", "-q", "main")
    installed = histories.snapshot(system)

    folders = [tmp_path / "elsewhere", "out/runtime", "out/headers"]
    test = ["--test", "build/lanes_tests/unit"]
    ran = gpusleuth("init", *folders, "--target", "unit", "--sparse", *test, cwd=repo.root)
    assert ran.status == 0, ran.stderr
    text = (repo.root / "gpusleuth.toml").read_text()
    headers, runtime, tests = tomllib.loads(text)["stage"]
    assert [s["name"] for s in (headers, runtime, tests)] == [
        "lanes_headers",
        "lanes_runtime",
        "lanes_tests",
    ]
    assert "-DCHECKED=ON" in runtime["configure"]
    assert "UNTOUCHED" not in text
    assert str(repo.root) not in text
    assert any(path.startswith("parts/headers") for path in runtime["paths"])
    assert (tests["build"].endswith("--target unit"), "install" in tests) == (True, False)
    assert gpusleuth("init", *folders, cwd=repo.root).status == 2

    def bisect(*arguments):
        env = {"LD_LIBRARY_PATH": f"{system}/lib"}
        return gpusleuth("bisect", *arguments, "--json", cwd=repo.root, env=env)

    ran = bisect("--good", shas[3])
    (warning,) = ran.json["warnings"]
    assert (culprit_of(ran), "does not revert" in warning) == (shas[5], True)
    assert [stage["rebuilt"] for stage in ran.json["plan"]["stages"]] == [False, True, True]
    assert not {step["sha"] for step in ran.json["steps"]} & set(shas[8:10])
    assert "unrelated" not in os.listdir(f"{ran.json['kept'][0]['path']}/parts")
    assert subprocess.run(ran.json["reproduce"], shell=True, capture_output=True).returncode == 1

    ran = bisect("--good", shas[0], "--bad", shas[2])
    assert (culprit_of(ran), ran.json["warnings"]) == (shas[2], [])
    assert histories.snapshot(system) == installed
