#include <algorithm>
#include <limits>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/epilogue.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

constexpr size_t kMaxLabelBytes = 256;
constexpr int64_t kAnyCount = std::numeric_limits<int64_t>::max();

bool read_tf32(const Fields& fields) {
  const std::optional<std::string> math = fields.find("math");
  if (math && lower_case(*math) != "tf32") {
    fail(Code::kInvalidArgument, "unknown math '{}'; write math=tf32, or leave it out for full precision", *math);
  }
  return math.has_value();
}

bool read_least_energy(const Fields& fields) {
  const std::string objective = fields.find("objective").value_or("time");
  if (lower_case(objective) != "time" && lower_case(objective) != "energy")
    fail(Code::kInvalidArgument, "unknown objective '{}'; use time or energy", objective);
  return lower_case(objective) == "energy";
}

int64_t read_workspace(const Fields& fields, const v1::Problem& problem) {
  const std::optional<std::string> text = fields.find("workspace");
  if (!text) return operation_of(problem).default_workspace_bytes(problem);
  int shift = 0;
  for (const std::string_view unit : {"kib", "mib", "gib"}) {
    shift += 10;
    if (!lower_case(*text).ends_with(unit)) continue;
    return parse_count(text->substr(0, text->size() - unit.size()), "workspace", kMaxTensorBytes >> shift) << shift;
  }
  return parse_count(*text, "workspace (in bytes, KiB, MiB or GiB)", kMaxTensorBytes);
}

std::vector<int64_t> parse_strides(const v1::Tensor& tensor, const std::string& text) {
  std::vector<int64_t> strides;
  for (const std::string& stride : split_list(text, "xX")) {
    strides.push_back(parse_count(stride, fmt::format("a stride in {}.strides", tensor.name()), kAnyCount));
  }
  if (std::ssize(strides) != tensor.shape_size()) {
    fail(Code::kInvalidArgument, "{0}.strides={1} does not fit the shape of {0}, [{2}]; give one stride for each axis",
         tensor.name(), text, format_extents(shape_of(tensor)));
  }
  return canonical_strides(tensor, std::move(strides));
}

/// Overrides what the tensor has with its T.dtype, T.strides and T.offset.
void read_attributes(const Fields& fields, v1::Tensor& tensor) {
  if (const auto dtype = fields.find(tensor.name() + ".dtype")) tensor.set_dtype(parse_dtype(*dtype));
  if (const auto text = fields.find(tensor.name() + ".strides")) {
    const std::vector<int64_t> strides = parse_strides(tensor, *text);
    tensor.mutable_strides()->Assign(strides.begin(), strides.end());
  }
  const std::string key = tensor.name() + ".offset";
  if (const auto offset = fields.find(key)) {
    tensor.set_offset(parse_count(*offset, key, kAnyCount) % format_of(tensor.dtype()).elements_in(kAlignmentBytes));
  }
}

void read_tensor(const Fields& fields, const std::vector<LayoutWord>& layouts, v1::DataType dtype, v1::Tensor& tensor) {
  const auto layout = std::ranges::find(layouts, tensor.name(), &LayoutWord::tensor);
  const bool has_word = layout != layouts.end();
  const std::vector<int64_t> strides =
      has_word ? canonical_strides(tensor, layout->strides) : row_major_strides(tensor);
  tensor.set_dtype(dtype);
  tensor.mutable_strides()->Assign(strides.begin(), strides.end());
  read_attributes(fields, tensor);
  if (has_word && !layout->is_default_only && strides_of(tensor) != strides) {
    fail(Code::kInvalidArgument, "{} means strides {}, which {}.strides contradicts; keep one of the two", layout->word,
         format_extents(layout->strides), tensor.name());
  }
  check_addressable(tensor);
}

