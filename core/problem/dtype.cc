#include "core/problem/dtype.h"

#include <array>
#include <string>
#include <vector>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune {
namespace {

struct DtypeFacts {
  v1::DataType type;
  int bytes;
  std::string_view name;
  std::array<std::string_view, 4> aliases;
};

constexpr auto kDtypes = std::to_array<DtypeFacts>({
    {v1::DATA_TYPE_F16, 2, "f16", {"fp16", "float16", "half"}},
    {v1::DATA_TYPE_BF16, 2, "bf16", {"bfloat16"}},
    {v1::DATA_TYPE_F32, 4, "f32", {"fp32", "float32", "float", "single"}},
    {v1::DATA_TYPE_F64, 8, "f64", {"fp64", "float64", "double"}},
    {v1::DATA_TYPE_E4M3, 1, "e4m3", {"float8_e4m3fn", "float8_e4m3", "fp8_e4m3", "e4m3fn"}},
    {v1::DATA_TYPE_E5M2, 1, "e5m2", {"float8_e5m2", "fp8_e5m2"}},
    {v1::DATA_TYPE_I8, 1, "i8", {"int8", "s8"}},
    {v1::DATA_TYPE_I32, 4, "i32", {"int32", "s32", "int"}},
    {v1::DATA_TYPE_I64, 8, "i64", {"int64", "s64", "long"}},
    {v1::DATA_TYPE_I16, 2, "i16", {"int16", "s16", "short"}},
    {v1::DATA_TYPE_U8, 1, "u8", {"uint8", "bool"}},
    {v1::DATA_TYPE_U16, 2, "u16", {"uint16"}},
    {v1::DATA_TYPE_U32, 4, "u32", {"uint32", "uint", "unsigned"}},
    {v1::DATA_TYPE_U64, 8, "u64", {"uint64", "size_t"}},
});

const DtypeFacts& facts_of(v1::DataType type) {
  for (const DtypeFacts& facts : kDtypes) {
    if (facts.type == type) return facts;
  }
  fail(Code::kInvalidArgument, "data type {} names no type; give every tensor a dtype", static_cast<int>(type));
}

}  // namespace

std::string_view dtype_name(v1::DataType type) { return facts_of(type).name; }

int dtype_bytes(v1::DataType type) { return facts_of(type).bytes; }

bool is_integer(v1::DataType type) { return type >= v1::DATA_TYPE_I8; }

v1::DataType parse_dtype(std::string_view name, v1::DataType last) {
  std::string bare = lower_case(name);
  for (const std::string_view module : {"torch.", "numpy.", "np.", "cupy.", "cp.", "jnp."}) {
    if (bare.starts_with(module)) bare.erase(0, module.size());
  }
  std::vector<std::string> names;
  for (const DtypeFacts& facts : kDtypes) {
    if (facts.type > last) break;
    if (bare == facts.name) return facts.type;
    for (const std::string_view alias : facts.aliases) {
      if (!alias.empty() && bare == alias) return facts.type;
    }
    names.emplace_back(facts.name);
  }
  if (bare == "tf32") fail(Code::kInvalidArgument, "tf32 is a way to multiply f32; write dtype=f32 math=tf32");
  if (bare == "fp8" || bare == "f8" || bare == "float8") {
    fail(Code::kInvalidArgument, "'{}' could be either of two types; write e4m3 or e5m2", name);
  }
  fail(Code::kInvalidArgument, "unknown type '{}'; use one of {}", name, join(names, ", "));
}

}  // namespace warptune
