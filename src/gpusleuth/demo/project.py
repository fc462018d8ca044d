"""The sources of `tally`, a small CUDA statistics library, at any point of its history."""

from dataclasses import dataclass, field

_CMAKE = """\
cmake_minimum_required(VERSION 3.22)
project(tally LANGUAGES CXX CUDA)

add_library(tally STATIC src/tally.cu)
target_include_directories(tally PUBLIC include)
target_compile_options(tally PRIVATE -lineinfo)
set_target_properties(tally PROPERTIES CUDA_ARCHITECTURES 90-real)

enable_testing()
add_executable(test_variance tests/test_variance.cpp)
target_include_directories(test_variance PRIVATE include src)
add_test(NAME variance COMMAND test_variance WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
"""

_WELFORD = """\
  float mean = 0.0f, spread = 0.0f;
  for (int i = 0; i < count; ++i) {
    float step = samples[i] - mean;
    mean += step / (i + 1);
    spread += step * (samples[i] - mean);
  }
  return spread / count;
"""

# The same in exact arithmetic. In floats, the two terms cancel when the mean is large.
_SUM_OF_SQUARES = """\
  float sum = 0.0f, squares = 0.0f;
  for (int i = 0; i < count; ++i) {
    sum += samples[i];
    squares += samples[i] * samples[i];
  }
  return squares / count - (sum / count) * (sum / count);
"""

_MOMENTS = """\
#pragma once

__host__ __device__ inline float variance(const float* samples, int count) {{
{body}}}
"""

_LIBRARY = """\
#include "tally/elementwise.cuh"
#include "tally/{moments_header}"

__global__ void row_variance(const float* rows, float* out, int width) {{
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  out[row] = variance(rows + row * width, width);
}}

__global__ void clamp_all(float* values) {{
  values[threadIdx.x] = clamp_unit(values[threadIdx.x]);
}}
"""

_ON_THE_CPU = """\
// Compiles CUDA kernels as C++, and runs their threads one after another.
// That is enough for kernels with no barriers and no shared memory.
#pragma once
#include <cmath>

#define __global__
#define __device__
#define __host__

static struct { int x; } blockDim, blockIdx, threadIdx;

template <class Kernel, class... Arguments>
void launch(int blocks, int threads, Kernel kernel, Arguments... arguments) {
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel(arguments...);
}
"""

_TEST = """\
#include <cstdio>

#include "on_the_cpu.h"
#include "tally.cu"

constexpr int kRows = 4, kWidth = 256;

int main() {
  FILE* file = std::fopen("tests/data/readings.txt", "r");
  float readings[kRows][kWidth], variances[kRows];
  for (auto& row : readings)
    for (float& reading : row)
      if (!file || std::fscanf(file, "%f", &reading) != 1) {
        std::puts("error: cannot open the sensor readings");
        return 1;
      }

  launch(2, kRows / 2, row_variance, readings[0], variances, kWidth);

  for (int row = 0; row < kRows; ++row) {
    double mean = 0, expected = 0;
    for (float reading : readings[row]) mean += double(reading) / kWidth;
    for (float reading : readings[row]) expected += std::pow(reading - mean, 2) / kWidth;
    if (std::fabs(variances[row] - expected) > 0.01 * expected) {
      std::printf("error: variance is %g, expected %g\\n", variances[row], expected);
      return 1;
    }
  }
  std::puts("the variances agree");
}
"""

_READINGS = "".join(f"{4096 + (n * 37 % 101) / 100:.2f}\n" for n in range(1024))


@dataclass
class Project:
    #: Each elementwise function's expression, by its name.
    functions: dict[str, str] = field(default_factory=dict)
    documented: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sums_squares: bool = False
    moments_header: str = "moments.cuh"
    readings_file: str = "readings.txt"

    def files(self) -> dict[str, str]:
        functions = {"clamp_unit": "fminf(fmaxf(x, 0.0f), 1.0f)", **self.functions}
        definitions = (
            f"__host__ __device__ inline float {name}(float x) {{ return {expression}; }}\n"
            for name, expression in functions.items()
        )
        entries = (f"- `{name}(x)` is `{functions[name]}`.\n" for name in self.documented)
        body = _SUM_OF_SQUARES if self.sums_squares else _WELFORD
        return {
            ".gitignore": "/build/\n",
            "CMakeLists.txt": _CMAKE,
            "README.md": "# tally\n\nStatistics for CUDA kernels.\n\n" + "".join(self.notes),
            "docs/functions.md": "# Functions\n\n" + "".join(entries),
            "include/tally/elementwise.cuh": "#pragma once\n\n" + "".join(definitions),
            "include/tally/moments.cuh": _MOMENTS.format(body=body),
            "src/tally.cu": _LIBRARY.format(moments_header=self.moments_header),
            "tests/on_the_cpu.h": _ON_THE_CPU,
            "tests/test_variance.cpp": _TEST,
            f"tests/data/{self.readings_file}": _READINGS,
        }
