"""Each case is a bug and its fix. The step to the bug is named, and the step to the fix is not."""

import random
import re
from types import SimpleNamespace

import pytest
from review.pulls import Pull, found

from gpusleuth.formats.patches import Edit
from gpusleuth.review.change.source_file import SourceFile
from gpusleuth.review.gpu.checks import findings_in
from gpusleuth.review.gpu.surroundings import Surroundings
from gpusleuth.review.profile import load_profile

RULES = list(load_profile("cuda-hip", None).rules.values())
KERNEL = """\
template <int TILE>
__global__ void __launch_bounds__(256) scale(float *out, const float *in, int rows, size_t n) {
  __shared__ float tile[TILE];
  const int tid = threadIdx.x;
  %s
  out[0] = in[0];
}
"""
HOST = """\
void run(float *out, const float *in, int rows, int cols, int device, cudaStream_t stream) {
  validate(out);
  %s
  finish(out);
}
"""
LAUNCH = "scale<8><<<grid, 256, 0, stream>>>(out, in);"
GRID = "dim3 grid(rows);" + LAUNCH
#: `«bug¦fix»` marks where they differ.
CASES = {
    "divergent-barrier": [
        KERNEL % "if (tid < rows) { tile[tid] = 1; «__syncthreads(); }¦} __syncthreads();»",
        KERNEL % "int i = tid + 1; «if (i >= rows) return;¦» __syncthreads();",
        KERNEL % "for (int i = «tid¦0»; i < rows; i += 64) { __syncthreads(); }",
        KERNEL % "for (int i = 0; i < rows; ++i) { __syncthreads(); if (in[«tid¦i»] == 0) break; }",
        KERNEL % "auto all = cg::this_thread_block(); «if (tid < rows)¦» all.sync();",
        KERNEL % "CUDA_KERNEL_LOOP(i, rows) { f(i); «__syncthreads(); }¦} __syncthreads();»",
        "__device__ void f(int t) { «if (t < 32)¦» __syncthreads(); }\n" + KERNEL % "f(tid);",
        "__device__ void wait() { __syncthreads(); }\n" + KERNEL % "«if (tid / 32 == 0)¦» wait();",
    ],
    "missing-sync": [
        KERNEL % "tile[tid] = in[tid]; «¦__syncthreads();» out[tid] = tile[tid + 1];",
        KERNEL
        % "for (;;) { tile[tid] = 1; __syncthreads(); out[tid] = tile[0]; «¦__syncthreads();» }",
        KERNEL % "out[tid] = 1; «¦__syncthreads();» float next = out[tid + 1];",
        KERNEL % "fill(tid); «¦__syncthreads();» drain(tid);",
        KERNEL % "tile[tid] = 1; «__syncwarp¦__syncthreads»(); out[tid] = tile[0];",
        KERNEL % "«out[rows] += in[tid]¦atomicAdd(&out[rows], in[tid])»;",
        KERNEL % "out[1] = 1; «¦__threadfence();» out[2] = 1;",
        HOST % "cudaMemcpyAsync(out, in, 4, kind, stream); «¦cudaStreamSynchronize(stream);»",
    ],
    "index-overflow": [
        KERNEL % "out[«blockIdx.y¦static_cast<int64_t>(blockIdx.y)» * rows] = 1;",
        KERNEL % "const «int¦int64_t» row = blockIdx.x; out[row * rows + tid] = 1;",
        KERNEL % "out += static_cast<int64_t>(blockIdx.x« * rows)¦) * rows»;",
        KERNEL % "size_t i = «¦(size_t)»blockIdx.x * blockDim.x + tid;",
        KERNEL % "«int i = ¦size_t i = 1ull * »blockIdx.x * blockDim.x + tid; if (i < n) f();",
        KERNEL % "«lib::size_type¦int64_t» row = blockIdx.x; out[row * rows] = 1;",
        KERNEL % "«¦int64_t row = blockIdx.x;» out += «blockIdx.x¦row» * rows;",
        KERNEL % "for (; «offset + TILE <= rows¦rows - offset >= TILE»;) f();",
        "struct Params {\n  using index_t = «uint32_t¦int64_t»;\n  index_t stride;\n};\n",
        HOST % "«¦CHECK(rows * 1L * cols <= INT_MAX);»",
        HOST % "fill_kernel<float, «int¦int64_t»><<<1, 1, 0, stream>>>(out);",
    ],
    "grid-limit": [
        HOST % f"dim3 grid(1, «rows¦std::min(rows, 65535)»); {LAUNCH}",
        HOST % f"dim3 grid(«4, rows¦rows, 4»); {LAUNCH}",
        HOST % f"dim3 grid(«x.size(1), x.size(0)¦x.size(0) * x.size(1)»); {LAUNCH}",
        HOST % f"«dim3 grid(cols, rows)¦int grid = cols * rows»; {LAUNCH}",
        HOST % f"dim3 grid(«num_heads, num_tokens¦num_tokens, num_heads»); {LAUNCH}",
        HOST % "int threads = «cols¦std::min(cols, 512)»; scale<<<1, threads, 0, stream>>>(out);",
        KERNEL % "«int y = blockIdx.y;¦for (int y = blockIdx.y; y < rows; y += gridDim.y)» f(y);",
    ],
    "empty-launch": [
        HOST % f"«¦if (rows == 0) return;» {GRID}",
        HOST % f"dim3 grid(rows); «¦if (rows > 0)» {LAUNCH}",
    ],
    "unchecked-launch": [HOST % f"{GRID} «¦CHECK(cudaGetLastError());»"],
    "wrong-stream": [
        HOST % "scale<<<1, 256«¦, 0, stream»>>>(out, in);",
        HOST % "hipLaunchKernelGGL((scale<8, 2>), dim3(1), dim3(64), 0, «0¦stream», out);",
        HOST % "cudaMemset«(out, 0, 4)¦Async(out, 0, 4, stream)»;",
        HOST % "thrust::sort(«thrust::device¦thrust::cuda::par.on(stream)», out, out + rows);",
        HOST % "auto zero = make_scalar(0«¦, stream»);",
        "#define RUN(T) \\\n  scale<T><<<1, 1«¦, 0, stream»>>>(out)\n",
    ],
    "wrong-device": [
        HOST % f"«¦const c10::cuda::CUDAGuard guard(device);» {GRID}",
        HOST % "cudaGetDeviceProperties(&properties, «0¦device»);",
        HOST % "auto y = at::empty(4, at::device(«at::kCUDA¦x.device()»));",
        HOST % "auto queue = getCurrentCUDAStream(«¦device»);",
    ],
    "warp-size": [
        KERNEL % "int lane = tid % «32¦warpSize»;",
        KERNEL % "for (int by = «16¦warpSize / 2»; by > 0; by >>= 1) sum += __shfl_down(sum, by);",
        KERNEL % "«unsigned¦uint64_t» mask = __ballot(tid < rows);",
        "«#define WARP_SIZE 32¦»\n",
        "«¦#ifdef USE_ROCM\n#define WARP_SIZE warpSize\n#else\n»#define WARP_SIZE 32\n«¦#endif\n»",
    ],
}
ROUNDS = "for (int t = 0; t < rows; ++t) { %s = in[t]; __syncthreads(); %s }"
SUM = "for (int k = 0; k < TILE; ++k) sum += %s;"
NEW_BUGS = [
    ("missing-sync", KERNEL % ROUNDS % ("tile[tid]", SUM % "tile[k]")),
    ("missing-sync", KERNEL % "__syncthreads(); for (; o; o /= 2) tile[tid] += tile[tid + o];"),
    ("grid-limit", HOST % f"dim3 grid(4, num_tokens); {LAUNCH}"),
    ("wrong-stream", HOST % "cub::DeviceScan::ExclusiveSum(space, bytes, in, out, rows);"),
]
SOUND = [
    "__device__ void f(int t) { if (t < 32) __syncthreads(); }\n" + KERNEL % "f(rows);",
    KERNEL % "for (int i = tid * 4 + 1; i < tid * 4 + 4; ++i) tile[i] += tile[i - 1];",
    HOST % f"CHECK(num_tokens <= 32); dim3 grid(4, num_tokens); {LAUNCH}",
    HOST % "cub::DeviceScan::ExclusiveSum(space, bytes, in, out, rows, context.queue);",
    KERNEL % ROUNDS % ("tile[tid]", SUM % "tile[k]" + " __syncthreads();"),
    KERNEL % ROUNDS % ("tile[t % 2][tid]", SUM % "tile[t % 2][k]"),
    HOST % "cub::DeviceScan::ExclusiveSum(nullptr, bytes, in, out, rows);",
    KERNEL % "if (blockIdx.x >= rows) return; __syncthreads();",
    KERNEL % "for (int i = tid; i < rows; i += 64) { if (in[i] < 0) continue; } __syncthreads();",
    KERNEL % "for (int i = tid; i < TILE; i += 64) { __syncthreads(); }",
    KERNEL % "for (int i = tid; i < rows + tid; i += 64) { __syncthreads(); }",
    KERNEL % "if (__syncthreads_or(tid < rows)) { __syncthreads(); }",
    KERNEL % "auto f = [&] { if (tid > rows) return; g(); }; __syncthreads();",
    KERNEL % "int i = tid; i = rows; if (i) __syncthreads();",
    KERNEL % "__shared__ int go; if (!tid) go = in[tid]; __syncthreads(); if (go) __syncthreads();",
    KERNEL % "tile[tid] = 1; out[tid] = tile[tid]; // if (tid) __syncthreads();",
    KERNEL % "int64_t i = tid * 4; int64_t j = blockIdx.x * int64_t{TILE};",
    "void demo(float *out) { scale<<<1, 1>>>(out); }\n",
]
HARMLESS_CHANGES = [
    HOST % "int n = count«<A, OffsetT, B>¦»(); OffsetT total = rows;",
    HOST % "«to_host(out, stream)¦cudaMemcpyAsync(out, in, 4, 0, stream); stream.synchronize()»;",
    KERNEL % "tile[tid] = 1; «¦__syncthreads();» out[tid] = tile[tid];",
    KERNEL % "tile[tid] = 1; __syncthreads(); int a = 2; «¦__syncthreads();» out[tid] = tile[a];",
    "__device__ void load(int *smem) { f(smem); __syncthreads(); }\n"
    + KERNEL % "load(tile); «¦__syncthreads();» scan(tile);",
    KERNEL
    % "__shared__ «struct¦union» { A a; B b; } smem; f(smem.a); «¦__syncthreads();» g(smem.b);",
    KERNEL % "«int flag = atomicAdd(flags, 0)¦__threadfence(); int flag = *flags»;",
    HOST % "«¦if (rows == 0) return;» scale<<<1, 256, 0, stream>>>(out);",
    HOST % "«int¦size_t» total = std::min<size_t>(size - offset, cols);",
    KERNEL % "tile[tid] = 1; __syncthreads(); «¦__syncthreads();» out[tid] = tile[0];",
    KERNEL % "tile[tid] = 1; «block.sync()¦__syncthreads()»; out[tid] = tile[0];",
    KERNEL % "tile[tid] = 1; «team_barrier()¦__syncthreads()»; out[tid] = tile[0];",
    KERNEL % "«int¦size_t» lane = tid % 8; out[lane * 4] = 1;",
    KERNEL % "if (tid < rows) { __syncthreads(); f(«1¦2»); }",
    HOST % f"«if (!rows)¦if (rows == 0)» return; {GRID}",
    HOST % f"«use_device(device)¦cudaSetDevice(device)»; {GRID}",
]


