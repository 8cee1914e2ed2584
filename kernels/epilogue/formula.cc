#include "kernels/epilogue/formula.h"

#include <algorithm>

#include <fmt/core.h>

#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/masks.h"
#include "core/problem/dtype.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/expression_types.h"
#include "kernels/family/device_code.h"

namespace warptune::kernels {
namespace {

bool can_be_staged(const Matrix& operand) {
  return operand.element_bytes() > 1 && operand.has_rows_aligned_to(16) && operand.column_stride == 1 &&
         operand.row_stride != 0 && !operand.row_steps && !operand.batch_steps &&
         operand.columns * operand.element_bytes() % 16 == 0;
}

bool varies_by_row(const Matrix& operand) { return operand.row_stride != 0 || operand.row_steps; }

bool can_be_held(const Matrix& operand) {
  return !operand.column_steps &&
         (operand.column_stride == 0 || (!varies_by_row(operand) && operand.has_aligned_pairs()));
}

const char* along_rows(const Matrix& matrix) {
  if (matrix.table) return "Along::kScattered";
  return matrix.row_steps ? "Along::kNested" : matrix.row_stride == 0 ? "Along::kConstant" : "Along::kStrided";
}

const char* along_columns(const Matrix& matrix) {
  if (matrix.column_steps) return "Along::kNested";
  if (matrix.column_stride == 0) return "Along::kConstant";
  return matrix.has_aligned_pairs() ? "Along::kAlignedPairs" : "Along::kStrided";
}

std::string operand_type(const Matrix& operand, Fetching fetching) {
  const std::string_view type = dtype_name(operand.dtype);
  const bool nests_batches = operand.batch_steps.has_value();
  if (fetching == Fetching::kStaged && can_be_staged(operand)) return fmt::format("StagedOperand<{}>", type);
  if (fetching != Fetching::kByPatch && can_be_held(operand)) {
    if (operand.column_stride != 0) return fmt::format("HeldPerColumn<{}, {}>", type, nests_batches);
    return fmt::format("HeldPerRow<{}, {}, {}>", type, along_rows(operand), nests_batches);
  }
  return fmt::format("Operand<{}, {}, {}, {}>", type, along_rows(operand), along_columns(operand), nests_batches);
}

/// A method of the formula's argument for each coordinate that it uses.
std::string coordinate_methods(const v1::Problem& problem, const Indexing& indexing) {
  std::string methods;
  for (int index = 0; const Coordinate& coordinate : indexing.coordinates) {
    const char* side = coordinate.step == 0 ? "batch" : coordinate.of_rows ? "row" : "column";
    std::string value = indexing.is_plain ? fmt::format("place.{}", side)
                                          : fmt::format("{}_coordinate({}, {})", coordinate.of_rows ? "row" : "column",
                                                        index, coordinate.digit);
    if (coordinate.batch_digit) value = fmt::format("batch_coordinate({})", *coordinate.batch_digit);
    if (expr::uses_name(problem.epilogue(), coordinate.name))
      methods += fmt::format(" int {}() const {{ return this->{}; }}", coordinate.name, value);
    ++index;
  }
  return methods;
}

/// The coordinates that never decrease from one row or column to the next.
std::vector<std::string> ordered_coordinates(const Indexing& indexing) {
  std::vector<std::string> names;
  for (const Coordinate& each : indexing.coordinates) {
    const PerDigit& extents = each.of_rows ? indexing.rows : indexing.columns;
    const bool wraps = std::any_of(extents.begin() + each.digit + 1, extents.end(), [](int64_t n) { return n > 1; });
    if (each.batch_digit || each.step == 0 || (each.step > 0 && !wraps)) names.push_back(each.name);
  }
  return names;
}

void bind_nested_view(KernelStepBase& step, gpu::NestedView& view, const Matrix& matrix) {
  bind_view(step, view.flat, matrix);
  std::ranges::copy(matrix.row_steps.value_or(PerDigit{}), view.row_steps);
  std::ranges::copy(matrix.column_steps.value_or(PerDigit{}), view.column_steps);
  std::ranges::copy(matrix.batch_steps.value_or(PerDigit{}), view.batch_steps);
}

int64_t instructions_of(const v1::Expr& node) {
  if (node.has_element()) return 2;
  if (!node.has_call()) return 0;
  const expr::Op op = expr::function_of(node.call()).op;
  const std::string& name = node.call().function();
  const bool is_long = op == expr::Op::kFloorDivide || op == expr::Op::kModulo || name == "sin" || name == "cos" ||
                       name == "erf" || name == "gelu";
  const bool is_plain_power = op == expr::Op::kPower && node.call().arguments(1).has_integer();
  const bool is_function =
      op == expr::Op::kRealFunction || op == expr::Op::kDivide || (op == expr::Op::kPower && !is_plain_power);
  int64_t count = is_long ? 24 : is_function ? 12 : 1;
  for (const v1::Expr& argument : node.call().arguments()) count += instructions_of(argument);
  return count;
}

}  // namespace

std::string formula_source(std::string_view name, const v1::Problem& problem, const Product& product,
                           Fetching fetching) {
  std::string operands;
  for (const Matrix& operand : product.operands)
    operands += (operands.empty() ? "" : ", ") + operand_type(operand, fetching);
  // The kernels that fetch everything by patch have no registers to spare for masks.
  const auto maskable =
      fetching == Fetching::kByPatch ? std::vector<std::string>() : ordered_coordinates(product.indexing);
  return fmt::format(
      R"(struct {name} {{
  using Output = {output};
  using Operands = OperandList<{operands}>;
  static constexpr Along kOutputRows = {rows}, kOutputColumns = {columns};
  static constexpr bool kOutputNestsBatches = {nests};
{members}
}};)",
      fmt::arg("name", name), fmt::arg("output", dtype_name(product.output.dtype)), fmt::arg("operands", operands),
      fmt::arg("rows", product.output.row_steps ? along_rows(product.output) : "Along::kStrided"),
      fmt::arg("columns", along_columns(product.output)), fmt::arg("nests", product.output.batch_steps.has_value()),
      fmt::arg("members", formula_members(problem, coordinate_methods(problem, product.indexing), maskable)));
}

