#include "kernels/gemm/formula.h"

#include <algorithm>

#include <fmt/core.h>

#include "kernels/catalog/device_code.h"
#include "kernels/expr/cuda.h"
#include "kernels/expr/types.h"
#include "kernels/problem/dtype.h"

namespace warptune::kernels {
namespace {

bool can_be_staged(const Matrix& operand) {
  return operand.element_bytes() > 1 && operand.has_rows_aligned_to(16) && operand.column_stride == 1 &&
         operand.columns * operand.element_bytes() % 16 == 0;
}

std::string operand_type(const Matrix& operand, bool stages) {
  if (stages && can_be_staged(operand)) {
    return fmt::format("StagedOperand<{}, {}>", dtype_name(operand.dtype), operand.row_stride != 0);
  }
  const char* along = operand.column_stride == 0    ? "kConstant"
                      : operand.has_aligned_pairs() ? "kAlignedPairs"
                                                    : "kStrided";
  return fmt::format("Operand<{}, {}, Along::{}>", dtype_name(operand.dtype), operand.row_stride != 0, along);
}

int64_t instructions_of(const v1::Expr& node) {
  if (node.has_element()) return 2;
  if (!node.has_call()) return 0;
  constexpr std::array<std::string_view, 15> kSlow = {"/",    "//",      "%",    "exp",  "log",
                                                      "sqrt", "rsqrt",   "tanh", "sin",  "cos",
                                                      "erf",  "sigmoid", "gelu", "silu", "gelu_tanh"};
  int64_t count = std::ranges::count(kSlow, node.call().function()) > 0 ? 12 : 1;
  for (const v1::Expr& argument : node.call().arguments()) count += instructions_of(argument);
  return count;
}

std::string formula_source(const v1::Problem& problem, const Product& product, bool stages) {
  std::string operands;
  for (const Matrix& operand : product.operands)
    operands += (operands.empty() ? "" : ", ") + operand_type(operand, stages);
  return fmt::format(R"(struct Formula {{
  using Real = {};
  using Output = {};
  using Operands = OperandList<{}>;
  static constexpr bool kSwapped = {}, kOutputInPairs = {};

  template <class At>
  static auto value(const At& at) {{ return {}; }}
}};)",
                     expr::computes_in_f64(problem) ? "f64" : "f32", dtype_name(product.output.dtype), operands,
                     product.swapped, product.output.has_aligned_pairs(),
                     problem.has_epilogue() ? expr::to_cuda(problem.epilogue(), problem) : "at.acc()");
}

}  // namespace

const std::string& formula_library() {
  static const std::string kText = pasted_header("kernels/device/math.cuh");
  return kText;
}

std::string kernel_source(const v1::Problem& problem, const Product& product, const KernelText& text) {
  return fmt::format(R"({library}{header}
#line 1 "generated"
namespace warptune::gpu {{

struct Config {{{config}
}};

{formula}

extern "C" __global__ __launch_bounds__({threads}, {blocks}) void warptune_{function}(
    const __grid_constant__ {arguments} args) {{
  {function}<Config, Formula>(args);
}}

}}
)",
                     fmt::arg("library", problem.has_epilogue() ? formula_library() : ""),
                     fmt::arg("header", text.header), fmt::arg("config", text.config),
                     fmt::arg("formula", formula_source(problem, product, text.stages_operands)),
                     fmt::arg("threads", text.threads), fmt::arg("blocks", text.blocks_per_sm),
                     fmt::arg("function", text.function), fmt::arg("arguments", text.arguments_type));
}

void bind_epilogue(KernelStepBase& step, gpu::EpilogueArguments& arguments, const v1::Problem& problem,
                   const Product& product) {
  arguments.rows = static_cast<gpu::u32>(product.output.rows);
  arguments.columns = static_cast<gpu::u32>(product.output.columns);
  bind_view(step, arguments.output, product.output);
  for (size_t i = 0; i < product.operands.size(); ++i) bind_view(step, arguments.operands[i], product.operands[i]);
  for (int i = 0; i < problem.scalars_size(); ++i) step.bind_scalar(arguments.scalars[i], i);
}

EpilogueNeeds::EpilogueNeeds(const Product& product, int64_t groups) {
  for (const Matrix& operand : product.operands) {
    const int64_t per_element = ceil_div(operand.element_bytes(), 4);
    const int64_t per_group = operand.has_aligned_pairs() ? ceil_div(operand.element_bytes(), 2) : 2 * per_element;
    const int64_t per_row = operand.column_stride == 0 ? per_element : groups * per_group;
    const int64_t loaded = 2 * (operand.row_stride == 0 ? 1 : 2) * per_row + 2;  // Two patches, and a pointer.
    registers += loaded;
    staged_registers += can_be_staged(operand) ? 4 : loaded;
    if (can_be_staged(operand))
      staged_bytes += 2 * (operand.row_stride == 0 ? 1 : 16) * 8 * (groups + 1) * operand.element_bytes();
  }
}

int64_t formula_instructions(const v1::Problem& problem) { return instructions_of(problem.epilogue()); }

}  // namespace warptune::kernels
