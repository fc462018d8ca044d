// Control flow and data of many kinds, in few instructions.
__constant__ float gains[4] = {1, 2, 3, 4};
__device__ int table[4] = {9, 8, 7, 6};
__device__ int* chosen = &table[1];
__device__ int hits;
__device__ int misses;

__device__ __attribute__((noinline)) float lift(float x) { return x * x + 1; }

__global__ void gather(float* out, int i) {
  __shared__ float tile[64];
  const int digits[6] = {3, 1, 4, 1, 5, 9};
  tile[LANE] = gains[i] + digits[i] + "hello"[LANE];
  if (LANE > 3) {
    out[3] = lift(tile[i]);
  } else {
    hits = *chosen;
  }
}

__global__ void spell(int* out) { out[LANE] = "other text"[LANE]; }

__global__ void sweep(float* out, const float* in, int n) {
  float sum = 0;
  for (int k = LANE; k < n; k += 32) {
    if (in[k] > 0.5f) {
      sum += in[2 * k] * 3;
    } else if (k % 3 == 0) {
      out[k] = sum + in[k + 7];
    }
  }
  out[LANE] = sum / n;
}
