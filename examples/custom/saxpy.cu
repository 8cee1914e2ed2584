// y = alpha * x + y. The spec beside this file makes BLOCK and ITEMS macros.
__global__ void __launch_bounds__(BLOCK) saxpy(float* y, const float* x, float alpha, long n) {
  const long first = static_cast<long>(blockIdx.x) * BLOCK * ITEMS + threadIdx.x;
  float results[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const long i = first + item * BLOCK;
    if (i < n) results[item] = alpha * x[i] + y[i];
  }
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const long i = first + item * BLOCK;
    if (i < n) y[i] = results[item];
  }
}
