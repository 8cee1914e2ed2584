#include "core/spec/npy.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/base/fail.h"
#include "core/problem/dtype.h"
#include "core/spec/elements.h"
#include "core/spec/formula.h"

namespace warptune::spec {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMostNpyAxes = 64;  // As in NumPy.

/// The header is a Python dictionary of strings, booleans and tuples.
Value header_entry(std::string_view header, std::string_view key) {
  const size_t name = header.find(key), colon = header.find(':', name);
  if (colon == std::string_view::npos) fail(Code::kInvalidArgument, "its header has no {}; save it again", key);
  header.remove_prefix(colon + 1);
  if (header.find_first_not_of(' ') == header.find('['))
    fail(Code::kInvalidArgument, "it holds records; save each field as an array of its own");
  const size_t end = key == "shape" ? header.find(')') + 1 : header.find_first_of(",}");
  return HostFormula(header.substr(0, end))({});
}

v1::DataType dtype_of_descr(const std::string& descr) {
  static const std::map<std::string, std::string_view> kNames = {
      {"f2", "f16"}, {"f4", "f32"}, {"f8", "f64"}, {"i1", "i8"},  {"i2", "i16"}, {"i4", "i32"},
      {"i8", "i64"}, {"u1", "u8"},  {"u2", "u16"}, {"u4", "u32"}, {"u8", "u64"}, {"b1", "u8"}};
  const auto found = kNames.find(descr.substr(std::min<size_t>(1, descr.size())));
  if (found == kNames.end()) fail(Code::kInvalidArgument, "its type is {}; save it as floats or integers", descr);
  return parse_dtype(found->second, NumberFormat::Use::kCustomKernels);
}

std::string row_major(const Array& column_major) {
  const size_t size = dtype_bytes(column_major.dtype), count = column_major.elements.size() / size;
  std::string elements(column_major.elements.size(), '\0');
  for (size_t from = 0; from < count; ++from) {
    size_t to = 0, rest = from;
    for (const int64_t extent : column_major.shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&elements[to * size], &column_major.elements[from * size], size);
  }
  return elements;
}

}  // namespace

Array read_npy(std::string_view bytes) {
  if (bytes.starts_with("PK")) fail(Code::kInvalidArgument, "it is an .npz archive; save each array with numpy.save");
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < 12)
    fail(Code::kInvalidArgument, "it is not a .npy file; write it with numpy.save");
  const size_t length_bytes = bytes[kNpyMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_bytes);
  const std::string_view header = bytes.substr(8 + length_bytes, length);
  const std::string descr = header_entry(header, "descr").text();

  Array array{dtype_of_descr(descr), {}, std::string(bytes.substr(8 + length_bytes + header.size()))};
  const int size = dtype_bytes(array.dtype);
  double wanted = size;
  for (const Value shape = header_entry(header, "shape"); const Value& extent : shape.list())
    wanted *= static_cast<double>(array.shape.emplace_back(std::max<int64_t>(extent.integer(), 0)));
  if (array.shape.size() > kMostNpyAxes) fail(Code::kInvalidArgument, "it has more than {} axes", kMostNpyAxes);
  if (wanted != static_cast<double>(array.elements.size())) {
    fail(Code::kInvalidArgument, "its shape takes {} bytes and it holds {}; save it again", wanted,
         array.elements.size());
  }
  for (auto at = array.elements.begin(); descr[0] == '>' && at != array.elements.end(); at += size)
    std::reverse(at, at + size);
  if (header_entry(header, "fortran_order").is_true()) array.elements = row_major(array);
  return array;
}

Array converted(Array array, v1::DataType dtype) {
  if (array.dtype == dtype) return array;
  const size_t from = dtype_bytes(array.dtype), to = dtype_bytes(dtype), count = array.elements.size() / from;
  std::string elements(count * to, '\0');
  for (size_t n = 0; n < count; ++n) {
    const double value = load_element(array.dtype, &array.elements[n * from]);
    store_element(dtype, value, &elements[n * to]);
    if (is_integer(dtype) && (load_element(dtype, &elements[n * to]) != value || std::abs(value) > 0x1p53)) {
      fail(Code::kInvalidArgument, "its element {} is {}, which does not convert to {}; save it in that type", n, value,
           dtype_name(dtype));
    }
  }
  return {dtype, std::move(array.shape), std::move(elements)};
}

}  // namespace warptune::spec
