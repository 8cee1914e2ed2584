// The kernels that check a custom kernel's tensors.
#pragma once

#include "tuner/check/device/memory.cuh"

namespace warptune::reference {

inline Word bits_at(const void* data, int bytes, Index item) {
  if (bytes == 1) return static_cast<const unsigned char*>(data)[item];
  if (bytes == 2) return static_cast<const unsigned short*>(data)[item];
  return bytes == 4 ? static_cast<const unsigned*>(data)[item] : static_cast<const Word*>(data)[item];
}

inline double value_of(Word bits, Type type, int bytes) {
  if (type == Type::kF32) return __uint_as_float(bits);
  if (type == Type::kF64) return __longlong_as_double(bits);
  if (type < Type::kI8) return decode(bits, type);
  if (type >= Type::kU8) return static_cast<double>(bits);
  return static_cast<double>(static_cast<Index>(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes));
}

extern "C" __global__ void compare_within(const ToleranceArguments args) {
  Mismatch own{};
  for (Index item = first_item(); item < args.count; item += item_stride()) {
    const Word bits = bits_at(args.found, args.element_bytes, item);
    if (args.counts_nans) own.nans += isnan(value_of(bits, args.type, args.element_bytes));
    double expected = 0, spread = 0;
    if (args.spreads != nullptr) {
      expected = static_cast<const double*>(args.expected)[item];
      spread = args.spreads[item];
      if (!isfinite(spread) && !isinf(expected)) continue;  // The expression may give anything here.
    } else {
      const Word expected_bits = bits_at(args.expected, args.element_bytes, item);
      if (bits == expected_bits) continue;
      expected = value_of(expected_bits, args.type, args.element_bytes);
    }
    if (args.needs_finite_expectation && !isfinite(expected)) continue;
    const double found = value_of(bits, args.type, args.element_bytes);
    // Integers that differ may round to one double.
    const double difference =
        fmax(fabs(found - expected), args.type >= Type::kI8 && args.spreads == nullptr ? 1.0 : 0.0);
    float excess = infinity();
    if (isfinite(expected) && isfinite(found)) {
      const double allowed = spread + args.atol + args.rtol * fabs(expected);
      own.total += difference;
      if (difference <= allowed) continue;
      excess = allowed > 0 ? difference / allowed : difference;
    } else if (found == expected || (isnan(found) && isnan(expected))) {
      continue;
    }
    if (own.wrong++ == 0) own.inverse_first = ~item;
    own.worst = max(own.worst, Word{__float_as_uint(excess)} << 33 >> kIndexBits << kIndexBits |
                                   ~static_cast<Word>(item) << (64 - kIndexBits) >> (64 - kIndexBits));
    own.unwritten += bits == ~Word{0} >> (64 - 8 * args.element_bytes);
  }
  for (int distance = 16; distance > 0; distance /= 2) own.total += __shfl_down_sync(~0U, own.total, distance);
  if (threadIdx.x % 32 == 0 && own.total != 0) atomicAdd(&args.mismatch->total, own.total);
  if (own.nans > 0) atomicAdd(&args.mismatch->nans, own.nans);
  if (own.wrong == 0) return;
  atomicAdd(&args.mismatch->wrong, own.wrong);
  atomicAdd(&args.mismatch->unwritten, own.unwritten);
  atomicMax(&args.mismatch->inverse_first, own.inverse_first);
  atomicMax(&args.mismatch->worst, own.worst);
}

extern "C" __global__ void move_strided(const __grid_constant__ StridedArguments args) {
  using Way = StridedArguments::Way;
  for (Index item = first_item(); item < args.count; item += item_stride()) {
    Index offset = 0, rest = item;
    for (int axis = args.axes - 1; axis >= 0; rest /= args.extents[axis--])
      offset += rest % args.extents[axis] * args.strides[axis];
    for (int byte = 0; byte < args.element_bytes; ++byte) {
      unsigned char& strided = static_cast<unsigned char*>(args.strided)[offset * args.element_bytes + byte];
      if (args.way == Way::kFill) {
        strided = args.byte;
        continue;
      }
      unsigned char& dense = static_cast<unsigned char*>(args.dense)[item * args.element_bytes + byte];
      if (args.way == Way::kGather) dense = strided;
      if (args.way == Way::kScatter) strided = dense;
    }
  }
}

extern "C" __global__ void count_changes(const ChangesArguments args) {
  const bool is_aligned =
      (reinterpret_cast<Word>(args.now) | reinterpret_cast<Word>(args.before) | args.bytes) % 8 == 0;
  const int step = is_aligned ? 8 : 1;
  Word changed = 0;
  for (Index item = first_item(); item * step < args.bytes; item += item_stride())
    changed += bits_at(args.now, step, item) != bits_at(args.before, step, item) ? step : 0;
  if (changed > 0) atomicAdd(args.changed, changed);
}

}  // namespace warptune::reference
