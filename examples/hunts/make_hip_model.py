"""Write a git repository shaped like HIP's monorepo, with a regression in its history.

It is a model: its "device memory" is host memory, and none of it is AMD's code.
Usage: python3 make_hip_model.py NEW_FOLDER
"""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

HEADER = "projects/hip/include/hip_model.h"
MEMORY = "projects/clr/memory.c"
DEVICE = "projects/clr/device.c"
TEST = "projects/hip-tests/memcpy2d.c"

FIRST_FILES = {
    ".gitignore": "/build/\n/install/\n",
    HEADER: """\
#include <stddef.h>

int hipGetDeviceCount(int *count);
int hipMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                size_t height);
""",
    "projects/clr/CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(clr C)
set(HIP_COMMON_DIR "" CACHE PATH "The folder of the hip project")
add_library(hipmodel SHARED device.c memory.c)
target_include_directories(hipmodel PRIVATE ${HIP_COMMON_DIR}/include)
install(TARGETS hipmodel DESTINATION lib)
install(DIRECTORY ${HIP_COMMON_DIR}/include/ DESTINATION include)
""",
    DEVICE: """\
#include <hip_model.h>

int hipGetDeviceCount(int *count) {
  *count = 1;
  return 0;
}
""",
    MEMORY: """\
#include <hip_model.h>
#include <string.h>

int hipMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                size_t height) {
  for (size_t row = 0; row < height; row++)
    memcpy((char *)dst + row * dpitch, (const char *)src + row * spitch, width);
  return 0;
}
""",
    "projects/hip-tests/CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(hip-tests C)
find_library(RUNTIME hipmodel REQUIRED)
find_path(HEADERS hip_model.h REQUIRED)
add_executable(memcpy2d memcpy2d.c)
target_include_directories(memcpy2d PRIVATE ${HEADERS})
target_link_libraries(memcpy2d ${RUNTIME})
enable_testing()
add_test(Unit_hipMemcpy2D_Pitched memcpy2d)
""",
    TEST: """\
#include <assert.h>
#include <hip_model.h>
#include <string.h>

int main(void) {
  char packed[2][4] = {"abc", "def"}, pitched[2][8] = {0};
  assert(hipMemcpy2D(pitched, 8, packed, 4, 4, 2) == 0);
  assert(strcmp(pitched[1], "def") == 0);
  return 0;
}
""",
}

LOOP = "  for (size_t row"
#: By the commit's number: its message, its file, a text there, and the lines to put before that.
CHANGES = {
    6: ("hip: Name the error codes", HEADER, "int hipGet", "enum { hipErrorInvalidValue = 1 };\n"),
    13: (
        "clr: Refuse a null count",
        DEVICE,
        "  *count",
        "  if (!count) return hipErrorInvalidValue;\n",
    ),
    21: (
        "clr: Refuse rows that are wider than their pitch",
        MEMORY,
        LOOP,
        "  if (width > dpitch || width > spitch) return hipErrorInvalidValue;\n",
    ),
    29: (
        "hip-tests: Check the first row too",
        TEST,
        "  assert(strcmp",
        '  assert(strcmp(pitched[0], "abc") == 0);\n',
    ),
    # The regression: it overlooks that the destination's rows may not be packed.
    37: (
        "clr: Copy packed rows in one call",
        MEMORY,
        LOOP,
        "  if (spitch == width) {\n    memcpy(dst, src, width * height);\n    return 0;\n  }\n",
    ),
    44: ("hip: Include the header only once", HEADER, "#include", "#pragma once\n"),
    52: ("clr: Explain the device count", DEVICE, "int hipGet", "/* The host is the device. */\n"),
}


def commit(root: Path, number: int, message: str, files: dict[str, str]) -> None:
    """Fixed names and dates give everyone the same commit ids."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    date = (datetime(2025, 3, 1, tzinfo=UTC) + timedelta(hours=8 * number)).isoformat()
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("GIT_AUTHOR", "GIT_COMMITTER"):
        env |= {f"{role}_NAME": "gpusleuth example", f"{role}_EMAIL": "example@example.invalid"}
        env[f"{role}_DATE"] = date
    if number == 0:
        commands = [
            ["init", "-qb", "main"],
            ["add", "."],
            ["commit", "-qm", message],
            ["tag", "v1"],
        ]
    else:
        commands = [["add", "."], ["commit", "-qm", message]]
    for words in commands:
        subprocess.run(["git", *words], cwd=root, env=env, check=True)


def write_history(root: Path) -> None:
    commit(root, 0, "Add the runtime and its tests", FIRST_FILES)
    for number in range(1, 61):
        if number in CHANGES:
            message, name, text, lines = CHANGES[number]
            content = (root / name).read_text().replace(text, lines + text, 1)
        else:
            message, name = "profiler: Add a counter", "projects/profiler/counters.txt"
            content = "".join(f"counter {n}\n" for n in range(number))
        commit(root, number, message, {name: content})


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Give one folder that does not exist yet.")
    write_history(Path(sys.argv[1]))
