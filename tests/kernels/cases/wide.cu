// Opcodes whose operands cover more than one register.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda;

template <class In, class Out>
__global__ void multiply(const In* a, const In* b, Out* c) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, In, wmma::row_major> x;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, In, wmma::col_major> y;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Out> z;
  __shared__ In tile[512];
  tile[threadIdx.x] = a[threadIdx.x];
  __syncthreads();
  wmma::load_matrix_sync(z, c, 16, wmma::mem_row_major);
  wmma::load_matrix_sync(x, tile, 16);
  wmma::load_matrix_sync(y, b, 16);
  wmma::mma_sync(z, x, y, z);
  wmma::store_matrix_sync(c, z, 16, wmma::mem_row_major);
}
template __global__ void multiply(const half*, const half*, float*);
template __global__ void multiply(const half*, const half*, half*);
template __global__ void multiply(const signed char*, const signed char*, int*);

__global__ void assorted(unsigned long long* p, int* q, double* d, float* f, half2* h, int** g) {
  __shared__ int s[64];
  __shared__ unsigned long long t[8];
  __shared__ float4 v[32];
  int i = threadIdx.x;
  __pipeline_memcpy_async(&v[i], f + 4 * i, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  q[1] = atomicAdd(q, i) + atomicCAS(q + 2, i, 3) + atomicCAS(s + 1, i, 4) + atomicMax(g[i], i);
  p[1] = atomicCAS(p, i, p[3]) + atomicAdd(p + i, p[4]) + atomicCAS(t + i, p[5], p[6]);
  atomicAdd(f + i, v[i ^ 1].y);
  d[4] = atomicAdd(d + 5, d[6]);
  *g[1] = *g[2];
  q[5] = __ballot_sync(~0u, i > 3) + __match_any_sync(~0u, p[9]) + __reduce_add_sync(~0u, i);
  q[6] = __popc(i) + __clz(i) + __syncthreads_count(i > 2) + __shfl_xor_sync(~0u, q[7], 1);
  p[8] = clock64() + (long long)d[9] + (unsigned long long)f[3] + p[11] / p[12];
  d[10] = rint(d[11]) + (double)p[10] + fmin(d[12], d[13]) + f[5] + q[8];
  f[9] = (float)d[14] + (float)p[13] + __half2float(h[3].x);
  h[0] = __hmax2(__hfma2(h[1], h[2], __floats2half2_rn(f[1], f[2])), h[5]);
}
