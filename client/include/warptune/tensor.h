// What a launch takes: tensors and scalars, by name.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "warptune/error.h"

namespace warptune {

/// Those after kI64 are for custom kernels alone.
enum class DataType { kF16 = 1, kBf16, kF32, kF64, kE4m3, kE5m2, kI8, kI32, kI64, kI16, kU8, kU16, kU32, kU64 };

/// One number for each axis, held in place so that a launch allocates nothing for it.
class Dims {
 public:
  static constexpr size_t kMaxRank = 16;

  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values) : size_(values.size()) {
    if (size_ > kMaxRank) throw Error(Code::kInvalidArgument, "a tensor may have at most 16 axes");
    std::copy(values.begin(), values.end(), values_.begin());
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const int64_t* end() const { return values_.data() + size_; }
  int64_t operator[](size_t axis) const { return values_[axis]; }
  bool operator==(const Dims&) const = default;

 private:
  std::array<int64_t, kMaxRank> values_{};
  size_t size_ = 0;
};

/// A view of device memory.
struct Tensor {
  const void* data = nullptr;  ///< The first element.
  DataType dtype{};
  Dims shape;
  Dims strides;  ///< In elements. Empty means dense and row-major.
};

/// `{"a", tensor}` or `{"alpha", 0.5}`.
struct Argument {
  std::string_view name;
  std::variant<Tensor, double> value;
};

/// The arguments that a launch must be given.
struct Signature {
  struct Parameter {
    std::string name;
    DataType dtype{};
    Dims shape;
    Dims strides;        ///< In elements. Those of axes of extent 1 do not matter.
    int64_t offset = 0;  ///< How many elements past a 16-byte boundary the first one lies.
  };

  std::vector<Parameter> tensors;
  std::vector<std::string> scalars;
  std::string output;
  std::string inplace;  ///< The input that the output is, if any. Either name then stands for both.
};

}  // namespace warptune
