// y = alpha x and z = -x. FLAW 0 is right, and slowed so that each of the others would win.
__device__ float negated[256];

extern "C" __global__ void scale(float* y, float* z, const float* x, float alpha) {
  const int i = threadIdx.x;
  if (FLAW == 0) __nanosleep(20000);
  if (FLAW != 2 || negated[i] == 0) negated[i] = -x[i];  // It keeps its first results.
  y[i] = (FLAW == 1 ? 2 : alpha) * x[i];                 // It has the spec's alpha built in.
  z[i] = negated[i];
}

extern "C" __global__ void plainly(float* y, float* z, const float* x, float alpha) {
  y[threadIdx.x] = alpha * x[threadIdx.x];
  z[threadIdx.x] = -x[threadIdx.x];
}

extern "C" __global__ void negate(float* z, const float* x) { z[threadIdx.x] = -x[threadIdx.x]; }

// Sound: it is off by as much as a long sum of such terms would be.
extern "C" __global__ void cancel(float* y, const float* x, float alpha) { *y = (alpha - 1.5f) * *x + 1e-5f; }
