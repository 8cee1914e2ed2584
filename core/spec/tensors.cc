#include "core/spec/tensors.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/error_context.h"
#include "core/base/spelling.h"
#include "core/problem/custom/custom.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/limits.h"

namespace warptune::spec {
namespace {

std::vector<const v1::Kernel::Parameter*> layout_parameters(const v1::Kernel& kernel) {
  std::set<std::string> used;
  for (const v1::Kernel::Buffer& buffer : kernel.buffers()) {
    used.insert(buffer.typed_by());
    for (const auto* formulas : {&buffer.shape(), &buffer.strides()}) {
      for (const std::string& formula : *formulas) used.merge(HostFormula(formula).free_names());
    }
  }
  std::vector<const v1::Kernel::Parameter*> found;
  for (const v1::Kernel::Parameter& parameter : kernel.parameters()) {
    if (used.contains(parameter.name())) found.push_back(&parameter);
  }
  return found;
}

void bind_strides(const v1::Kernel::Buffer& buffer, const Names& names, v1::Tensor& tensor) {
  if (buffer.strides_size() != tensor.shape_size())
    fail(Code::kInvalidArgument, "it has {} axes and {} strides; give one for each", tensor.shape_size(),
         buffer.strides_size());
  std::vector<int64_t> strides;
  for (const std::string& formula : buffer.strides()) {
    if (strides.emplace_back(HostFormula(formula).integer(names)) < 0)
      fail(Code::kInvalidArgument, "a stride of {} is negative; give the axis the other way round", strides.back());
  }
  for (const int64_t stride : canonical_strides(tensor, strides)) tensor.add_strides(stride);
  check_addressable(tensor);
  try {
    check_no_overlap(tensor);
  } catch (const Error&) {
    fail(Code::kInvalidArgument, "with the strides [{}] its elements share memory; describe each element once",
         format_extents(strides));
  }
}

}  // namespace

v1::DataType type_named_by(const std::string& name, const Names& names) {
  static const std::map<std::string, std::string> kInCuda = {
      {"__half", "f16"},         {"__nv_bfloat16", "bf16"}, {"nv_bfloat16", "bf16"},      {"__nv_fp8_e4m3", "e4m3"},
      {"__nv_fp8_e5m2", "e5m2"}, {"signed char", "i8"},     {"unsigned char", "u8"},      {"unsigned short", "u16"},
      {"unsigned int", "u32"},   {"long long", "i64"},      {"unsigned long long", "u64"}};
  std::string word = HostFormula(name)(names).text();
  if (word.ends_with("_t") && word != "size_t") word.resize(word.size() - 2);
  return parse_dtype(kInCuda.contains(word) ? kInCuda.at(word) : word, NumberFormat::Use::kCustomKernels);
}

v1::Tensor tensor_of(const v1::Kernel::Buffer& buffer, const Names& names) {
  v1::Tensor tensor;
  tensor.set_name(buffer.name());
  tensor.set_dtype(buffer.typed_by().empty() ? buffer.dtype() : type_named_by(buffer.typed_by(), names));
  if (buffer.shape_size() > kMaxAxes) fail(Code::kInvalidArgument, "it has more than {} axes", kMaxAxes);
  double bytes = dtype_bytes(tensor.dtype());
  for (const std::string& formula : buffer.shape()) {
    const int64_t extent = HostFormula(formula).integer(names);
    bytes *= static_cast<double>(std::max<int64_t>(extent, 1));
    if (extent < 0 || bytes > 0x1p48) fail(Code::kInvalidArgument, "an extent of {} is out of range", extent);
    tensor.add_shape(extent);
  }
  if (buffer.strides().empty()) return densely(std::move(tensor));
  bind_strides(buffer, names, tensor);
  return tensor;
}

v1::Tensor densely(v1::Tensor tensor) {
  const std::vector<int64_t> strides = row_major_strides(tensor);
  tensor.mutable_strides()->Assign(strides.begin(), strides.end());
  return tensor;
}

bool is_dense(const v1::Tensor& tensor) {
  return element_count(tensor) == 0 || strides_of(tensor) == row_major_strides(tensor);
}

void check_file_shape(std::vector<int64_t> in_file, const v1::Tensor& tensor) {
  std::vector<int64_t> stated = shape_of(tensor);
  if (in_file.empty()) return;
  const std::string message =
      fmt::format("its file has the shape [{}], and at these sizes it has [{}]; make the two agree",
                  format_extents(in_file), format_extents(stated));
  const double count = std::accumulate(in_file.begin(), in_file.end(), 1.0, std::multiplies());
  std::erase(in_file, 1);
  std::erase(stated, 1);
  if (count != static_cast<double>(element_count(tensor)) ||
      (in_file != stated && in_file.size() > 1 && stated.size() > 1))
    throw Error(Code::kInvalidArgument, message);
}

std::vector<std::string> layouts_of(const v1::Kernel& kernel) {
  std::vector<std::string> layouts = {""};
  for (const v1::Kernel::Parameter* parameter : layout_parameters(kernel)) {
    if (parameter->values().empty())
      fail(Code::kInvalidArgument, "the parameter {}: it has no values; give it some", parameter->name());
    if (layouts.size() * parameter->values_size() > kMostLayouts) {
      fail(Code::kInvalidArgument,
           "the parameters that tensors depend on have more than {} combinations; give {} fewer values", kMostLayouts,
           parameter->name());
    }
    for (const std::string& start : std::exchange(layouts, {})) {
      for (const std::string& value : parameter->values())
        layouts.push_back(fmt::format("{}{}{}={}", start, start.empty() ? "" : ",", parameter->name(), value));
    }
  }
  return layouts;
}

std::string layout_of(const v1::Kernel& kernel, std::string_view config) {
  const std::vector<const v1::Kernel::Parameter*> parameters = layout_parameters(kernel);
  if (parameters.empty()) return "";
  std::vector<std::string> kept;
  for (const auto& [name, value] : split_config(config)) {
    if (std::ranges::count(parameters, name, &v1::Kernel::Parameter::name) > 0)
      kept.push_back(fmt::format("{}={}", name, value));
  }
  return join(kept, ",");
}

Names names_in_layout(const v1::Problem& problem, std::string_view layout) {
  Names names = names_of(problem);
  for (const auto& [name, value] : split_config(layout)) names.emplace_back(name, Value::read(value));
  return names;
}

v1::Problem in_layout(v1::Problem problem, std::string_view layout) {
  if (layout.empty()) return problem;
  const Names names = names_in_layout(problem, layout);
  for (int index = 0;
       v1::Kernel::Buffer & buffer : *problem.mutable_custom()->mutable_definition()->mutable_buffers()) {
    with_context(buffer.name(), [&] { *problem.mutable_tensors(index) = tensor_of(buffer, names); });
    ++index;
  }
  auto& cases = *problem.mutable_custom()->mutable_cases();
  cases.erase(std::remove_if(cases.begin(), cases.end(), [&](const v1::Case& each) { return each.layout() != layout; }),
              cases.end());
  return problem;
}

}  // namespace warptune::spec
