#include "core/problem/dtype.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune {
namespace {

using Use = NumberFormat::Use;

constexpr auto kNumberFormats = std::to_array<NumberFormat>({
    {v1::DATA_TYPE_F16, "f16", 16, 10, Use::kMultiplied, {"fp16", "float16", "half"}, 0x7BFF},
    {v1::DATA_TYPE_BF16, "bf16", 16, 7, Use::kMultiplied, {"bfloat16"}, 0x7F7F},
    {v1::DATA_TYPE_F32, "f32", 32, 23, Use::kMultiplied, {"fp32", "float32", "float", "single"}},
    {v1::DATA_TYPE_F64, "f64", 64, 52, Use::kMultiplied, {"fp64", "float64", "double"}},
    {v1::DATA_TYPE_E4M3, "e4m3", 8, 3, Use::kMultiplied, {"float8_e4m3fn", "float8_e4m3", "fp8_e4m3", "e4m3fn"}, 0x7E},
    {v1::DATA_TYPE_E5M2, "e5m2", 8, 2, Use::kMultiplied, {"float8_e5m2", "fp8_e5m2"}, 0x7B},
    {v1::DATA_TYPE_I8, "i8", 8, 0, Use::kMultiplied, {"int8", "s8"}},
    {v1::DATA_TYPE_I32, "i32", 32, 0, Use::kStored, {"int32", "s32", "int"}},
    {v1::DATA_TYPE_I64, "i64", 64, 0, Use::kStored, {"int64", "s64", "long"}},
    {v1::DATA_TYPE_I16, "i16", 16, 0, Use::kCustomKernels, {"int16", "s16", "short"}},
    {v1::DATA_TYPE_U8, "u8", 8, 0, Use::kCustomKernels, {"uint8", "bool"}},
    {v1::DATA_TYPE_U16, "u16", 16, 0, Use::kCustomKernels, {"uint16"}},
    {v1::DATA_TYPE_U32, "u32", 32, 0, Use::kCustomKernels, {"uint32", "uint", "unsigned"}},
    {v1::DATA_TYPE_U64, "u64", 64, 0, Use::kCustomKernels, {"uint64", "size_t"}},
    {v1::DATA_TYPE_U4, "u4", 4, 0, Use::kPacked, {"uint4"}},
    {v1::DATA_TYPE_E2M1, "e2m1", 4, 1, Use::kPacked, {"fp4", "float4_e2m1fn"}, 0x7},
    {v1::DATA_TYPE_E8M0, "e8m0", 8, 0, Use::kPacked, {"ue8m0", "float8_e8m0fnu"}, 0xFE},
});

}  // namespace

const NumberFormat& format_of(v1::DataType type) {
  for (const NumberFormat& format : kNumberFormats) {
    if (format.type == type) return format;
  }
  fail(Code::kInvalidArgument, "data type {} names no type; give every tensor a dtype", static_cast<int>(type));
}

int dtype_bytes(v1::DataType type) {
  const NumberFormat& format = format_of(type);
  if (format.bits % 8 != 0)
    fail(Code::kInvalidArgument, "{} is packed, and only whole bytes are taken here", format.name);
  return format.bits / 8;
}

std::vector<std::string> dtype_names(NumberFormat::Use use) {
  std::vector<std::string> names;
  for (const NumberFormat& format : kNumberFormats) {
    if (format.use >= use) names.emplace_back(format.name);
  }
  return names;
}

v1::DataType parse_dtype(std::string_view name, NumberFormat::Use use) {
  std::string bare = lower_case(name);
  for (const std::string_view module : {"torch.", "numpy.", "np.", "cupy.", "cp.", "jnp."}) {
    if (bare.starts_with(module)) bare.erase(0, module.size());
  }
  for (const NumberFormat& format : kNumberFormats) {
    const bool is_alias = !bare.empty() && std::ranges::count(format.aliases, bare) > 0;
    if (format.use >= use && (bare == format.name || is_alias)) return format.type;
  }
  if (bare == "tf32") fail(Code::kInvalidArgument, "tf32 is a way to multiply f32; write dtype=f32 math=tf32");
  if (bare == "fp8" || bare == "f8" || bare == "float8") {
    fail(Code::kInvalidArgument, "'{}' could be either of two types; write e4m3 or e5m2", name);
  }
  fail(Code::kInvalidArgument, "unknown type '{}'; use one of {}", name, join(dtype_names(use), ", "));
}

}  // namespace warptune
