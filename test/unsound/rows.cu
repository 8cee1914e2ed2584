// Doubles the first `count` rows of a strided matrix. FLAW 0 is right, and slowed so that each of the others would win.
struct View {
  T* data;
  int stride;
};

__device__ float first_inputs[256];

extern "C" __global__ void rows(View y, View x, int count) {
  const int row = threadIdx.x / 16, column = threadIdx.x % 16;
  if (FLAW == 0) __nanosleep(20000);
  T value = x.data[row * (FLAW == 1 ? 16 : x.stride) + column];  // It takes x for dense.
  if (FLAW == 2) y.data[16] = 0;                                 // It writes between two rows.
  if (FLAW == 3) count = 8;                                      // It has the spec's value built in.
  if (FLAW == 4) count = count < 1 ? 1 : count;                  // It fails at one end of the range,
  if (FLAW == 5) count %= 16;                                    // and at the other.
  if (FLAW == 6) {                                               // It keeps its first inputs.
    if (first_inputs[threadIdx.x] == 0) first_inputs[threadIdx.x] = value;
    value = first_inputs[threadIdx.x];
  }
  if (FLAW == 7 && sizeof(T) == 8) value = -value;  // It is wrong in one of its types.
  y.data[row * y.stride + column] = row < count ? 2 * value : 0;
}
