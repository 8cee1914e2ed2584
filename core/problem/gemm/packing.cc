#include "core/problem/gemm/packing.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"

namespace warptune {
namespace {

constexpr int kPanelAlignment = 32;

v1::DataType format_among(std::string_view key, const std::string& name, std::initializer_list<v1::DataType> allowed) {
  std::vector<std::string> names;
  for (const v1::DataType type : allowed) {
    const NumberFormat& format = format_of(type);
    if (lower_case(name) == format.name || (!name.empty() && std::ranges::count(format.aliases, lower_case(name)) > 0))
      return type;
    names.emplace_back(format.name);
  }
  fail(Code::kInvalidArgument, "{}={} is not supported; use one of {}", key, name, join(names, ", "));
}

void read_group(const Fields& fields, v1::Packing& packing) {
  const std::string text = lower_case(fields.find("group").value_or("128"));
  packing.set_shares_scales(text == "16x128");
  if (!packing.shares_scales() && text != "16" && text != "32" && text != "64" && text != "128") {
    fail(Code::kInvalidArgument,
         "group={} is not supported; use 16, 32, 64, 128 or 16x128. Larger groups and blocks repeat their scales",
         text);
  }
  packing.set_group(packing.shares_scales() ? kPanelInputs : std::stoi(text));
}

}  // namespace

PanelLayout::PanelLayout(const v1::Packing& packing)
    : scales(static_cast<int>(format_of(packing.codes()).bytes_for(kPanelOutputs * kPanelInputs))) {
  const int count = static_cast<int>((packing.shares_scales() ? 1 : kPanelOutputs) * kPanelInputs / packing.group());
  zero_points = scales + count * dtype_bytes(packing.scales());
  bytes = (zero_points + (packing.zero_points() ? count : 0) + kPanelAlignment - 1) / kPanelAlignment * kPanelAlignment;
}

PackedShape::PackedShape(const v1::Packing& packing, int64_t n, int64_t k)
    : outputs(packing.transposed() ? k : n),
      inputs(packing.transposed() ? n : k),
      strips((outputs + kPanelOutputs - 1) / kPanelOutputs),
      panels((inputs + kPanelInputs - 1) / kPanelInputs),
      words{strips, panels * PanelLayout(packing).bytes / 4} {}

const v1::Packing& packing_of(const v1::Problem& problem) {
  if (problem.has_moe()) return problem.moe().packing();
  return problem.has_grouped() ? problem.grouped().packing() : problem.gemm().packing();
}

std::optional<v1::Packing> read_packing(const Fields& fields, std::initializer_list<std::string_view> excluded_keys) {
  const std::optional<std::string> codes = fields.find("packed");
  if (!codes) {
    for (const char* key : {"group", "scales", "zeros", "transposed", "activations"}) {
      if (fields.find(key))
        fail(Code::kInvalidArgument, "{} belongs to packed weights; add packed=, or leave it out", key);
    }
    return std::nullopt;
  }
  for (const std::string_view key : excluded_keys) {
    if (fields.find(key)) fail(Code::kInvalidArgument, "packed weights do not go with {}=; leave it out", key);
  }
  v1::Packing packing;
  packing.set_codes(
      format_among("packed", *codes, {v1::DATA_TYPE_U4, v1::DATA_TYPE_U8, v1::DATA_TYPE_E2M1, v1::DATA_TYPE_E4M3}));
  const std::optional<std::string> scales = fields.find("scales");
  packing.set_scales(scales ? format_among("scales", *scales,
                                           {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16, v1::DATA_TYPE_F32,
                                            v1::DATA_TYPE_E4M3, v1::DATA_TYPE_E8M0})
                            : parse_dtype(fields.required("dtype", "add one, such as dtype=bf16")));
  read_group(fields, packing);
  packing.set_zero_points(fields.is_set("zeros"));
  packing.set_transposed(fields.is_set("transposed"));
  if (const auto type = fields.find("activations"))
    packing.set_rounds_activations(format_among("activations", *type, {v1::DATA_TYPE_E4M3}) == v1::DATA_TYPE_E4M3);

  if (packing.zero_points() && (!is_integer(packing.codes()) || packing.shares_scales()))
    fail(Code::kInvalidArgument, "zeros=1 needs integer codes, with a scale for each output; leave it out");
  if (packing.rounds_activations() &&
      (packing.codes() != v1::DATA_TYPE_E4M3 || packing.group() != kPanelInputs || packing.transposed())) {
    fail(Code::kInvalidArgument,
         "activations=e4m3 needs e4m3 weights in groups of 128 that are not transposed; leave it out");
  }
  return packing;
}

std::vector<std::string> packing_words(const v1::Problem& problem) {
  if (!is_packed(problem)) return {};
  const v1::Packing& packing = packing_of(problem);
  std::vector<std::string> words = {fmt::format("packed={}", dtype_name(packing.codes())),
                                    fmt::format("group={}{}", packing.shares_scales() ? "16x" : "", packing.group())};
  if (packing.scales() != v1::DATA_TYPE_UNSPECIFIED)
    words.push_back(fmt::format("scales={}", dtype_name(packing.scales())));
  if (packing.zero_points()) words.emplace_back("zeros=1");
  if (packing.transposed()) words.emplace_back("transposed=1");
  if (packing.rounds_activations()) words.emplace_back("activations=e4m3");
  return words;
}

void check_packed_tensors(const v1::Problem& problem) {
  const v1::Tensor& a = operand_of(problem, OperandRole::kLeft);
  if ((a.dtype() != v1::DATA_TYPE_F16 && a.dtype() != v1::DATA_TYPE_BF16) || problem.tf32())
    fail(Code::kInvalidArgument, "packed weights multiply f16 or bf16, and a is {}; convert it", dtype_name(a.dtype()));
  for (const int position : right_operands_of(problem)) {
    const v1::Tensor& b = problem.tensors(position);
    // Whole strips may lie between two experts.
    std::vector<int64_t> strides = row_major_strides(b);
    if (b.shape_size() == 3 && b.strides(0) > strides[0] && b.strides(0) % std::max<int64_t>(b.shape(2), 1) == 0)
      strides[0] = b.strides(0);
    if (b.dtype() != v1::DATA_TYPE_I32 || strides_of(b) != strides || b.offset() != 0) {
      fail(Code::kInvalidArgument, "{} holds packed weights, so it must be dense, aligned i32 words; copy it",
           b.name());
    }
  }
}

}  // namespace warptune
