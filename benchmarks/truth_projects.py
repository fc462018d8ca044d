"""Five small projects for `stale_truth.py`, each written soundly and with the usual faults.

Every source holds the number 1000, which an edit raises.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

CMAKE = "cmake_minimum_required(VERSION 3.23)\n"
NINJA = "cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER_WORKS=1 -DCMAKE_CXX_COMPILER_WORKS=1"


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    configure: str
    build: str
    folder: str = "build"
    #: Edits that add a file, or with None remove one.
    more_edits: dict[str, str | None] = field(default_factory=dict)
    #: The git pathspec of the files to edit.
    edited: str = "."


def hip(faulty: bool) -> Project:
    """Headers that only device passes read, and a source that is translated while configuring."""
    watched = """
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hipify.py names.txt scale.cu)
file(GLOB_RECURSE device CONFIGURE_DEPENDS include/arch/*.h)
set_source_files_properties(gemm.cpp PROPERTIES OBJECT_DEPENDS "${device}")
"""
    rules = """project(kernels CXX)
execute_process(COMMAND python3 hipify.py scale.cu ${CMAKE_BINARY_DIR}/scale.cpp
  WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
add_library(kernels STATIC gemm.cpp ${CMAKE_BINARY_DIR}/scale.cpp)
target_include_directories(kernels PRIVATE include)
target_compile_options(kernels PRIVATE
  -xhip --offload-arch=gfx90a --offload-arch=gfx942 -nogpulib -nogpuinc)
"""
    files = {
        "CMakeLists.txt": CMAKE + rules + ("" if faulty else watched),
        "hipify.py": (
            "import sys\ntext = open(sys.argv[1]).read().replace('N', open('names.txt').read())\n"
            "open(sys.argv[2], 'w').write(text + 'int translated = 1000;')\n"
        ),
        "names.txt": "1000",
        "scale.cu": "int scale = 1000 + N;\n",
        "gemm.cpp": '#include "tile.h"\n__attribute__((device, used)) int tile = TILE + 1000;\n',
        "include/tile.h": (
            '#if defined(__gfx942__)\n#include "arch/cdna3.h"\n'
            '#elif __HIP_DEVICE_COMPILE__\n#include "arch/any.h"\n'
            '#elif defined(_WIN32)\n#include "windows_only.h"\n'
            "#else\n#define WIDTH 0\n#endif\n#define TILE (WIDTH + 1000)\n"
        ),
        "include/windows_only.h": "#define WIDTH 1000\n",
        "include/arch/cdna3.h": '#include "matrix.h"\n#define WIDTH (MATRIX + 1000)\n',
        "include/arch/matrix.h": "#define MATRIX 1000\n",
        "include/arch/any.h": "#define WIDTH 1000\n",
    }
    return Project(files, f"{NINJA} -DCMAKE_CXX_COMPILER=clang++-19", "ninja -C build")


def cuda(faulty: bool) -> Project:
    """nvcc behind ccache, and a cubin that is built with no depfile and embedded with `.incbin`."""
    launcher, listing, embedded = "", "-MD -MF $out.d", "| fill.cubin"
    if faulty:
        launcher, listing, embedded = "ccache", "", "|| fill.cubin"
    manifest = f"""rule object
  command = {launcher} nvcc -arch=sm_80 -MD -MT $out -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule cubin
  command = nvcc -arch=sm_80 -cubin {listing} $in -o $out
  depfile = {listing and "$out.d"}
rule cc
  command = cc -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
build axpy.o: object axpy.cu
build fill.cubin: cubin fill.cu
build embed.o: cc embed.c {embedded}
"""
    files = {
        "build.ninja": manifest,
        "axpy.cu": (
            '#include "factor.cuh"\n__global__ void axpy(int *p) { *p *= FACTOR; }\n'
            '#ifndef __CUDA_ARCH__\n#include "host.h"\nint block = 1000;\n#endif\n'
        ),
        "factor.cuh": "#define FACTOR 1000\n",
        "host.h": "int grid = 1000;\n",
        "fill.cu": '#include "value.cuh"\n__global__ void fill(int *p) { *p = VALUE + 1000; }\n',
        "value.cuh": "#define VALUE 1000\n",
        "embed.c": '__asm__(".incbin \\"fill.cubin\\"");\nint version = 1000;\n',
    }
    return Project(files, "true", "ninja", ".")


def tablegen(faulty: bool) -> Project:
    """A rule that lists `.td` files one level deep, as LLVM's does without a depfile."""
    depends = "DEPENDS target/GPU.td include/Schema.td" if faulty else "-d ops.d DEPFILE ops.d"
    rules = f"""project(target C)
add_custom_command(OUTPUT ops.inc COMMAND llvm-tblgen-19 -I ${{CMAKE_SOURCE_DIR}}/include
  ${{CMAKE_SOURCE_DIR}}/target/GPU.td -o ops.inc {depends} DEPENDS target/GPU.td)
add_executable(app main.c ops.inc)
"""
    files = {
        "CMakeLists.txt": CMAKE + rules,
        "main.c": "int main(void) { return 1000; }\n",
        "target/GPU.td": 'include "ir/Intrinsics.td"\ndef add : Op<1000>;\n',
        "include/Schema.td": "class Op<int n> { int cost = n; int width = 1000; }\n",
        "include/ir/Intrinsics.td": (
            'include "Schema.td"\ninclude "ir/IntrinsicsGPU.td"\ndef trap : Op<1000>;\n'
        ),
        "include/ir/IntrinsicsGPU.td": "def barrier : Op<1000>;\n",
        "include/ir/IntrinsicsCPU.td": "def pause : Op<1000>;\n",
    }
    return Project(files, NINJA, "ninja -C build")


def make(faulty: bool) -> Project:
    """A hand-written Makefile with a wildcard, an archive, a script and a version from a file."""
    more = "$(objects): VERSION Makefile\ntable.h: sizes.txt\n-include $(objects:.o=.d)\n"
    makefile = f"""ROOT {"?=" if faulty else ":="} $(dir $(lastword $(MAKEFILE_LIST)))
CFLAGS = {"" if faulty else "-MMD"} -I$(ROOT)include -I. -DVERSION=$(shell cat VERSION)
objects := $(patsubst %.c,%.o,$(wildcard src/*.c))
libops.a: $(objects)
\tar rcs $@ $^
src/add.o: table.h
table.h: table.sh
\tsh table.sh > $@
"""
    files = {
        "Makefile": makefile + ("" if faulty else more),
        "VERSION": "1000\n",
        "sizes.txt": "1000\n",
        "table.sh": 'echo "#define SIZE ($(cat sizes.txt) + 1000)"\n',
        "include/ops.h": (
            '#if __has_include("tuned.h")\n#include "tuned.h"\n#else\n#define TILE 1000\n#endif\n'
        ),
        "src/add.c": '#include "table.h"\nint add = SIZE + VERSION + 1000;\n',
        "src/mul.c": '#include <stdio.h>\n#include "ops.h"\nint mul = TILE + 1000;\n',
        "src/old.c": "int old = 1000;\n",
    }
    edits = {"include/tuned.h": "#define TILE 2\n", "src/old.c": None} if faulty else {}
    return Project(files, "true", "make", ".", edits)


def meson(faulty: bool) -> Project:
    """Scripts that read more than they are given, in the build and while configuring."""
    rules = f"""project('ops', 'c')
version = run_command('sh', 'version.sh', {"" if faulty else "files('VERSION'), "}check: true)
table = custom_target(output: 'table.h', input: 'table.sh', command: ['sh', '@INPUT@'],
  capture: true{"" if faulty else ", depend_files: 'sizes.txt'"})
executable('app', 'main.c', table, include_directories: ['local', 'include'],
  c_args: '-DVERSION=' + version.stdout().strip())
"""
    files = {
        "meson.build": rules,
        "VERSION": "1000\n",
        "version.sh": "echo $(($(cat VERSION) + 1000))\n",
        "sizes.txt": "1000\n",
        "table.sh": 'echo "#define SIZE ($(cat "${0%/*}/sizes.txt") + 1000)"\n',
        "local/README": "",
        "include/ops.h": "#define TILE 1000\n",
        "main.c": (
            '#include "ops.h"\n#include "table.h"\n'
            "int main(void) { return SIZE + TILE + VERSION + 1000; }\n"
        ),
    }
    edits = {"local/ops.h": "#define TILE 2\n"} if faulty else {}
    return Project(files, "meson setup build", "ninja -C build", more_edits=edits)


PROJECTS: dict[str, Callable[[bool], Project]] = {
    "HIP": hip,
    "CUDA": cuda,
    "TableGen": tablegen,
    "Make": make,
    "Meson": meson,
}
