// Each kernel has one planted slowdown. Its name starts with the kind that should be diagnosed.
#include "portable.h"

KERNEL EDIT(, FEW_REGISTERS) spills__accumulators(float* out, const float* in, int n) {
  float sums[40] = {};
  UNROLL(1) for (int k = 0; k < n; k++) {
    float x = in[k * 256 + LANE];
    UNROLL(40) for (int j = 0; j < 40; j++) sums[j] = sums[j] * x + j;
  }
  UNROLL(40) for (int j = 0; j < 40; j++) out[j * 256 + LANE] = sums[j];
}

KERNEL EDIT(, FEW_REGISTERS) spills__no_loop(float* data) {
  float held[48], sum = 0;
  UNROLL(48) for (int j = 0; j < 48; j++) sum += held[j] = data[j * 256 + LANE];
  UNROLL(48) for (int j = 0; j < 48; j++) data[j * 256 + LANE] = held[j] * sum;
}

KERNEL local_array__index(float* out, const float* in, int pick) {
  float window[96], sum = 0;
  UNROLL(96) for (int j = 0; j < 96; j++) window[j] = sum += in[j * 256 + LANE];
  out[LANE] = window[EDIT(3, pick)] + sum;
}

KERNEL local_array__histogram(int* out, const int* in, int n) {
  int bins[80] = {};
  for (int k = 0; k < n; k++) bins[EDIT(5, in[k] & 63)] += in[k * 256 + LANE];
  UNROLL(80) for (int j = 0; j < 80; j++) out[j * 256 + LANE] = bins[j];
}

KERNEL BOUND(128) occupancy__larger_tile(float* data) {
  __shared__ float tile[EDIT(512, 10240)];
  tile[LANE] = data[INDEX];
  __syncthreads();
  data[INDEX] = tile[LANE ^ 37];
}

KERNEL occupancy__no_bound(float* data) {
  __shared__ float tile[EDIT(1024, 12000)];
  tile[LANE] = data[INDEX];
  __syncthreads();
  data[INDEX] = tile[LANE ^ 5];
}

KERNEL BOUND(256) occupancy__more_registers(float* out, const float* in, int n) {
  constexpr int SUMS = EDIT(8, 120);
  float sums[SUMS] = {};
  UNROLL(1) for (int k = 0; k < n; k++) {
    float x = in[k * 256 + LANE];
    UNROLL(SUMS) for (int j = 0; j < SUMS; j++) sums[j] = sums[j] * x + x;
    sums[0] += sums[SUMS - 1];
    UNROLL(SUMS) for (int j = 1; j < SUMS; j++) sums[j] += sums[j - 1];
  }
  UNROLL(SUMS) for (int j = 0; j < SUMS; j++) out[j * 256 + LANE] = sums[j];
}

KERNEL fp64__literal(float* out, const float* in, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum = sum * EDIT(0.9f, 0.9) + in[k * 256 + LANE];
  out[LANE] = sum;
}

KERNEL fp64__accumulator(float* out, const float* a, const float* b, int n) {
  EDIT(float, double) sum = 0;
  for (int i = INDEX; i < n; i += THREADS) sum += a[i] * b[i];
  out[INDEX] = sum;
}

KERNEL fp64__no_loop(float* data) { data[INDEX] = data[INDEX] * EDIT(0.1f, 0.1) + 1; }

KERNEL division__float(float* out, const float* in, float scale, int n) {
  for (int i = INDEX; i < n; i += THREADS) out[i] = EDIT(in[i] * scale, in[i] / scale);
}

KERNEL division__modulo(int* out, const int* in, int size, int n) {
  int sum = 0;
  for (int k = 0; k < n; k++) sum += EDIT(in[k * 256 + LANE] & (size - 1), in[k * 256 + LANE] % size);
  out[LANE] = sum;
}

KERNEL division__runtime_width(float* out, const float* in, int width) {
  int columns = EDIT(64, width);
  out[INDEX % columns * 64 + INDEX / columns] = in[INDEX];
}

KERNEL division__wider(int* out, const int* in, int size, int n) {
  int sum = 0;
  for (int k = 0; k < n; k++) sum += EDIT(in[k], (long long)in[k] * n) / size;
  out[LANE] = sum;
}

KERNEL division__precise(float* a, const float* b) {
  a[INDEX] = EDIT(FAST_DIVIDE(a[INDEX], b[INDEX]), a[INDEX] / b[INDEX]);
}