void read_inplace_tensor(const Fields& fields, const v1::Tensor& output, v1::Tensor& tensor) {
  const std::string name = tensor.name();
  tensor = output;
  tensor.set_name(name);
  read_attributes(fields, tensor);
  const auto require = [&](bool same, std::string_view attribute) {
    if (same) return;
    fail(Code::kInvalidArgument, "inplace={0} makes {0} the output, but {0}.{2} differs from {1}'s; give only {1}.{2}",
         name, output.name(), attribute);
  };
  require(tensor.dtype() == output.dtype(), "dtype");
  require(strides_of(tensor) == strides_of(output), "strides");
  require(tensor.offset() == output.offset(), "offset");
}

void read_tensors(Fields& fields, const std::vector<LayoutWord>& layouts, v1::Problem& problem) {
  std::vector<std::string> names;
  for (const v1::Tensor& tensor : problem.tensors()) names.push_back(tensor.name());
  fields.bind_tensors(names);

  const v1::DataType dtype = parse_dtype(fields.required("dtype", "add one, such as dtype=bf16"));
  const v1::Tensor& output = output_of(problem);
  if (must_state_output_dtype(problem, dtype) && !fields.find(output.name() + ".dtype")) {
    fail(Code::kInvalidArgument, "with dtype={} the output's type must be stated; add, for example, {}.dtype={}",
         dtype_name(dtype), output.name(), is_integer(dtype) ? "i32" : "bf16");
  }
  for (int index = 0; index < problem.tensors_size(); ++index) {
    v1::Tensor& tensor = *problem.mutable_tensors(index);
    if (tensor.name() == problem.inplace()) {
      read_inplace_tensor(fields, output, tensor);
    } else {
      read_tensor(fields, layouts, default_dtype(problem, index, dtype), tensor);
    }
  }
  check_no_overlap(output);
}

}  // namespace

v1::DataType default_dtype(const v1::Problem& problem, int index, v1::DataType dtype) {
  const OperandRole role = role_of(problem, index);
  if (role == OperandRole::kRoutes) return v1::DATA_TYPE_I64;
  if (is_index(role) || (is_packed(problem) && is_right(role))) return v1::DATA_TYPE_I32;
  if (role == OperandRole::kRouteWeights || (role >= OperandRole::kScale && role <= OperandRole::kThirdScale))
    return v1::DATA_TYPE_F32;
  return role == OperandRole::kExpressionInput && must_state_output_dtype(problem, dtype) ? v1::DATA_TYPE_F32 : dtype;
}

std::string checked_label(std::string label) {
  if (label.size() > kMaxLabelBytes || std::ranges::any_of(label, [](unsigned char c) { return c < ' '; })) {
    fail(Code::kInvalidArgument, "name must be a label of at most {} bytes, with no control characters",
         kMaxLabelBytes);
  }
  return label;
}

v1::Problem read_words(const std::vector<std::string>& words) {
  if (words.empty()) {
    fail(Code::kInvalidArgument, "the problem is empty; write one like: gemm m=16 n=4096 k=4096 dtype=bf16 b=col");
  }
  const Operation& operation = operation_named(words[0]);
  return operation.parse(operation, std::span(words).subspan(1));
}

v1::Problem Operation::parse_keys(const Operation& operation, std::span<const std::string> words) {
  std::vector<std::string> keys = operation.keys;
  keys.insert(keys.end(),
              {"dtype", operation.expression_key, "scalars", "inplace", "workspace", "objective", "name", "count"});
  Fields fields(words, keys);

  v1::Problem problem;
  const std::vector<LayoutWord> layouts = operation.read(fields, problem);
  read_epilogue(fields, problem);
  read_tensors(fields, layouts, problem);
  problem.set_tf32(read_tf32(fields));
  problem.set_workspace_bytes(read_workspace(fields, problem));
  problem.set_least_energy(read_least_energy(fields));
  problem.set_name(checked_label(fields.find("name").value_or("")));
  problem.set_count(parse_count(fields.find("count").value_or("0"), "count", kAnyCount));
  operation.check_types(problem);
  problem.set_text(canonical_line(problem));
  return problem;
}

}  // namespace warptune
