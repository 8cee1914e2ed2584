#include "core/spec/definition.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/error_context.h"
#include "core/base/hash.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/lexer.h"
#include "core/problem/custom/custom.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/elements.h"
#include "core/spec/limits.h"
#include "core/spec/tensors.h"

namespace warptune::spec {
namespace {

using Buffer = v1::Kernel::Buffer;

constexpr size_t kLongestReferenceProblem = 4096;
constexpr double kLongestTimeoutSeconds = 3600;

void complete_sizes(v1::Custom& custom) {
  const auto& declared = custom.definition().sizes();
  for (const auto& [name, value] : custom.sizes()) {
    if (declared.contains(name)) continue;
    std::vector<std::string> known;
    for (const auto& entry : declared) known.push_back(entry.first);
    std::ranges::sort(known);
    fail(Code::kInvalidArgument, "{} has no size '{}'; {}", custom.kernel(), name,
         known.empty() ? "declare it under [sizes]" : suggest(name, known));
  }
  for (const auto& [name, fallback] : declared) {
    if (custom.sizes().contains(name)) continue;
    if (fallback.empty()) fail(Code::kInvalidArgument, "{0} needs the size {1}; add {1}=NUMBER", custom.kernel(), name);
    (*custom.mutable_sizes())[name] = fallback;
  }
}

std::string filled_in(std::string line, const Names& names) {
  for (size_t open = 0; (open = line.find('{')) != std::string::npos;) {
    if (line.size() > kLongestReferenceProblem)
      fail(Code::kInvalidArgument, "it is longer than {} bytes; shorten it", kLongestReferenceProblem);
    const size_t close = line.find('}', open);
    if (close == std::string::npos) fail(Code::kInvalidArgument, "a {{ is never closed");
    const Value value = HostFormula(line.substr(open + 1, close - open - 1))(names);
    if (value.text().find('{') != std::string::npos) fail(Code::kInvalidArgument, "'{}' has a brace", value.text());
    line.replace(open, close - open + 1, value.text());
  }
  return line;
}

void bind_computed_problem(v1::Problem& problem) {
  v1::Custom& custom = *problem.mutable_custom();
  v1::Problem& computes = *custom.mutable_computes();
  with_context("the reference problem", [&] {
    computes = parse_problem(filled_in(custom.definition().reference_problem(), names_of(problem)));
    if (computes.has_custom()) fail(Code::kInvalidArgument, "it is custom; name its kernel under [reference] instead");
  });
  *problem.mutable_tensors() = computes.tensors();
  *problem.mutable_scalars() = computes.scalars();
  problem.set_inplace(computes.inplace());
  custom.set_flops(flops_of(computes));
}

void bind_buffer(const Buffer& buffer, const Names& names, v1::Problem& problem) {
  const v1::Tensor& tensor = *problem.add_tensors() = tensor_of(buffer, names);
  for (const v1::Kernel::Data* data : {&buffer.data(), &buffer.expected()})
    check_file_shape({data->shape().begin(), data->shape().end()}, tensor);
  if (!buffer.typed_by().empty() && (buffer.data().has_artifact() || buffer.has_expected()))
    fail(Code::kInvalidArgument, "its type varies, so its data must be a sample, and its reference no file");
  if (buffer.access() == Buffer::ACCESS_PARTIAL && buffer.has_expression())
    fail(Code::kInvalidArgument,
         "an expression gives every element; use access = \"inout\", and where() for those that are kept");
  if (buffer.data().uniform().low() > buffer.data().uniform().high())
    fail(Code::kInvalidArgument, "its range runs backwards; give the lower end first");
  const bool is_compared =
      buffer.reference_case() != Buffer::REFERENCE_NOT_SET || buffer.has_rtol() || buffer.has_atol();
  if (is_compared && !is_output(buffer))
    fail(Code::kInvalidArgument, "only an output has a reference or a tolerance; give it access = \"out\"");
  if (buffer.data().kind_case() != v1::Kernel::Data::KIND_NOT_SET && is_output(buffer) &&
      buffer.access() != Buffer::ACCESS_INOUT)
    fail(Code::kInvalidArgument, "an output that starts with data needs access = \"inout\"");
}

void bind_buffers(v1::Problem& problem) {
  const v1::Kernel& kernel = problem.custom().definition();
  const std::string layout = layouts_of(kernel).front();
  const Names names = names_in_layout(problem, layout);
  for (const Buffer& buffer : kernel.buffers())
    with_context(buffer.name(), [&] { bind_buffer(buffer, names, problem); });
  if (const std::string kind = reference_kind_of(kernel); !layout.empty() && (kind == "majority" || kind == "kernel")) {
    fail(Code::kInvalidArgument,
         "the tensors depend on a parameter, so configurations cannot be compared with each other or with a kernel; "
         "give each output an expression or a function as its reference, or ignore it");
  }
  for (const v1::Kernel::Scalar& scalar : kernel.scalars()) problem.add_scalars(scalar.name());
  if (std::ranges::none_of(kernel.buffers(), is_output))
    fail(Code::kInvalidArgument, "no argument is an output, so nothing could be checked; give one access = \"out\"");
  for (int index = 0; index < kernel.buffers_size(); ++index) {
    if (kernel.buffers(index).has_expression())
      with_context("the reference of " + kernel.buffers(index).name(), [&] { expression_problem(problem, index); });
  }
}

void check_place(const v1::Kernel::Place& place, int64_t bytes, const v1::Problem& problem) {
  const auto tensor = std::ranges::find(problem.tensors(), place.buffer(), &v1::Tensor::name);
  if (tensor == problem.tensors().end() || place.byte_offset() < 0 || bytes < 0 ||
      bytes > span_bytes(*tensor) - place.byte_offset())
    fail(Code::kInvalidArgument, "a place lies outside '{}'", place.buffer());
}

void check_scalar_argument(const std::string& name, v1::DataType type, const v1::Kernel& kernel) {
  const auto scalar = std::ranges::find(kernel.scalars(), name, &v1::Kernel::Scalar::name);
  if (scalar == kernel.scalars().end() || !scalar->has_range()) {
    if (type == v1::DATA_TYPE_F32 || type == v1::DATA_TYPE_F64) return;
    fail(Code::kInvalidArgument, "{} is given at launch, so its type must be f32 or f64", name);
  }
  if (!is_integer(type)) fail(Code::kInvalidArgument, "{} is a float, which has no range; remove that", name);
  for (const double number : {scalar->range().low(), scalar->value(), scalar->range().high()}) {
    std::array<char, 8> bytes{};
    store_element(type, number, bytes.data());
    if (load_element(type, bytes.data()) != number || std::abs(number) > 0x1p53)
      fail(Code::kInvalidArgument, "{} cannot be {}: it is {}, and given as an f64", name, number, dtype_name(type));
  }
  if (scalar->value() < scalar->range().low() || scalar->value() > scalar->range().high())
    fail(Code::kInvalidArgument, "the value of {} lies outside its range; give one within", name);
}

void check_argument(const v1::Kernel::Argument& argument, const v1::Problem& problem, const Names& names) {
  if (argument.has_structure()) {
    if (argument.structure().fields().empty()) fail(Code::kInvalidArgument, "a struct has no fields; give it some");
    for (const v1::Kernel::Argument& field : argument.structure().fields()) check_argument(field, problem, names);
    return;
  }
  if (argument.has_value() || argument.has_scratch()) {
    HostFormula(argument.has_value() ? argument.value() : argument.scratch()).check_names(names);
    if (!argument.typed_by().empty()) return HostFormula(argument.typed_by()).check_names(names);
    if (argument.has_value()) dtype_bytes(argument.dtype());
    return;
  }
  const v1::Kernel::Argument::TensorMap& map = argument.tensor_map();
  for (const auto* formulas : {&map.box(), &map.shape(), &map.strides()}) {
    for (const std::string& formula : *formulas) HostFormula(formula).check_names(names);
  }
  for (const std::string& formula : {map.swizzle_bytes(), map.l2_promotion_bytes()}) {
    if (!formula.empty()) HostFormula(formula).check_names(names);
  }
  const std::string& name = argument.has_tensor_map() ? map.buffer()
                            : argument.has_buffer()   ? argument.buffer()
                                                      : argument.scalar();
  std::vector<std::string> known(problem.scalars().begin(), problem.scalars().end());
  if (std::ranges::count(known, name) > 0) {
    if (argument.has_tensor_map()) fail(Code::kInvalidArgument, "{} is no tensor; remove its box", name);
    return check_scalar_argument(name, argument.dtype(), problem.custom().definition());
  }
  for (const v1::Tensor& tensor : problem.tensors()) {
    if (known.emplace_back(tensor.name()) != name) continue;
    if (argument.dtype() != v1::DATA_TYPE_UNSPECIFIED && argument.dtype() != tensor.dtype() && map.shape().empty())
      fail(Code::kInvalidArgument, "{} is {} in the problem; correct its type", name, dtype_name(tensor.dtype()));
    if (argument.byte_offset() < 0 || argument.byte_offset() > span_bytes(tensor))
      fail(Code::kInvalidArgument, "an argument points outside {}", name);
    return;
  }
  fail(Code::kInvalidArgument, "the argument '{}' has no value and is none of the problem's; {}", name,
       suggest(name, known));
}

void check_call(const v1::Kernel::Call& call, const v1::Problem& problem, const Names& names) {
  const v1::Kernel& kernel = problem.custom().definition();
  if (call.entry().empty()) fail(Code::kInvalidArgument, "it names no function; add kernel = \"NAME\"");
  if (kernel.compiler() != v1::Kernel::COMPILER_TRITON && !kernel.files().contains(call.source()))
    fail(Code::kInvalidArgument, "the source '{}' is not among its files", call.source());
  if (call.is_host_code() && kernel.compiler() != v1::Kernel::COMPILER_NVCC)
    fail(Code::kInvalidArgument, "host code needs compiler = \"nvcc\"");
  if (call.is_host_code() && std::ranges::any_of(kernel.buffers(), &Buffer::is_symbol))
    fail(Code::kInvalidArgument, "host code takes no symbol; pass the tensor, and copy it there");
  for (const auto& [key, axes] : {std::pair("grid", &call.grid()), std::pair("block", &call.block())}) {
    if (call.is_host_code() && !axes->empty()) fail(Code::kInvalidArgument, "host code has no {}; remove it", key);
    if (!call.is_host_code() && axes->empty())
      fail(Code::kInvalidArgument, "{0} is missing; add {0} = \"FORMULA\"", key);
    if (axes->size() > 3) fail(Code::kInvalidArgument, "{} has {} axes; give it 1 to 3", key, axes->size());
    for (const std::string& formula : *axes) HostFormula(formula).check_names(names);
  }
  for (const std::string& formula : {call.cluster(), call.shared_bytes()}) {
    if (!formula.empty()) HostFormula(formula).check_names(names);
  }
  for (const v1::Kernel::Argument& argument : call.arguments()) check_argument(argument, problem, names);
  for (const v1::Kernel::Call::Zeroing& clear : call.clears()) check_place(clear.start(), clear.bytes(), problem);
}

void check_parameter(const v1::Kernel::Parameter& parameter) {
  if (parameter.values().empty()) fail(Code::kInvalidArgument, "it has no values; give it some");
  std::set<std::string_view> seen;
  for (const std::string& value : parameter.values()) {
    if (!seen.insert(value).second) fail(Code::kInvalidArgument, "it has the value {} twice; keep one", value);
    const auto items =
        value.find_first_of("\n\r\\") == std::string::npos ? split_config("a=" + value + ",b=") : split_config("");
    if (items.size() != 2 || items.front().second != value)
      fail(Code::kInvalidArgument, "'{}' cannot be a value; keep it on one line, with its commas in brackets", value);
  }
}

void check_distinct_names(std::vector<std::string> names) {
  std::ranges::sort(names);
  if (const auto twice = std::ranges::adjacent_find(names); twice != names.end())
    fail(Code::kInvalidArgument, "two things are named '{}'; rename one", *twice);
  if (const auto bad = std::ranges::find_if_not(names, expr::is_name); bad != names.end())
    fail(Code::kInvalidArgument, "'{}' cannot be a name; use letters, digits and _", *bad);
}

void check_definition(const v1::Problem& problem) {
  const v1::Kernel& kernel = problem.custom().definition();
  Names names = names_of(problem, v1::Device());
  for (const v1::Kernel::Parameter& parameter : kernel.parameters()) {
    with_context("the parameter " + parameter.name(), [&] { check_parameter(parameter); });
    names.emplace_back(parameter.name(), Value());
  }
  std::vector<std::string> in_formulas, in_launches(problem.scalars().begin(), problem.scalars().end());
  for (const auto& entry : names) in_formulas.push_back(entry.first);
  for (const v1::Tensor& tensor : problem.tensors()) in_launches.push_back(tensor.name());
  check_distinct_names(in_formulas);
  check_distinct_names(in_launches);

  for (const std::string& constraint : kernel.constraints()) HostFormula(constraint).check_names(names);
  for (const auto& [name, formula] : kernel.defines()) {
    check_distinct_names({name});
    HostFormula(formula).check_names(names);
  }
  for (const Buffer& buffer : kernel.buffers()) {
    if (!(buffer.rtol() >= 0 && buffer.atol() >= 0 && buffer.total_tolerance() >= 0))
      fail(Code::kInvalidArgument, "{} has a negative tolerance; give 0 or more", buffer.name());
    for (const auto& [offset, target] : buffer.pointers()) {
      if (is_output(buffer)) fail(Code::kInvalidArgument, "{} holds pointers, so it must be an input", buffer.name());
      v1::Kernel::Place place;
      place.set_buffer(buffer.name());
      place.set_byte_offset(offset);
      check_place(place, sizeof(void*), problem);
      check_place(target, 0, problem);
    }
  }
  if (!(kernel.timeout_seconds() >= 0 && kernel.timeout_seconds() <= kLongestTimeoutSeconds))
    fail(Code::kInvalidArgument, "the timeout is out of range; give up to {} seconds", kLongestTimeoutSeconds);
  if (kernel.has_reference_call())
    with_context("the reference kernel", [&] { check_call(kernel.reference_call(), problem, names); });
  if (kernel.compiler() != v1::Kernel::COMPILER_TRITON) return check_call(kernel.call(), problem, names);
  for (const v1::Kernel::Variant& variant : kernel.variants()) {
    if (!variant.cubin().empty()) with_context(variant.config(), [&] { check_call(variant.call(), problem, names); });
  }
}

}  // namespace

v1::Problem bind(const v1::Problem& problem) {
  v1::Problem sized = problem;
  sized.clear_text();
  complete_sizes(*sized.mutable_custom());
  v1::Problem bound = normalize(sized);
  v1::Custom& custom = *bound.mutable_custom();
  const v1::Kernel& kernel = custom.definition();
  if (!v1::Kernel::Compiler_IsValid(kernel.compiler())) fail(Code::kInvalidArgument, "the compiler is unknown");
  check_counts(kernel);
  (kernel.reference_problem().empty() ? bind_buffers : bind_computed_problem)(bound);
  if (!kernel.flops().empty()) custom.set_flops(HostFormula(kernel.flops())(names_of(bound)).real());
  check_definition(bound);
  custom.set_revision(revision_of(kernel));
  return bound;
}

std::string revision_of(const v1::Kernel& kernel) {
  constexpr size_t kDigits = 16;
  if (kernel.compiler() == v1::Kernel::COMPILER_TRITON) return sha256(kernel.variants_hash()).substr(0, kDigits);
  std::multiset<std::string> files;
  for (const auto& [path, key] : kernel.files()) {
    // An absolute include folder differs from host to host.
    const auto holds = [&path = path](const std::string& folder) {
      return folder.starts_with('/') && path.starts_with(folder);
    };
    const auto folder = std::ranges::find_if(kernel.include_folders(), holds);
    const bool is_inside = folder != kernel.include_folders().end();
    files.insert((is_inside
                      ? fmt::format("{} {}", folder - kernel.include_folders().begin(), path.substr(folder->size()))
                      : path) +
                 key);
  }
  for (int n = 0; const std::string& folder : kernel.include_folders())
    files.insert(fmt::format("-I{} {}", n++, folder.starts_with('/') ? "" : folder));
  v1::Kernel rest = kernel;
  rest.clear_files();
  rest.clear_folder();
  rest.clear_include_folders();
  rest.clear_sizes();
  rest.clear_parameters();
  rest.clear_constraints();
  rest.clear_flops();
  std::string text;
  google::protobuf::TextFormat::PrintToString(rest, &text);  // The text format sorts maps.
  return sha256(text + join({files.begin(), files.end()}, "\n")).substr(0, kDigits);
}

std::set<std::string> artifacts_of(const v1::Custom& custom) {
  const v1::Kernel& kernel = custom.definition();
  std::set<std::string> keys;
  for (const v1::Case& each : custom.cases()) {
    for (const auto* entries : {&each.data(), &each.expected()}) {
      for (const auto& entry : *entries) keys.insert(entry.second.artifact());
    }
  }
  for (const auto& file : kernel.files()) keys.insert(file.second);
  for (const Buffer& buffer : kernel.buffers()) keys.insert({buffer.data().artifact(), buffer.expected().artifact()});
  for (const v1::Kernel::Variant& variant : kernel.variants()) keys.insert(variant.cubin());
  keys.erase("");
  return keys;
}

Names names_of(const v1::Problem& problem) {
  Names names;
  for (const auto& [name, value] : problem.custom().sizes()) names.emplace_back(name, Value::read(value));
  std::ranges::sort(names, {}, &Names::value_type::first);
  return names;
}

Names names_of(const v1::Problem& problem, const v1::Device& device) {
  Names names = names_of(problem);
  names.insert(names.end(), {{"sm_count", {int64_t{device.sm_count()}}},
                             {"architecture", {int64_t{device.architecture()}}},
                             {"shared_per_block", {device.shared_bytes_per_block()}}});
  return names;
}

v1::Problem expression_problem(const v1::Problem& problem, int buffer) {
  const v1::Kernel& kernel = problem.custom().definition();
  Names constants = names_of(problem);
  for (const v1::Kernel::Scalar& scalar : kernel.scalars())
    constants.emplace_back(scalar.name(),
                           scalar.has_range() ? Value{static_cast<int64_t>(scalar.value())} : Value{scalar.value()});

  const v1::Tensor& output = problem.tensors(buffer);
  const std::vector<int64_t> shape = output.shape().empty() ? std::vector<int64_t>{1} : shape_of(output);
  std::set<int> used;
  const auto resolve = [&](v1::Expr& leaf) {
    std::string& name = leaf.has_element() ? *leaf.mutable_element()->mutable_tensor() : *leaf.mutable_name();
    const auto tensor = std::ranges::find(problem.tensors(), name, &v1::Tensor::name);
    const auto constant = std::ranges::find(constants, name, &Names::value_type::first);
    const bool is_coordinate = name.size() == 1 && name[0] >= 'i' && name[0] < 'i' + std::ssize(shape);
    if (tensor != problem.tensors().end()) {
      const auto index = static_cast<int>(tensor - problem.tensors().begin());
      if (is_output(kernel.buffers(index)) && kernel.buffers(index).access() != Buffer::ACCESS_INOUT)
        fail(Code::kInvalidArgument, "{} holds nothing before the launch; give it access = \"inout\"", name);
      name = fmt::format("t{}", *used.insert(index).first);
    } else if (constant != constants.end() && is_coordinate) {
      fail(Code::kInvalidArgument, "{} is both a size and a coordinate; rename the size", name);
    } else if (constant != constants.end() && constant->second.is_number()) {
      leaf = expr::parse(constant->second.text());
    } else if (!is_coordinate) {
      fail(Code::kInvalidArgument, "'{}' is no tensor, scalar, size or coordinate", name);
    }
  };
  const v1::Expr formula = expr::parse(kernel.buffers(buffer).expression(), {.resolve = resolve});
  std::string line = fmt::format("elementwise shape={0} dtype={1} out.dtype={1} expr=\"{2}\"", format_extents(shape),
                                 dtype_name(output.dtype()), expr::format(formula));
  for (const int index : used) {
    const v1::Tensor& read = problem.tensors(index);
    line += fmt::format(" t{}.dtype={}", index, dtype_name(read.dtype()));
    if (!is_dense(read)) line += fmt::format(" t{}.strides={}", index, format_extents(strides_of(read)));
  }

  v1::Problem elementwise = parse_problem(line);
  for (const int index : used) {
    const v1::Tensor &read = elementwise.tensors(tensor_index(elementwise, fmt::format("t{}", index))),
                     &given = problem.tensors(index);
    if (shape_of(read) == shape_of(given) || (element_count(read) == 1 && element_count(given) == 1)) continue;
    fail(Code::kInvalidArgument, "it reads {} as [{}], but its shape is [{}]", given.name(),
         format_extents(shape_of(read)), format_extents(shape_of(given)));
  }
  return elementwise;
}

std::string reference_kind_of(const v1::Kernel& kernel) {
  if (!kernel.reference_problem().empty()) return "problem";
  if (!kernel.reference_function().empty()) return "function";
  const auto has = [&](Buffer::ReferenceCase kind) {
    return std::ranges::any_of(kernel.buffers(),
                               [&](const Buffer& each) { return is_output(each) && each.reference_case() == kind; });
  };
  if (has(Buffer::REFERENCE_NOT_SET)) return kernel.has_reference_call() ? "kernel" : "majority";
  if (has(Buffer::kExpression)) return "expression";
  return has(Buffer::kExpected) ? "data" : "none";
}

}  // namespace warptune::spec
