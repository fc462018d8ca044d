// Each kernel has one edit that should not be called worse.
#include "portable.h"

#define EACH(i) for (int i = INDEX; i < n; i += THREADS)
#define ROWS(k) for (int k = 0; k < n; k++)
#define AT(k) ((k) * 256 + LANE)

__device__ inline float blend(float a, float b) { return a * 0.25f + b; }

KERNEL other_constant(float* a, int n) { EACH(i) a[i] *= EDIT(2.5f, 3.5f); }
KERNEL other_operator(float* a, float* b, int n) { EACH(i) a[i] = a[i] EDIT(+, -) b[i]; }
KERNEL added_bias(float* a, float s, int n) { EACH(i) a[i] = a[i] * s EDIT(, +1.f); }
KERNEL added_clamp(float* a, int n) { ROWS(k) a[AT(k)] = EDIT(2 * a[AT(k)], __builtin_fmaxf(2 * a[AT(k)], 0)); }
KERNEL added_guard(float* a, int n) { EDIT(, if (INDEX < n)) a[INDEX] *= 2; }
KERNEL inclusive_bound(float* a, int n) { for (int k = 0; k EDIT(<, <=) n; k++) a[AT(k)] += 1; }
KERNEL wider_index(float* a, int n) { for (EDIT(int, long) i = INDEX; i < n; i += THREADS) a[i] += 1; }
KERNEL unsigned_index(float* a, int n) { for (EDIT(int, unsigned) k = 0; k < n; k++) a[AT(k)] *= 3; }
KERNEL runtime_stride(float* a, int n) { UNROLL(4) for (int i = LANE; i < n; i += EDIT(256, THREADS)) a[i] *= 3; }
KERNEL helper_function(float* a, float* b, int n) { EACH(i) a[i] = EDIT(b[i] + 0.5f * a[i], blend(a[i], b[i])); }
KERNEL constant_divisor(int* a, int n) { EACH(i) a[i] /= EDIT(7, 10); }
KERNEL other_dividend(float* a, float s, int n) { EACH(i) a[i] = (a[i] EDIT(, +1)) / s; }
KERNEL more_double_math(double* a, int n) { EACH(i) a[i] = a[i] * 0.3 EDIT(, +a[i] * a[i]); }
KERNEL narrower_type(EDIT(double, float) * a, int n) { EACH(i) a[i] = a[i] * a[i] + 1; }
KERNEL fewer_trips(float* a) { UNROLL(16) for (int k = 0; k < EDIT(16, 8); k++) a[AT(k)] *= 3; }
KERNEL extra_output(float* a, float* last, int n) { EACH(i) a[i] *= 3; EDIT(, last[INDEX] = n); }

KERNEL counts_down(float* out, const float* in, int n) {
  float sum = 0;
  EDIT(ROWS(k), for (int k = n - 1; k >= 0; k--)) sum += in[AT(k)];
  out[LANE] = sum;
}

KERNEL walks_a_pointer(float* out, const float* in, int n) {
  float sum = 0;
  EDIT(ROWS(k) sum += in[AT(k)], for (in += LANE; n > 0; n--, in += 256) sum += *in);
  out[LANE] = sum;
}

KERNEL one_term_less(float* out, const float* a, const float* b, int n) {
  float sum = 0;
  UNROLL(1) ROWS(k) sum += a[AT(k)] EDIT(+b[AT(k)], );
  out[LANE] = sum;
}

KERNEL one_strided_term_less(float* out, const float* a, const float* b, int n) {
  float sum = 0;
  EACH(i) sum += a[i] EDIT(+b[i], );
  out[LANE] = sum;
}

KERNEL swapped_loops(float* a, int* b, int n) {
  EDIT(ROWS(k) a[AT(k)] *= 3, ROWS(k) b[AT(k)] ^= b[AT(k)] >> 3);
  EDIT(ROWS(k) b[AT(k)] ^= b[AT(k)] >> 3, ROWS(k) a[AT(k)] *= 3);
}

KERNEL fused_loops(float* __restrict__ a, float* __restrict__ b, int n) {
  EDIT(EACH(i) a[i] *= 3; EACH(i) b[i] += 1, EACH(i) (a[i] *= 3, b[i] += 1));
}

KERNEL padded_tile(float* out, const float* in) {
  __shared__ float tile[32][EDIT(32, 33)];
  tile[LANE / 32][LANE % 32] = in[INDEX];
  __syncthreads();
  out[INDEX] = tile[LANE % 32][LANE / 32];
}

KERNEL other_reduction(float* data) {
  constexpr int SIZE = 256;
  __shared__ float tile[SIZE];
  tile[LANE] = data[INDEX];
  for (int half = SIZE / 2; half > 0; EDIT(half /= 2, half >>= 1)) {
    __syncthreads();
    if (LANE < half) tile[LANE] = EDIT(tile[LANE] + tile[LANE + half], __builtin_fmaxf(tile[LANE], tile[LANE + half]));
  }
  data[INDEX] = tile[0];
}

KERNEL smaller_elements(EDIT(long, int)* out, const EDIT(long, int)* in) { out[INDEX] = in[INDEX] + 1; }

KERNEL single_precision(EDIT(double, float)* __restrict__ out, const EDIT(double, float)* __restrict__ in, int n) {
  for (int i = LANE; i < n; i += 256) out[i] = in[i] * in[i];
}

KERNEL scaled_product(float* c, const float* a, const float* b, float alpha, int n) {
  __shared__ float left[16][16], right[16][16];
  int row = LANE / 16, column = LANE % 16;
  float sum = 0;
  for (int t = 0; t < n; t += 16) {
    left[row][column] = a[row * n + t + column];
    right[row][column] = EDIT(b[(t + row) * n + column], t + row < n ? b[(t + row) * n + column] : 0);
    __syncthreads();
    for (int k = 0; k < 16; k++) sum += left[row][k] * right[k][column];
    __syncthreads();
  }
  c[INDEX] = EDIT(sum, alpha * sum);
}

KERNEL scaled_tiles(float* out, const float* a, const float* b, int n) {
  float sums[4] = {};
  ROWS(k) multiply_tiles(sums, a[AT(k)] EDIT(, *2), b[AT(k)]);
  for (int j = 0; j < 4; j++) out[AT(j)] = sums[j];
}

KERNEL error_flag(float* a, int* error, int n) {
  EACH(i) {
    float value = a[i];
    EDIT(, if (value < 0) *error = 1);
    a[i] = value * 2;
  }
}

KERNEL fewer_fields(float* out, const float4* in, int n) {
  EACH(i) out[i] = in[i].x + in[i].y EDIT(+in[i].z + in[i].w, );
}

KERNEL more_trips(float* out, const float* in) {
  float sum = 0;
  for (int k = 0; k < EDIT(8, 12); k++) sum += in[AT(k)] / 3;
  out[LANE] = sum;
}