def sides(case):
    return [re.sub("«(.*?)¦(.*?)»", side, case, flags=re.DOTALL) for side in (r"\1", r"\2")]


def comments(before, after, path="scale.hip", title=""):
    """As if every line had been rewritten, which spares a repository for each case."""
    old, new = before.encode(), after.encode()
    lines = new.splitlines(keepends=True)
    file = SimpleNamespace(path=path, text=new, old_text=old, edits=[Edit(1, lines, [old])])
    file.added = file.anchors = range(1, len(lines) + 2)
    head = SimpleNamespace(entries=[path], grep=lambda *_: [("types.h", b"using size_type = int;")])
    around = Surroundings(SimpleNamespace(files={path: file}, head=head, title=title, commits=[]))
    reported = findings_in(file, SourceFile(path, new), RULES, around)
    return {finding.rule for finding, is_doubtful in reported if not is_doubtful}


@pytest.mark.parametrize(("rule", "case"), [(r, c) for r, cases in CASES.items() for c in cases])
def test_the_bug_is_named_and_its_fix_is_not(rule, case):
    bug, fix = sides(case)
    assert comments(fix, bug) == {rule}
    assert comments(bug, fix) == set()


@pytest.mark.parametrize(("rule", "code"), NEW_BUGS)
def test_a_bug_in_new_code_is_named(rule, code):
    assert comments("", code) == {rule}


