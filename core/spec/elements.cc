#include "core/spec/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <random>

#include "core/problem/dtype.h"

namespace warptune::spec {
namespace {

constexpr int64_t kDataPeriod = 1'048'573;

/// A float that C++ has no type for.
struct NarrowFloat {
  int bits, fraction_bits, bias;
  unsigned largest;  ///< The code of the largest finite value. The next is infinity, except in e4m3.
};

std::optional<NarrowFloat> narrow_float(v1::DataType type) {
  const NumberFormat& format = format_of(type);
  if (format.largest_code == 0) return std::nullopt;
  const int exponent_bits = format.bits - 1 - format.fraction_bits;
  return NarrowFloat{format.bits, format.fraction_bits, (1 << (exponent_bits - 1)) - 1, format.largest_code};
}

unsigned encode_narrow(const NarrowFloat& format, double value) {
  const unsigned sign = 1U << (format.bits - 1);
  if (std::isnan(value)) return sign - 1;
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(std::ilogb(magnitude), 1 - format.bias);
  // The leading one carries into the exponent's field.
  const auto code = static_cast<unsigned>(std::nearbyint(std::scalbn(magnitude, format.fraction_bits - exponent))) +
                    ((exponent + format.bias - 1) << format.fraction_bits);
  return std::min(code, format.largest + (format.bits == 16 ? 1 : 0)) | (std::signbit(value) ? sign : 0);
}

double decode_narrow(const NarrowFloat& format, unsigned code) {
  const unsigned sign = 1U << (format.bits - 1), magnitude = code & (sign - 1);
  const int field = std::max(static_cast<int>(magnitude >> format.fraction_bits), 1);
  double value =
      std::scalbn(magnitude - ((field - 1) << format.fraction_bits), field - format.bias - format.fraction_bits);
  if (magnitude > format.largest) value = magnitude % (1U << format.fraction_bits) == 0 ? INFINITY : NAN;
  return (code & sign) != 0 ? -value : value;
}

/// Calls `visit` with a value of the C++ type that holds an element's bits.
template <class Visit>
auto with_storage(v1::DataType type, Visit visit) {
  switch (type) {
    case v1::DATA_TYPE_F32:
      return visit(float{});
    case v1::DATA_TYPE_F64:
      return visit(double{});
    case v1::DATA_TYPE_I8:
      return visit(int8_t{});
    case v1::DATA_TYPE_I16:
      return visit(int16_t{});
    case v1::DATA_TYPE_I32:
      return visit(int32_t{});
    case v1::DATA_TYPE_I64:
      return visit(int64_t{});
    case v1::DATA_TYPE_U32:
      return visit(uint32_t{});
    case v1::DATA_TYPE_U64:
      return visit(uint64_t{});
    default:
      return dtype_bytes(type) == 1 ? visit(uint8_t{}) : visit(uint16_t{});
  }
}

}  // namespace

void store_element(v1::DataType type, double value, char* to) {
  if (const auto format = narrow_float(type)) value = encode_narrow(*format, value);
  with_storage(type, [&]<class T>(T element) {
    using Limits = std::numeric_limits<T>;
    if (Limits::is_integer && !(value > static_cast<double>(Limits::lowest()))) {
      element = std::isnan(value) ? 0 : Limits::lowest();
    } else {
      element =
          Limits::is_integer && value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(value);
    }
    std::memcpy(to, &element, sizeof element);
  });
}

double load_element(v1::DataType type, const char* from) {
  const double value = with_storage(type, [&](auto element) {
    std::memcpy(&element, from, sizeof element);
    return static_cast<double>(element);
  });
  const auto format = narrow_float(type);
  return format ? decode_narrow(*format, static_cast<unsigned>(value)) : value;
}

std::string generate_elements(v1::DataType type, const v1::Kernel::Data& data, int64_t count, uint64_t seed) {
  const bool is_whole = is_integer(type);
  const double low = data.uniform().low(), high = data.has_uniform() ? data.uniform().high() : 99;
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  const auto next = [&] {
    if (!is_whole && !data.has_uniform()) return normal(random);
    const double share = static_cast<double>(random() >> 11) * 0x1p-53;
    if (is_whole) return std::floor(low + share * (high + 1 - low));
    return low == high ? low : low + share * (high - low);
  };
  const int size = dtype_bytes(type);
  std::string bytes(std::min(count, kDataPeriod) * size, '\0');
  for (size_t at = 0; at < bytes.size(); at += size) store_element(type, next(), &bytes[at]);
  return bytes;
}

}  // namespace warptune::spec