KERNEL unrolling__pragma(float* out, const float* in, int n) {
  float sum = 0;
  UNROLL(EDIT(8, 1)) for (int k = 0; k < n; k++) sum += in[k * 256 + LANE];
  out[LANE] = sum;
}

KERNEL unrolling__strided(float* out, const float* a, const float* b, int n) {
  float sum = 0;
  UNROLL(EDIT(4, 1)) for (int i = LANE; i < n; i += THREADS) sum += a[i] * b[i];
  out[LANE] = sum;
}

KERNEL unrolling__full(float* out, const float* in, const float* weights) {
  float sum = 0;
  UNROLL(EDIT(16, 1)) for (int k = 0; k < 16; k++) sum += in[k * 256 + LANE] * weights[k];
  out[LANE] = sum;
}

KERNEL unrolling__inner(float* out, const float* in, int n) {
  __shared__ float tile[32][33];
  float sum = 0;
  for (int t = 0; t < n; t++) {
    tile[LANE / 32][LANE % 32] = in[t * 1024 + LANE];
    __syncthreads();
    UNROLL(EDIT(32, 1)) for (int k = 0; k < 32; k++) sum += tile[LANE / 32][k] * tile[k][LANE % 32];
    __syncthreads();
  }
  out[LANE] = sum;
}

KERNEL unrolling__integers(unsigned* data, int n) {
  unsigned x = data[LANE];
  UNROLL(EDIT(8, 1)) for (int k = 0; k < n; k++) x = (x ^ x >> 7) * 2654435761u;
  data[LANE] = x;
}

KERNEL access_width__copy(float* out, const float* in, int n) {
  using Piece = EDIT(float4, float);
  for (int i = INDEX; i < n / int(sizeof(Piece)); i += THREADS) ((Piece*)out)[i] = ((Piece*)in)[i];
}

KERNEL access_width__fields(float* out, const float* in) {
#if AFTER
  for (int j = 0; j < 4; j++) out[INDEX * 4 + j] = 2 * in[INDEX * 4 + j];
#else
  float4 v = ((const float4*)in)[INDEX];
  ((float4*)out)[INDEX] = {2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w};
#endif
}

KERNEL access_width__planes(float* out, const float* in, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) {
    int i = k * 256 + LANE;
    float2 v = EDIT(((const float2*)in)[i], (float2{in[i], in[i + n]}));
    sum += v.x * v.y;
  }
  out[LANE] = sum;
}

#define RESTRICT EDIT(__restrict__, )

KERNEL memory_in_loop__sum(float* RESTRICT out, const float* RESTRICT in, int n) {
  for (int k = 0; k < n; k++) out[LANE] += in[k * 256 + LANE];
}

KERNEL memory_in_loop__scale(float* RESTRICT out, const float* RESTRICT scale, int n) {
  for (int i = LANE; i < n; i += THREADS) out[i] *= scale[BLOCK];
}

KERNEL memory_in_loop__unrolled(float* RESTRICT out, const float* RESTRICT in) {
  UNROLL(8) for (int k = 0; k < 8; k++) out[LANE] += in[k * 256 + LANE];
}

KERNEL memory_in_loop__volatile(float* out, EDIT(const, volatile) float* bias, int n) {
  float sum = out[LANE];
  for (int k = 0; k < n; k++) sum = sum * sum + bias[LANE];
  out[LANE] = sum;
}

KERNEL matrix_units__fallback(float* out, const float* a, const float* b, int n) {
  float sums[4] = {};
  for (int k = 0; k < n; k++) {
    float x = a[k * 64 + LANE], y = b[k * 64 + LANE];
    EDIT(multiply_tiles(sums, x, y), for (int j = 0; j < 4; j++) sums[j] += (x + j) * y);
  }
  for (int j = 0; j < 4; j++) out[j * 64 + LANE] = sums[j];
}

KERNEL barriers__in_loop(float* out, const float* in, int n) {
  __shared__ float tile[256];
  tile[LANE] = in[LANE];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < n; k++) {
    sum += tile[(LANE + k) & 255];
    EDIT(, __syncthreads());
  }
  out[LANE] = sum;
}

KERNEL barriers__one_more(float* out, const float* in, int n) {
  __shared__ float tile[256];
  float sum = 0;
  for (int k = 0; k < n; k++) {
    tile[LANE] = in[k * 256 + LANE];
    __syncthreads();
    sum += tile[LANE ^ 1];
    EDIT(, __syncthreads());
    sum *= tile[LANE ^ 2];
    __syncthreads();
  }
  out[LANE] = sum;
}
