#include <cstdint>
#define R4(p,i) "+f"(p[i]),"+f"(p[i+1]),"+f"(p[i+2]),"+f"(p[i+3])
__global__ void copies(const void* map, char* g, int x, int y) {
  extern __shared__ char tile[];
  __shared__ uint64_t barrier;
  unsigned s = __cvta_generic_to_shared(tile), b = __cvta_generic_to_shared(&barrier), done;
  uint64_t state, policy;
  asm volatile("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(done));
  if (done) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(b), "r"(x));
  asm volatile("fence.proxy.async;");
  asm volatile("prefetch.tensormap [%0];" :: "l"(map));
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 %0, [%1], %2;" : "=l"(state) : "r"(b), "r"(y));
  asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3}], [%2];" :: "r"(s), "l"(map), "r"(b), "r"(x));
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" :: "r"(s), "l"(map), "r"(b), "r"(x), "r"(y));
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, {%3, %4, %3}], [%2], %5;" :: "r"(s), "l"(map), "r"(b), "r"(x), "r"(y), "l"(policy));
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%3, %4, %3, %4}], [%2], %5;" :: "r"(s), "l"(map), "r"(b), "r"(x), "r"(y), "h"((short)y));
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %3, %4, %3}], [%2];" :: "r"(s), "l"(map), "r"(b), "r"(x), "r"(y));
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];" :: "r"(s), "l"(map), "r"(x), "r"(y));
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %2}], [%0];" :: "r"(s), "l"(map), "r"(x), "r"(y));
  asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%1, {%2, %3}], [%0];" :: "r"(s), "l"(map), "r"(x), "r"(y));
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" :: "l"(map), "r"(x), "r"(y));
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" :: "r"(s), "l"(g), "r"(x), "r"(b));
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%1], [%0], %2;" :: "r"(s), "l"(g), "r"(x));
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
  }
  asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(b));
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(b + x));
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(b));
  asm volatile("{.reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(done) : "r"(b), "l"(state));
  g[1] = done;
  do asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(done) : "r"(b), "r"(x));
  while (!done);
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u64 [%0], %1, [%2];" :: "r"(s + threadIdx.x), "l"(state), "r"(b));
  asm volatile("mbarrier.inval.shared.b64 [%0];" :: "r"(b));
}

#if __CUDA_ARCH__ == 900
__global__ void __launch_bounds__(128, 1) warpgroup(float* out, uint64_t a, uint64_t b, int n) {
  float d[8] = {};
  unsigned h[2] = {}, r = out[threadIdx.x], i[4] = {};
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  for (int k = 0; k < n; k++, a += 2, b += 2) {
    asm volatile("wgmma.fence.sync.aligned;");
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, 1, 1, 1, 0, 0;" : R4(d, 0), R4(d, 4) : "l"(a), "l"(b));
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%8,%8,%8}, %9, 1, 1, 1, 0;" : R4(d, 0), R4(d, 4) : "r"(r), "l"(b));
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k32.f32.e4m3.e4m3 {%0,%1,%2,%3,%4,%5,%6,%7}, %8, %9, 1, 1, 1;" : R4(d, 0), R4(d, 4) : "l"(a), "l"(b));
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%0,%1}, %2, %3, 1, 1, 1, 0, 0;" : "+r"(h[0]), "+r"(h[1]) : "l"(a), "l"(b));
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0,%1,%2,%3}, %4, %5, 1;" : "+r"(i[0]), "+r"(i[1]), "+r"(i[2]), "+r"(i[3]) : "l"(a), "l"(b));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  }
  for (int j = 0; j < 8; j++) out[j * 128 + threadIdx.x] = d[j] + h[j & 1] + i[j & 3];
  double* e = (double*)out + threadIdx.x;
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3},{%4,%4,%4,%4},{%4,%5},{%0,%1,%2,%3};" : "+d"(e[0]), "+d"(e[32]), "+d"(e[64]), "+d"(e[96]) : "d"(e[128]), "d"(e[160]));
}
#elif __CUDA_ARCH__ == 1000
__global__ void tensor_memory(float* out, uint64_t a, uint64_t b, unsigned shape) {
  __shared__ unsigned place;
  unsigned s = __cvta_generic_to_shared(&place);
  float d[8] = {};
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 64;" :: "r"(s) : "memory");
  unsigned t = place;
  asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 7; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p;}" :: "r"(t), "l"(a), "l"(b), "r"(shape));
  asm volatile("tcgen05.mma.cta_group::1.kind::f8f6f4 [%0], [%0+8], %1, %2, 1;" :: "r"(t), "l"(b), "r"(shape));
  asm volatile("tcgen05.mma.cta_group::1.kind::i8 [%0], %1, %2, %3, {%3,%3,%3,%3}, 1;" :: "r"(t), "l"(a), "l"(b), "r"(shape));
  asm volatile("tcgen05.mma.cta_group::1.kind::mxf4.block_scale [%0], %1, %2, %3, [%0+16], [%0+32], 1;" :: "r"(t), "l"(a), "l"(b), "r"(shape));
  asm volatile("tcgen05.cp.cta_group::1.128x256b [%0], %1;" :: "r"(t), "l"(a));
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" :: "r"(s));
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" :: "r"(s), "h"((short)shape));
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0,%1,%2,%3}, [%4];" : R4(d, 0) : "r"(t));
  asm volatile("tcgen05.ld.sync.aligned.16x256b.x1.b32 {%0,%1,%2,%3}, [%4];" : R4(d, 4) : "r"(t));
  asm volatile("tcgen05.wait::ld.sync.aligned;");
  asm volatile("tcgen05.st.sync.aligned.16x128b.x2.b32 [%4], {%0,%1,%2,%3};" : R4(d, 0) : "r"(t));
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;");
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 64;" :: "r"(t));
  uint64_t* pairs = (uint64_t*)out + threadIdx.x;
  asm volatile("fma.rn.f32x2 %0, %0, %1, %2; add.rn.f32x2 %0, %0, %1; mul.rn.f32x2 %0, %0, %2;" : "+l"(pairs[0]) : "l"(pairs[32]), "l"(pairs[64]));
  for (int j = 0; j < 8; j++) out[j * 128 + threadIdx.x] = d[j];
}
#endif