std::string formula_members(const v1::Problem& problem, std::string_view coordinate_methods,
                            std::span<const std::string> ordered_coordinates) {
  static_assert(gpu::kAccumulatorsUsed == 1U << expr::kSumsBit);
  return fmt::format(
      R"(  using Real = {real};

  template <class Context>
  struct Named : Context {{{coordinates} }};

  template <class Context>
  static auto value(const Context& context) {{
    [[maybe_unused]] const Named<Context> at{{context}};
    return {value};
  }}

  template <class Context>
  static u32 inputs_used(const Context& first_context, const Context& last_context) {{
    [[maybe_unused]] const Named<Context> at{{first_context}}, last{{last_context}};
    return {used};
  }})",
      fmt::arg("real", expr::computes_in_f64(problem) ? "f64" : "f32"), fmt::arg("coordinates", coordinate_methods),
      fmt::arg("value", problem.has_epilogue() ? expr::to_cuda(problem.epilogue(), problem) : "at.acc()"),
      fmt::arg("used", expr::inputs_used_to_cuda(problem, ordered_coordinates)));
}

bool masks_sums(const v1::Problem& problem, const Product& product) {
  return problem.has_epilogue() &&
         expr::condition_of_use(problem.epilogue(), ordered_coordinates(product.indexing), expr::is_sum);
}

std::string revision_of_headers(std::initializer_list<std::string_view> paths) {
  std::string code = pasted_header(kMathHeader);
  for (const std::string_view path : paths) code += pasted_header(path);
  return revision_of_code(code);
}

void finish_step(KernelStepBase& step, const v1::Problem& problem, const Product& product, const KernelText& text,
                 int architecture, Plan& plan) {
  const bool calls_math = problem.has_epilogue() || !text.other_formula.empty();
  const KernelEntry entry{.headers = calls_math ? std::vector{kMathHeader, text.header} : std::vector{text.header},
                          .declarations = text.other_formula + text.declarations + "\n\nstruct Config {" + text.config +
                                          "\n};\n\n" + formula_source("EpilogueOp", problem, product, text.fetching),
                          .function = text.function,
                          .template_arguments = "Config, EpilogueOp",
                          .arguments_type = text.arguments_type,
                          .launch_bounds = fmt::format("{}, {}", text.threads, text.blocks_per_sm)};
  add_kernel_step(step, entry, architecture, plan);
}

void bind_epilogue(KernelStepBase& step, gpu::EpilogueArguments& arguments, const v1::Problem& problem,
                   const Product& product) {
  arguments.rows = static_cast<gpu::u32>(product.output.rows);
  arguments.columns = static_cast<gpu::u32>(product.output.columns);
  bind_nested_view(step, arguments.output, product.output);
  bind_table(step, arguments.table, product.output.table);
  for (size_t i = 0; i < product.operands.size(); ++i)
    bind_nested_view(step, arguments.operands[i], product.operands[i]);
  for (int i = 0; i < problem.scalars_size(); ++i) step.bind_scalar(arguments.scalars[i], i);

  const Indexing& indexing = product.indexing;
  arguments.row_nest = nest_of(indexing.rows);
  arguments.column_nest = nest_of(indexing.columns);
  arguments.batch_nest = nest_of(indexing.batches);
  arguments.first_digit_limit = static_cast<gpu::u32>(indexing.columns[0] - indexing.column_padding);
  std::ranges::transform(indexing.coordinates, arguments.coordinates, [](const Coordinate& each) {
    return gpu::CoordinateArguments{static_cast<gpu::u32>(each.origin), static_cast<gpu::u32>(each.step),
                                    static_cast<gpu::u32>(each.batch_step)};
  });
}

void mark_rows(KernelStepBase& step, const gpu::EpilogueArguments& arguments, const Point& point) {
  step.step().set_rows_offset(step.offset_of(point.is("swap") ? &arguments.columns : &arguments.rows));
}

EpilogueNeeds::EpilogueNeeds(const Product& product, int64_t groups, Fetching fetching) {
  if (product.output.row_steps || product.output.column_steps || product.output.batch_steps)
    registers = product.output.table ? 16 : 8;
  for (const Matrix& operand : product.operands) {
    const int64_t per_element = ceil_div(operand.element_bytes(), 4);
    const int64_t per_group = operand.has_aligned_pairs() ? ceil_div(operand.element_bytes(), 2) : 2 * per_element;
    const bool is_per_row = operand.column_stride == 0 && !operand.column_steps;
    if (fetching == Fetching::kStaged && can_be_staged(operand)) {
      registers += 4;
      staged_bytes += (groups + 1) * 8 * 16 * 2 * operand.element_bytes();
    } else if (fetching != Fetching::kByPatch && can_be_held(operand)) {
      registers += 4 * (is_per_row ? per_element : per_group);  // This assumes a large tile.
    } else {                                                    // It holds two patches and a pointer.
      registers += 2 * (is_per_row ? per_element : groups * per_group) * (varies_by_row(operand) ? 2 : 1) + 2;
    }
  }
}

int64_t formula_instructions(const v1::Problem& problem) {
  return instructions_of(problem.epilogue()) * (expr::computes_in_f64(problem) ? 4 : 1);
}

}  // namespace warptune::kernels
