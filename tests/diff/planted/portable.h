// Lets one source build with nvcc, and with clang for AMD without the HIP headers.
// AFTER is 0 or 1, and selects the side of each edit.
#if AFTER
#define EDIT(before, after) after
#else
#define EDIT(before, after) before
#endif
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(count) PRAGMA(unroll count)
#define KERNEL extern "C" __global__ void

#ifdef __HIP__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __syncthreads() __builtin_amdgcn_s_barrier()
#define LANE int(__builtin_amdgcn_workitem_id_x())
#define BLOCK int(__builtin_amdgcn_workgroup_id_x())
#define THREADS int(__builtin_amdgcn_workgroup_size_x())
#define FEW_REGISTERS __attribute__((amdgpu_num_vgpr(16)))
#define BOUND(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define FAST_DIVIDE(a, b) ((a) * __builtin_amdgcn_rcpf(b))
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) float2 { float x, y; };

__device__ inline void multiply_tiles(float (&sums)[4], float a, float b) {
  using Four = float __attribute__((ext_vector_type(4)));
  Four c = {sums[0], sums[1], sums[2], sums[3]};
  c = __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, 0, 0, 0);
  for (int i = 0; i < 4; i++) sums[i] = c[i];
}
#else
#define LANE int(threadIdx.x)
#define BLOCK int(blockIdx.x)
#define THREADS int(blockDim.x)
#define FEW_REGISTERS __maxnreg__(32)
#define BOUND(threads) __launch_bounds__(threads)
#define FAST_DIVIDE(a, b) __fdividef(a, b)

__device__ inline void multiply_tiles(float (&sums)[4], float a, float b) {
  asm("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3},{%4,%4},{%5},{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(__float_as_uint(a)), "r"(__float_as_uint(b)));
}
#endif

#define INDEX (BLOCK * THREADS + LANE)
