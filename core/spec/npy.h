// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/data_type.pb.h"

namespace warptune::spec {

/// The elements are row-major and little-endian, whatever the file's order.
struct Array {
  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  std::vector<int64_t> shape;
  std::string elements;
};

/// Throws kInvalidArgument.
Array read_npy(std::string_view bytes);

/// Floats are rounded. Throws kInvalidArgument for an element that an integer type cannot hold.
Array converted(Array array, v1::DataType dtype);

}  // namespace warptune::spec
