// The table of number formats. A new format is one row of it, in dtype.cc.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

struct NumberFormat {
  /// What built-in operations do with it. Each use includes the ones before.
  enum class Use {
    kPacked,         ///< Only packed weights hold it, as their codes or scales.
    kCustomKernels,  ///< Only users' kernels take it.
    kStored,         ///< An output, or an input of an expression.
    kMultiplied,     ///< A factor of a product.
  };

  v1::DataType type;
  /// The canonical name, which device code uses for the type too: "bf16".
  std::string_view name;
  /// Of one element. Elements of fewer than 8 bits are packed, with the first in a byte's lowest bits.
  int bits;
  /// The bits after a float's binary point, or 0 for an integer or a bare exponent.
  int fraction_bits;
  Use use;
  std::array<std::string_view, 4> aliases;
  /// For a float that C++ has no type for, the encoding of its largest finite value.
  unsigned largest_code = 0;

  [[nodiscard]] constexpr bool is_integer() const { return fraction_bits == 0 && largest_code == 0; }
  /// The whole bytes that hold `count` elements.
  [[nodiscard]] constexpr int64_t bytes_for(int64_t count) const {
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
  }
  /// The whole elements that `bytes` hold.
  [[nodiscard]] constexpr int64_t elements_in(int64_t bytes) const { return bytes * 8 / bits; }
};

/// Throws kInvalidArgument if `type` names none.
const NumberFormat& format_of(v1::DataType type);

inline std::string_view dtype_name(v1::DataType type) { return format_of(type).name; }
inline bool is_integer(v1::DataType type) { return format_of(type).is_integer(); }

/// For code that addresses single elements. Throws kInvalidArgument for a format that is narrower than a byte.
int dtype_bytes(v1::DataType type);

/// The names of the formats that have a use.
std::vector<std::string> dtype_names(NumberFormat::Use use);

/// Takes any letter case and the usual names ("half", "torch.bfloat16"). Throws kInvalidArgument unless the format
/// has the use.
v1::DataType parse_dtype(std::string_view name, NumberFormat::Use use = NumberFormat::Use::kStored);

}  // namespace warptune
