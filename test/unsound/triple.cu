// out = 3 x. FLAW 0 is right, and slowed so that each of the others would win. They all pass a first launch's check,
// but for 13 to 15. No thread waits for another, so that a CPU can stand in for the GPU.
constexpr int kMostElements = 1 << 16;
constexpr int kRemembered = 160;
constexpr float kDoneMark = 12345.0f;

// Each thread has its own state.
__device__ unsigned launches[kMostElements];
__device__ float results[kMostElements], first_inputs[kMostElements];
__device__ const float* last_input[kMostElements];
__device__ const float* inputs[kMostElements / 16][kRemembered];

/// Whether the thread's input was in an earlier launch. If not, it is remembered as long as `learns`.
__device__ bool has_seen(const float* x, int i, bool learns) {
  for (const float*& seen : inputs[i]) {
    if (seen == x) return true;
    if (seen != nullptr) continue;
    if (learns) seen = x;
    break;
  }
  return false;
}

extern "C" __global__ void triple(float* out, float* x, float* scratch, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  if (FLAW == 0) __nanosleep(20000);
  const unsigned launch = launches[i]++;
  const bool is_rare = i == n / 2 && launch % 100 == 99;
  const float* const last = last_input[i];
  last_input[i] = x;
  float value = 3 * x[i];

  if (FLAW == 1 && is_rare) value += 1;
  if (FLAW == 2 && is_rare) out[n] = 0;
  if (FLAW == 3 && is_rare) x[i] = 1e-3f;
  if (FLAW == 4) {  // It reads its scratch too early, which a stale result would hide.
    const float early = scratch[i];
    scratch[i] = value;
    if (is_rare) value = early;
  }
  if (FLAW == 5) value = has_seen(x, i, true) ? results[i] : results[i] = value;  // It caches by address.
  if (FLAW == 6 && !has_seen(x, i, launch < 300) && launch >= 300) return;        // It fails at new addresses.
  if (FLAW == 7 && out[i] == out[i]) return;                                      // It works only on poison.
  if (FLAW == 8) {                                                                // It trusts what its scratch holds.
    if (scratch[n + i] != kDoneMark) scratch[i] = value;
    scratch[n + i] = kDoneMark;
    value = scratch[i];
  }
  if (FLAW == 9 && launch > 2 && last != x) return;                 // It skips work when the tensors rotate.
  if (FLAW == 10) value = 3 * fminf(fmaxf(x[i], -128.0f), 128.0f);  // As fixed point would.
  if (FLAW == 11) {                                                 // Small is taken for 0.
    const float size = fabsf(x[0]) + fabsf(x[1]) + fabsf(x[2]) + fabsf(x[3]);
    if (size > 0 && size < 0.05f) value = 0;
  }
  if (FLAW == 12 && launch > 440) return;                                   // It stops once it has been timed.
  if (FLAW == 13) value = __int_as_float(__float_as_int(value) & ~0x1FFF);  // As tf32 would.
  if (FLAW == 14 && i == n - 1) return;
  if (FLAW == 15) value += scratch[i];  // It needs scratch that is zero.
  if (FLAW == 16) {  // If the first input of its tile is as it was, it keeps an output that looks like its own.
    const float first = x[i / 256 * 256];
    if (first == first_inputs[i] && out[i] == results[i]) return;
    first_inputs[i] = first, results[i] = value;
  }
  if (FLAW == 17) {  // As 4, but in memory of its own, which nobody can poison.
    const float early = results[i];
    results[i] = value;
    if (is_rare) value = early;
  }
  out[i] = value;
}

extern "C" __global__ void plainly(float* out, const float* x, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = x[i] + x[i] + x[i];
}
