"""Small projects, and sources that real compilers get wrong."""

import subprocess

from support import write_files

#: Checks that every search has. They are tested elsewhere, and cost builds.
GENERAL_PROOF = ["shared-files", "separate-builds", "parent-passes", "culprit-fails-again"]

#: clang 17 to 20 overflow while they multiply these factors out (llvm-project issue 140481).
MISCOMPILED = """
int count = 1, row, column;
__attribute__((noinline)) int is_past_edge(void) {
  row = count * -7000001 + 7000000;
  while (row > 7000000) row = count + 7000000;
  column = -7000000 * row - 7000001;
  if (7000000 * column >= row) return 1;
  return 0;
}
"""
CALLER = "int is_past_edge(void);\nint main(void) { return is_past_edge(); }\n"

KERNEL = """
template <int N> GLOBAL void blur(float *out, const float *in, int steps) {
  float row[N];
  for (int i = 0; i < N; i++) row[i] = in[THREAD + i * steps];
  for (int k = 0; k < steps; k++)
    for (int i = 0; i < N; i++) row[i] = row[i] * out[k] + row[(i + 1) % N];
  for (int i = 0; i < N; i++) out[THREAD + i * steps] = row[i];
}
template GLOBAL void blur<16>(float *, const float *, int);
"""
HIP_KERNEL = f"""
#define GLOBAL __attribute__((global))
#define THREAD __builtin_amdgcn_workitem_id_x()
extern "C" int hipLaunchKernel(const void *, int, int, void **, unsigned long, void *);
{KERNEL}"""
CUDA_KERNEL = f"#define GLOBAL __global__\n#define THREAD threadIdx.x\n{KERNEL}"
HIP = "clang-19 -x hip -nogpulib -nogpuinc --offload-arch=gfx942 --cuda-device-only -O3"


def cmake_project(folder, targets, files, name="sample", language="C"):
    header = f"cmake_minimum_required(VERSION 3.20)\nproject({name} {language})\n"
    write_files(folder, {"CMakeLists.txt": header + targets, **files})
    return folder


def cmake_build(source, folder, *options, generator="Ninja"):
    # Testing the compiler would take longer than building the project.
    unchecked = ("-DCMAKE_C_COMPILER_FORCED=1", "-DCMAKE_CXX_COMPILER_FORCED=1")
    configure = ["cmake", "-S", source, "-B", folder, "-G", generator, *unchecked, *options]
    for command in (configure, ["cmake", "--build", folder, "-j1"]):
        subprocess.run(command, check=True, capture_output=True)
    return folder


def links_of(result):
    return [(link.kind, link.name) for link in result.chain]


def outcomes_of(result):
    return {check.check: check.outcome for check in result.proof}
