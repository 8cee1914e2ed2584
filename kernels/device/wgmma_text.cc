#include "kernels/device/wgmma_text.h"

#include <fmt/core.h>

#include "kernels/problem/dtype.h"

namespace warptune::kernels {
namespace {

std::string_view ptx_operand_type(v1::DataType type) {
  if (type == v1::DATA_TYPE_F32) return "tf32";
  return type == v1::DATA_TYPE_I8 ? "s8" : dtype_name(type);
}

}  // namespace

std::string wgmma_function(const WgmmaShape& shape) {
  const bool integer = is_integer(shape.left);
  const int sums = shape.columns / 2;
  std::string placeholders;
  std::string outputs;
  for (int i = 0; i < sums; ++i) {
    placeholders += fmt::format("{}%{}", i == 0 ? "" : ",", i);
    outputs += fmt::format("{}\"+{}\"(d[{}])", i == 0 ? "" : ", ", integer ? 'r' : 'f', i);
  }
  std::string modifiers = integer ? "" : ", 1, 1";
  if (dtype_bytes(shape.left) == 2) modifiers += fmt::format(", {:d}, {:d}", !shape.left_k_major, !shape.right_k_major);

  return fmt::format(R"(
  static void wgmma(Sum* d, u64 left, u64 right, bool accumulate) {{
    asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{}, 0; "
                 "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {{{}}}, %{}, %{}, p{}; }}"
                 : {}
                 : "l"(left), "l"(right), "r"(u32{{accumulate}}));
  }})",
                     sums + 2, shape.columns, 32 / dtype_bytes(shape.left), integer ? "s32" : "f32",
                     ptx_operand_type(shape.left), ptx_operand_type(shape.right), placeholders, sums, sums + 1,
                     modifiers, outputs);
}

}  // namespace warptune::kernels
