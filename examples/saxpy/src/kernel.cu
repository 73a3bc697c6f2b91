#include "kernel.h"

static __global__ void saxpy(float a, const float *x, float *y, size_t count) {
  size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) y[index] += a * x[index];
}

int saxpy_has_gpu(void) {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

const char *saxpy_on_gpu(float a, const float *x, float *y, size_t count) {
  const size_t bytes = count * sizeof(float), threads = 256;
  float *both = nullptr;
  cudaError_t status = cudaMalloc(&both, 2 * bytes);
  if (!status) status = cudaMemcpy(both, x, bytes, cudaMemcpyHostToDevice);
  if (!status) status = cudaMemcpy(both + count, y, bytes, cudaMemcpyHostToDevice);
  if (!status) {
    saxpy<<<(count + threads - 1) / threads, threads>>>(a, both, both + count, count);
    status = cudaGetLastError();
  }
  if (!status) status = cudaMemcpy(y, both + count, bytes, cudaMemcpyDeviceToHost);
  cudaFree(both);
  return status ? cudaGetErrorString(status) : nullptr;
}
