// Control flow and data of many kinds, in few instructions.
#include <cstdio>

__constant__ float gains[4] = {1, 2, 3, 4};
__constant__ float biases[4] = {5, 6, 7, 8};
__device__ int table[4] = {9, 8, 7, 6};
__device__ int* chosen = &table[1];
__device__ int hits;
__device__ int misses;

__global__ void __launch_bounds__(128, 2) gather(float* out, int i) {
  __shared__ float tile[64];
  tile[threadIdx.x] = biases[1] + gains[i];
  __syncthreads();
  out[0] = tile[i] + table[i];
  hits = 1;
  misses = *chosen;
}

__global__ void report(int i) { printf("got %d\n", i); }

__global__ void dispatch(double* out, int i) {
  double x = out[1];
  switch (i) {
    case 0: x *= 1.2345678; break;
    case 1: x /= out[2]; break;
    case 2: x += out[3]; break;
    case 3: x -= out[7]; out[9] = 1; break;
    case 4: out[4] = 2; break;
    case 5: out[11] = x; break;
    case 6: out[5] = x * x; break;
    case 7: out[15] = x * x * x; break;
  }
  out[0] = x;
}

__global__ void sweep(float4* out, const float* in, int n) {
  float sum = 0;
#pragma unroll 2
  for (int k = threadIdx.x; k < n; k += 32) {
    if (in[k] > 0.5f) {
      sum += in[2 * k] * 3;
    } else if (k % 3 == 0) {
      out[k] = make_float4(sum, k, 1, in[k + 7]);
    }
  }
  out[threadIdx.x].x = sum / n;
}
