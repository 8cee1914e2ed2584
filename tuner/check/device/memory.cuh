// The kernels that fill memory, notice when it changes, and clear the way for a timing.
#pragma once

#include "tuner/check/device/numbers.cuh"

namespace warptune::reference {

inline Index first_item() { return Index{blockIdx.x} * kThreads + threadIdx.x; }
inline Index item_stride() { return Index{gridDim.x} * kThreads; }

/// SplitMix64's output function.
inline Word scramble(Word x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

/// Box and Muller's transform, cut at four deviations.
inline float normal_from(Word random) {
  const float radius = sqrtf(-2 * __logf(((random >> 40) + 0.5F) * 0x1p-24F * 0.999999F));
  return fminf(fmaxf(radius * __cosf((random & 0xFFFFFF) * 0x1p-24F * 6.2831853F), -4), 4);
}

template <class T>
void put(const FillArguments& args, Index offset, T value) {
  if (args.pattern == Pattern::kPoison) memset(&value, poison_byte(args.type), sizeof value);
  static_cast<T*>(args.data)[offset] = value;
}

/// The multiplier is a prime above 2^31, so it permutes any number of rows.
inline Index row_number(const FillArguments& args, Index item, Word random) {
  if (random % 16 == 0) return random % 32 == 0 ? -1 : args.table_rows;
  if (args.pattern == Pattern::kRows) return (random >> 8) % max(args.table_rows, Index{1});
  return (item * 2654435761ULL + args.seed) % max(args.table_rows, args.count);
}

inline int scale_bytes(Type type) { return type == Type::kF32 ? 4 : type <= Type::kBf16 ? 2 : 1; }

/// Normal weights have about the size 1, and the others are small multiples of a half.
inline unsigned packed_word(const FillArguments& args, int byte, Word random) {
  const Packing& packing = args.packing;
  const bool is_normal = args.pattern == Pattern::kNormal;
  if (byte >= packing.zero_points_at && packing.has_zero_points)
    return random & (packing.codes == Type::kU4 ? 0x0F0F0F0F : ~0U);
  if (byte < packing.scales_at && packing.codes != Type::kE4m3) return random;

  const Type type = byte < packing.scales_at ? Type::kE4m3 : packing.scales;
  const int codes_log2 = packing.codes == Type::kU4     ? 3
                         : packing.codes == Type::kE2m1 ? 2
                                                        : 6 + (packing.codes == Type::kU8);
  unsigned word = 0;
  for (int shift = 0; shift < 32; shift += 8 * scale_bytes(type)) {
    random = scramble(random + 1);
    const float code = is_normal ? 64 * normal_from(random) : static_cast<unsigned>(random) % 5 - 2.0F;
    const float scale =
        is_normal ? scalbnf(0.5F + (random >> 40) * 0x1.8p-24F, args.scale_log2 - codes_log2) : 1 + random % 2;
    const float value = byte < packing.scales_at ? code : scale;
    const unsigned bits = __float_as_uint(value);
    word |= (type == Type::kF32 ? bits : type == Type::kE8m0 ? bits >> 23 : encode(value, type)) << shift;
  }
  return word;
}

/// An element's value depends on its address alone, so filling again restores it, even where strides overlap.
extern "C" __global__ void fill(const __grid_constant__ FillArguments args) {
  for (Index item = first_item(); item < args.count; item += item_stride()) {
    Index offset = 0, rest = item;
    for (int axis = 0; axis + 1 < args.axes; ++axis) {
      offset += rest % args.extents[axis] * args.strides[axis];
      rest /= args.extents[axis];
    }
    offset += rest * args.strides[args.axes - 1];

    const Word random = scramble(scramble(args.seed) + offset * 0x9E3779B97F4A7C15);
    if (const int words = args.packing.panel_bytes / 4; words > 0) {
      put<unsigned>(args, offset, packed_word(args, (args.first_word + offset) % words * 4, random));
      continue;
    }
    if (args.pattern >= Pattern::kRows) {
      if (args.type == Type::kI32) put<int>(args, offset, row_number(args, item, random));
      if (args.type == Type::kI64) put<Index>(args, offset, row_number(args, item, random));
      continue;
    }
    const bool is_normal = args.pattern == Pattern::kNormal;
    const float value = is_normal ? normal_from(random) : static_cast<unsigned>(random) % 5 - 2.0F;
    const float real = is_normal ? scalbnf(value, args.scale_log2) : value;
    const int whole = is_normal ? min(max(__float2int_rn(40 * value), -128), 127) : static_cast<int>(value);
    if (args.type <= Type::kBf16) put<unsigned short>(args, offset, encode(real, args.type));
    if (args.type == Type::kF32) put<float>(args, offset, real);
    if (args.type == Type::kF64) put<double>(args, offset, is_normal ? real * (1 + random * 0x1p-84) : real);
    if (args.type == Type::kE4m3 || args.type == Type::kE5m2) put<unsigned char>(args, offset, encode(real, args.type));
    if (args.type == Type::kI8) put<signed char>(args, offset, whole);
    if (args.type == Type::kI32) put<int>(args, offset, whole);
    if (args.type == Type::kI64) put<Index>(args, offset, whole);
  }
}

template <class Code>
void halve_small_float(Code& code, Type type) {
  if (const double value = decode(code, type); isfinite(value)) code = encode(static_cast<float>(value / 2), type);
}

extern "C" __global__ void halve(const HalveArguments args) {
  for (Index item = first_item(); item < args.count; item += item_stride()) {
    if (args.type <= Type::kBf16) halve_small_float(static_cast<unsigned short*>(args.data)[item], args.type);
    if (args.type == Type::kF32) static_cast<float*>(args.data)[item] /= 2;
    if (args.type == Type::kF64) static_cast<double*>(args.data)[item] /= 2;
    if (args.type == Type::kE4m3 || args.type == Type::kE5m2)
      halve_small_float(static_cast<unsigned char*>(args.data)[item], args.type);
  }
}

/// If the output is a table, only the rows that its index names are poisoned.
extern "C" __global__ void poison(const __grid_constant__ PoisonArguments args) {
  const auto [batches, rows, columns] = args.extents;
  for (Index item = first_item(); item < batches * rows * columns; item += item_stride()) {
    const Index offset = args.output.offset_of({item / columns / rows, item / columns % rows, item % columns});
    char* element = static_cast<char*>(const_cast<void*>(args.output.data)) + offset * args.element_bytes;
    if (offset >= 0) memset(element, poison_byte(args.output.type), args.element_bytes);
  }
}

/// Adds a hash of the bytes and their places to *sum.
extern "C" __global__ void checksum(const ChecksumArguments args) {
  Word sum = 0;
#pragma unroll 4
  for (Index item = first_item(); item < args.bytes / 16; item += item_stride()) {
    const ulonglong2 words = static_cast<const ulonglong2*>(args.data)[item];
    sum += scramble(words.x + words.y * 0x9E3779B97F4A7C15 + item);
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
  if (threadIdx.x % 32 == 0 && sum != 0) atomicAdd(args.sum, sum);
}

/// The driver's own copy is a third slower at sizes that are not multiples of a large power of two.
extern "C" __global__ void copy(const CopyArguments args) {
  const Index first = Index{blockIdx.x} * kCopyPieces * kThreads + threadIdx.x;
  uint4 pieces[kCopyPieces];
#pragma unroll
  for (int n = 0; n < kCopyPieces; ++n)
    pieces[n] = static_cast<const uint4*>(args.from)[min(first + n * kThreads, args.pieces - 1)];
#pragma unroll
  for (int n = 0; n < kCopyPieces; ++n) {
    if (first + n * kThreads < args.pieces) static_cast<uint4*>(args.to)[first + n * kThreads] = pieces[n];
  }
}

/// Stands for another library's kernel between two timed launches. Like most, it does not use dependent launch.
extern "C" __global__ void separate(uint4* data) {
  uint4& own = data[blockIdx.x * kThreads + threadIdx.x];
  own = {own.x + 1, own.y + 1, own.z + 1, own.w + 1};
}

/// Leaves L2 clean and cold, then holds the stream until the host has queued what is to be timed.
extern "C" __global__ void flush_and_hold(const FlushArguments args) {
#pragma unroll 4
  for (Index item = first_item(); item < args.bytes / 16; item += item_stride()) {
    asm volatile("{ .reg .b64 a, b; ld.volatile.global.v2.b64 {a, b}, [%0]; }" ::"l"(
        static_cast<const uint4*>(args.data) + item));
  }
  constexpr Index kLongestWaitClocks = 20'000'000;
  const Index start = clock64();
  while (first_item() == 0 && *args.gate != args.release && clock64() - start < kLongestWaitClocks) {
  }
}

/// Reads the clock over and over. A gap between two readings is time that the GPU gave to another process.
extern "C" __global__ void watch(const WatchArguments args) {
  if (first_item() != 0) return;
  const auto now_ns = [] {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  unsigned long long longest = 0;
  for (unsigned long long start = now_ns(), last = start; last - start < args.duration_ns;) {
    const unsigned long long now = now_ns();
    longest = max(longest, now - last);
    last = now;
  }
  *args.longest_gap_ns = longest;
}

}  // namespace warptune::reference
