// Elements of any type, read and written by their bit fields.
#pragma once

#include "tuner/check/device/arguments.h"

namespace warptune::reference {

inline double infinity() { return __longlong_as_double(0x7FF0000000000000); }
inline double not_a_number() { return __longlong_as_double(0x7FF8000000000000); }

struct SmallFloat {
  int bits, fraction_bits, bias;
  double largest;
};

inline SmallFloat small_float(Type type) {
  if (type == Type::kF16) return {16, 10, 15, 65504};
  if (type == Type::kBf16) return {16, 7, 127, 0x1.FEp127};
  return type == Type::kE4m3 ? SmallFloat{8, 3, 7, 448} : SmallFloat{8, 2, 15, 57344};
}

inline double decode(unsigned code, Type type) {
  const SmallFloat format = small_float(type);
  const unsigned sign = 1U << (format.bits - 1), magnitude = code & (sign - 1);
  // The bits are read as an f32 with a low exponent, subnormals included, and scaled by the difference of the biases.
  float value = __uint_as_float(magnitude << (23 - format.fraction_bits)) * __uint_as_float((254 - format.bias) << 23);
  if (value > static_cast<float>(format.largest)) {
    const bool is_infinite = type != Type::kE4m3 && magnitude % (1U << format.fraction_bits) == 0;
    value = is_infinite ? infinity() : not_a_number();
  }
  return (code & sign) != 0 ? -value : value;
}

/// Cuts off the digits of a value that is within the type's range.
inline unsigned encode(float value, Type type) {
  const SmallFloat format = small_float(type);
  const unsigned magnitude = __float_as_uint(fabsf(value) * __uint_as_float(format.bias << 23));
  return magnitude >> (23 - format.fraction_bits) | (value < 0 ? 1U << (format.bits - 1) : 0);
}

inline Index load_integer(const Matrices& matrices, Index offset) {
  if (matrices.type == Type::kI8) return static_cast<const signed char*>(matrices.data)[offset];
  if (matrices.type == Type::kI32) return static_cast<const int*>(matrices.data)[offset];
  return static_cast<const Index*>(matrices.data)[offset];
}

inline double load(const Matrices& matrices, MatrixIndex at) {
  const Index offset = matrices.offset_of(at);
  const Type type = matrices.type;
  if (offset < 0) return 0;
  if (type <= Type::kBf16) return decode(static_cast<const unsigned short*>(matrices.data)[offset], type);
  if (type == Type::kF32) return static_cast<const float*>(matrices.data)[offset];
  if (type == Type::kF64) return static_cast<const double*>(matrices.data)[offset];
  if (type <= Type::kE5m2) return decode(static_cast<const unsigned char*>(matrices.data)[offset], type);
  return static_cast<double>(load_integer(matrices, offset));
}

/// The value that a correct kernel stores for x.
inline double round_to(Type type, double x) {
  if (type == Type::kF64) return x;
  if (type == Type::kF32) return static_cast<float>(x);
  if (type >= Type::kI8) {
    const double limit = type == Type::kI8 ? 0x1p7 : type == Type::kI32 ? 0x1p31 : 0x1p63;
    return isnan(x) ? 0 : fmin(fmax(rint(x), -limit), limit - 1);
  }
  if (isnan(x)) return x;
  const SmallFloat format = small_float(type);
  const int last_place = max(ilogb(fmin(fabs(x), 0x1p200)), 1 - format.bias) - format.fraction_bits;
  const double rounded = scalbn(rint(scalbn(x, -last_place)), last_place);
  return fabs(rounded) <= format.largest ? rounded : copysign(format.bits == 8 ? format.largest : infinity(), x);
}

/// Calls visit(place, slot) for this thread's elements of this block of the coverage.
template <class Visit>
void for_own_elements(const Coverage& coverage, Visit visit) {
  const MatrixIndex corner = coverage.corners[blockIdx.x];
  const Index first_slot = Index{blockIdx.x} * coverage.block_rows * coverage.block_columns;
  const int shift = 32 - __clz(coverage.block_columns - 1), column = threadIdx.x % (1U << shift);
  const int rows = min(Index{kBlock}, coverage.rows - corner.row);
  if (corner.column + column >= coverage.columns) return;
#pragma unroll 1
  for (int row = threadIdx.x >> shift; row < rows; row += kThreads >> shift) {
    visit(MatrixIndex{corner.batch, corner.row + row, corner.column + column},
          first_slot + row * coverage.block_columns + column);
  }
}

}  // namespace warptune::reference
