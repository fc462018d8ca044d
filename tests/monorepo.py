"""A CMake project of several libraries, in which few commits touch what one test is made from."""

import histories

BUILD = "cmake -S . -B build -G Ninja && ninja -C build"
TEST = "ctest --test-dir build -R sums --output-on-failure"

_OTHERS = ("audio", "video", "mesh")
_CMAKE = (
    "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nenable_testing()\n"
    "file(READ hidden.txt hidden)\nadd_compile_definitions(HIDDEN=${hidden})\n"
    "add_library(sums SHARED sums/sums.c)\n"
    "add_executable(check_sums sums/check.c)\ntarget_link_libraries(check_sums sums)\n"
    "add_test(sums check_sums)\n"
) + "".join(f"add_library({name} {name}/{name}.c)\n" for name in _OTHERS)
_CHECK = (
    "#include <stdio.h>\nint sum(int, int);\n"
    'int main(void) { return sum(1, 2) != 3 && puts("error: wrong sum"); }\n'
)


def write(repo, commits, relevant, culprit):
    """The `relevant` commits change the test's library, and the others anything else.

    A culprit that is not among them changes a file that the build reads without saying so.
    """

    def files_at(n):
        shown, hidden = (n >= culprit, False) if culprit in relevant else (False, n >= culprit)
        latest = max((commit for commit in relevant if commit <= n), default=0)
        files = {
            "CMakeLists.txt": _CMAKE,
            "sums/check.c": _CHECK,
            "sums/offset.h": f"#define OFFSET {int(shown)} + HIDDEN\n",
            "hidden.txt": str(int(hidden)),
            "sums/sums.c": f'#include "offset.h"\nint version = {latest};\n'
            "int sum(int a, int b) { return a + b + OFFSET; }\n",
        }
        for index, name in enumerate(_OTHERS):
            files[f"{name}/{name}.c"] = f"int {name} = {(n + index) // len(_OTHERS)};\n"
        return files

    return histories.write(repo, commits, files_at)
