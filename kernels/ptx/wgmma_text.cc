#include "kernels/ptx/wgmma_text.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"

namespace warptune::kernels {
namespace {

std::string_view ptx_operand_type(v1::DataType type) {
  if (type == v1::DATA_TYPE_F32) return "tf32";
  return type == v1::DATA_TYPE_I8 ? "s8" : dtype_name(type);
}

}  // namespace

std::string wgmma_function(const WgmmaShape& shape) {
  const bool integer = is_integer(shape.left);
  const int count = shape.columns / 2;
  std::string placeholders;
  std::string outputs;
  for (int i = 0; i < count; ++i) {
    const std::string number = std::to_string(i);
    placeholders.append(i == 0 ? "%" : ",%").append(number);
    outputs.append(i == 0 ? "" : ", ").append(integer ? "\"+r\"(d[" : "\"+f\"(d[").append(number).append("])");
  }
  std::string modifiers = integer ? "" : ", 1, 1";
  if (dtype_bytes(shape.left) == 2) {
    if (!shape.left_in_registers) modifiers += fmt::format(", {:d}", !shape.left_k_major);
    modifiers += fmt::format(", {:d}", !shape.right_k_major);
  }
  const bool held = shape.left_in_registers;
  const std::string left = held ? fmt::format("{{%{},%{},%{},%{}}}", count + 2, count + 3, count + 4, count + 5)
                                : fmt::format("%{}", count + 2);

  return fmt::format(R"(
  static void wgmma({}* d, {} left, u64 right, bool accumulate) {{
    asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{}, 0; "
                 "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{{}}}, {}, %{}, p{}; }}"
                 : {}
                 : "l"(right), "r"(u32{{accumulate}}), {});
  }})",
                     integer ? "i32" : "f32", held ? "const u32*" : "u64", count + 1, shape.columns,
                     32 / dtype_bytes(shape.left), integer ? "s32" : "f32", ptx_operand_type(shape.left),
                     ptx_operand_type(shape.right), placeholders, left, count, modifiers, outputs,
                     held ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))" : R"("l"(left))");
}

}  // namespace warptune::kernels