def test_the_authors_word_excuses_a_removal_but_not_a_race_in_plain_sight():
    title = "Remove a redundant __syncthreads"
    unseen = sides(KERNEL % "fill(tid); «¦__syncthreads();» drain(tid);")[::-1]
    assert comments(*unseen, title=title) == set()
    assert comments(*unseen, title="Revert the extra barrier") == {"missing-sync"}
    assert comments(*sides(CASES["missing-sync"][0])[::-1], title=title) == {"missing-sync"}


@pytest.mark.parametrize("code", SOUND)
def test_sound_code_gets_no_comment(code):
    assert comments("", code) == set()


@pytest.mark.parametrize("case", HARMLESS_CHANGES)
def test_a_harmless_change_gets_no_comment(case):
    after, before = sides(case)
    assert comments(before, after) == set()


def test_32_lanes_are_right_for_nvidia():
    assert comments("", "#define WARP_SIZE 32\n", "scale.cu") == set()


def test_broken_code_is_survived_and_unchanged_code_is_silent():
    chance = random.Random(1)
    cases = [case for listed in CASES.values() for case in listed]
    for _ in range(200):
        bug, fix = sides(chance.choice(cases))
        tokens = re.findall(r"\w+|.|\n", bug)
        for _ in range(3):
            tokens[chance.randrange(len(tokens))] = chance.choice([*"(){}[]<>;,*@#", "", "do"])
        broken = "".join(tokens)
        assert comments(fix, broken) | comments(broken, fix) <= CASES.keys()
        assert comments(broken, broken) == set()


def test_a_new_kernel_is_blocked_with_a_comment_on_each_bug(repo):
    code = KERNEL % (
        "int i = blockIdx.x * blockDim.x + tid;\n  if (i < n) {\n    tile[tid] = in[i];\n"
        "    __syncthreads();\n  }"
    )
    pull = Pull(repo)
    pull.commit("Add a kernel", {"scale.cu": code})
    result = pull.review(profile="cuda-hip")
    assert found(result) == [
        ("divergent-barrier", "scale.cu", 8),
        ("index-overflow", "scale.cu", 5),
    ]
    assert result.answer.verdict == "REQUEST_CHANGES"
    assert "`i < n`" in result.answer.inline_comments[0].body


def test_a_removal_is_reported_beside_the_gap(repo):
    bug, fix = sides(CASES["missing-sync"][0].replace("«", "\n«").replace("» ", "»\n"))
    pull = Pull(repo, {"scale.cu": fix})
    pull.commit("Drop the barrier", {"scale.cu": bug.replace("\n\n", "\n")})
    assert found(pull.review(profile="cuda-hip")) == [("missing-sync", "scale.cu", 6)]
