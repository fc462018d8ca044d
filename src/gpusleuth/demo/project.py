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
target_link_libraries(test_variance PRIVATE tally)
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

float variance_on_host(const float* samples, int count) {{ return variance(samples, count); }}
"""

_TEST = """\
#include <cmath>
#include <cstdio>
#include <fstream>
#include <vector>

float variance_on_host(const float* samples, int count);

int main() {
  std::ifstream file("tests/data/readings.txt");
  if (!file) {
    std::puts("error: cannot open the sensor readings");
    return 1;
  }
  std::vector<float> readings;
  for (float reading; file >> reading;) readings.push_back(reading);

  double mean = 0, expected = 0;
  for (float reading : readings) mean += double(reading) / readings.size();
  for (float reading : readings) expected += std::pow(reading - mean, 2) / readings.size();

  float actual = variance_on_host(readings.data(), readings.size());
  if (std::fabs(actual - expected) > 0.01 * expected) {
    std::printf("error: variance is %g, expected %g\\n", actual, expected);
    return 1;
  }
  std::puts("the variance agrees");
}
"""

_READINGS = "".join(f"{4096 + (n * 37 % 101) / 100:.2f}\n" for n in range(256))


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
            "tests/test_variance.cpp": _TEST,
            f"tests/data/{self.readings_file}": _READINGS,
        }
