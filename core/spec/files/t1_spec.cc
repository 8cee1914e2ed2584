// T1 files, in the dialects of Kernel Tuner and of KTT.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/error_context.h"
#include "core/base/json_limits.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/spec/elements.h"
#include "core/spec/files/spec.h"
#include "core/spec/formula.h"
#include "core/spec/limits.h"

namespace warptune::spec {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostGeneratedElements = int64_t{1} << 28;

/// Returns JSON null if the key is absent.
const Json& member(const Json& object, const std::string& key) {
  static const Json kNull;
  return object.is_object() && object.contains(key) ? object[key] : kNull;
}

std::string json_text(const Json& value, std::string_view fallback = "") {
  if (value.is_null()) return std::string(fallback);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string required_text(const Json& object, const std::string& key) {
  if (member(object, key).is_null()) fail(Code::kInvalidArgument, "{} is missing; add it", key);
  return json_text(object[key]);
}

std::string argument_label(const Json& argument) { return "the argument " + json_text(member(argument, "Name")); }

/// Returns the element type, and the number of lanes of a vector type such as float4.
std::pair<v1::DataType, int64_t> t1_type(const std::string& name) {
  for (const std::string_view base : {"float", "double", "half"}) {
    const Value lanes = Value::read(std::string_view(name).substr(std::min(base.size(), name.size())));
    if (name.starts_with(base) && lanes.is_integer() && lanes.integer() <= 16)
      return {parse_dtype(base), lanes.integer()};
  }
  return {parse_dtype(name, NumberFormat::Use::kCustomKernels), 1};
}

class T1Reader {
 public:
  T1Reader(const Json& document, Spec& spec)
      : document_(document),
        job_(member(document, "KernelSpecification")),
        spec_(spec),
        kernel_(*spec.problem.mutable_custom()->mutable_definition()),
        call_(*kernel_.mutable_call()) {}

  void read() {
    if (job_.is_null())
      fail(Code::kInvalidArgument,
           "it has no KernelSpecification, so it is no T1 file; give a file of problems with -f");
    if (const std::string language = json_text(member(job_, "Language"), "CUDA"); language != "CUDA")
      fail(Code::kInvalidArgument, "its language is {}; warptune runs only CUDA", language);
    call_.set_entry(required_text(job_, "KernelName"));
    spec_.problem.mutable_custom()->set_kernel(call_.entry().substr(0, call_.entry().find_first_of("< ")));
    read_space();
    read_geometry();
    for (const Json& option : member(job_, "CompilerOptions")) add_option(spec_, json_text(option));
    call_.set_source(add_source(spec_, required_text(job_, "KernelFile")));
    for (const Json& argument : member(job_, "Arguments"))
      with_context(argument_label(argument), [&] { read_argument(argument); });
    for (const Json& reference : member(job_, "ReferenceArguments"))
      with_context(argument_label(reference), [&] { read_reference(reference); });
    for (const Json& budget : member(document_, "Budget")) read_budget(budget);
  }

 private:
  using Buffer = v1::Kernel::Buffer;

  void read_space() {
    const Json& space = member(document_, "ConfigurationSpace");
    for (const Json& entry : member(space, "TuningParameters")) {
      v1::Kernel::Parameter& parameter = *kernel_.add_parameters();
      check_counts(kernel_);
      parameter.set_name(required_text(entry, "Name"));
      const Value values = HostFormula(required_text(entry, "Values"))({});
      auto& texts = *parameter.mutable_values();
      for (std::set<std::string> seen; const Value& value : values.list()) {
        if (seen.insert(value.text()).second) texts.Add(value.text());
      }
      const Value stated = Value::read(json_text(member(entry, "Default")));
      const auto preferred = std::ranges::find_if(
          texts, [&](const std::string& text) { return operator_named("==")(Value::read(text), stated).is_true(); });
      if (preferred != texts.end())
        std::rotate(texts.pointer_begin(), texts.pointer_begin() + (preferred - texts.begin()),
                    texts.pointer_begin() + (preferred - texts.begin()) + 1);
      lists_.emplace_back(parameter.name(), values);
    }
    for (const Json& condition : member(space, "Conditions"))
      kernel_.add_constraints(required_text(condition, "Expression"));
  }

  [[nodiscard]] bool is_parameter(const std::string& name) const {
    return std::ranges::count(kernel_.parameters(), name, &v1::Kernel::Parameter::name) > 0;
  }

  void read_geometry() {
    const Json& stated = member(job_, "ProblemSize");
    const Json sizes = stated.is_array() || stated.is_null() ? stated : Json::array({stated});
    Value::List known_sizes;
    for (const Json& size : sizes) known_sizes.push_back(Value::read(json_text(size)));
    lists_.emplace_back("ProblemSize", Value::of(known_sizes));
    if (!sizes.is_null()) (*kernel_.mutable_defines())["kernel_tuner"] = "1";

    for (size_t axis = 0; axis < 3; ++axis) {
      const std::string letter(1, "XYZ"[axis]), block_size = "block_size_" + lower_case(letter);
      const bool by_name = !sizes.is_null() && is_parameter(block_size);
      const std::string block = by_name ? block_size : json_text(member(member(job_, "LocalSize"), letter), "1");
      call_.add_block(block);
      if (sizes.is_null()) {
        const std::string global = json_text(member(member(job_, "GlobalSize"), letter), "1");
        const bool counts_threads = json_text(member(job_, "GlobalSizeType")) == "OpenCL";
        call_.add_grid(counts_threads ? fmt::format("ceil_div({}, {})", global, block) : global);
        continue;
      }
      // Kernel Tuner ignores GlobalSize, so its files may hold anything there.
      std::string divisor = member(job_, "GridDiv" + letter).is_null() && by_name ? block_size : "1";
      for (const Json& factor : member(job_, "GridDiv" + letter)) divisor += fmt::format(" * ({})", json_text(factor));
      call_.add_grid(fmt::format("ceil_div({}, {})", axis < sizes.size() ? json_text(sizes[axis]) : "1", divisor));
    }
    call_.set_shared_bytes(json_text(member(job_, "SharedMemory"), "0"));
  }

  void read_argument(const Json& entry) {
    const std::string name = json_text(member(entry, "Name"), fmt::format("argument{}", call_.arguments_size()));
    const std::string memory = json_text(member(entry, "MemoryType"), "Vector");
    const auto [dtype, lanes] = t1_type(required_text(entry, "Type"));
    if (memory == "Scalar") {
      if (lanes > 1) fail(Code::kInvalidArgument, "a scalar of a vector type cannot be passed; pass its parts");
      v1::Kernel::Argument& argument = *call_.add_arguments();
      argument.set_dtype(dtype);
      return argument.set_value(required_text(entry, "FillValue"));
    }
    if (memory == "Local") {
      return call_.set_shared_bytes(fmt::format("{} + ({}) * {}", call_.shared_bytes(), required_text(entry, "Size"),
                                                lanes * dtype_bytes(dtype)));
    }
    const int64_t count = HostFormula(fmt::format("({}) * {}", required_text(entry, "Size"), lanes)).integer(lists_);
    Buffer& buffer = *kernel_.add_buffers();
    check_counts(kernel_);
    buffer.set_name(name);
    buffer.set_dtype(dtype);
    buffer.add_shape(std::to_string(count));
    // Both tuners fill their outputs, and kernels that add to a WriteOnly one are common.
    const bool is_written = json_text(member(entry, "AccessType"), "ReadWrite") != "ReadOnly" ||
                            json_text(member(entry, "Output"), "0") != "0";
    buffer.set_is_symbol(memory == "Symbol" || json_text(member(entry, "MemType")) == "Constant");
    buffer.set_access(is_written && memory != "Symbol" ? Buffer::ACCESS_INOUT : Buffer::ACCESS_IN);
    *buffer.mutable_data() = data_of(entry, dtype, count);
    if (memory != "Symbol") call_.add_arguments()->set_buffer(name);
  }

  v1::Kernel::Data data_of(const Json& entry, v1::DataType dtype, int64_t count) {
    const std::string fill = json_text(member(entry, "FillType"), "Constant");
    const int size = dtype_bytes(dtype);
    v1::Kernel::Data data;
    if (fill == "Random" && kernel_.defines().contains("kernel_tuner")) return data;
    if (fill == "Constant" || fill == "Random") {
      const double value = HostFormula(json_text(member(entry, "FillValue"), fill == "Random" ? "1" : "0"))({}).real();
      data.mutable_uniform()->set_low(fill == "Random" ? std::min(value, 0.0) : value);
      data.mutable_uniform()->set_high(fill == "Random" ? std::max(value, 0.0) : value);
    } else if (fill == "BinaryRaw") {
      data.set_artifact(add_artifact(spec_, read_beside(spec_, required_text(entry, "DataSource"), kLargestData)));
    } else if (fill == "Generator") {
      if (count < 0 || count > kMostGeneratedElements)
        fail(Code::kInvalidArgument, "it is too large to generate; use BinaryRaw");
      const HostFormula generator(required_text(entry, "DataSource"));
      std::string bytes(count * size, '\0');
      Names index{{"i", {}}};
      for (int64_t i = 0; i < count; ++i) {
        index.front().second.held = i;
        store_element(dtype, generator(index).real(), &bytes[i * size]);
      }
      data.set_artifact(add_artifact(spec_, std::move(bytes)));
    } else {
      fail(Code::kInvalidArgument, "its FillType is {}; use Constant, Random, Generator or BinaryRaw", fill);
    }
    return data;
  }

  void read_reference(const Json& entry) {
    const std::string target = required_text(entry, "TargetName");
    const auto buffer = std::ranges::find(*kernel_.mutable_buffers(), target, &Buffer::name);
    if (buffer == kernel_.buffers().end()) fail(Code::kInvalidArgument, "no vector is named {}", target);
    *buffer->mutable_expected() = data_of(entry, buffer->dtype(), std::stoll(buffer->shape(0)));
    if (member(entry, "ValidationThreshold").is_null()) return;
    const double threshold = HostFormula(json_text(entry["ValidationThreshold"]))({}).real();
    const std::string method = json_text(member(entry, "ValidationMethod"), "SideBySideComparison");
    const std::vector<std::string> methods = {"SideBySideComparison", "SideBySideRelativeComparison",
                                              "AbsoluteDifference"};
    if (std::ranges::count(methods, method) == 0)
      fail(Code::kInvalidArgument, "unknown ValidationMethod '{}'; {}", method, suggest(method, methods));
    buffer->set_rtol(method == methods[1] ? threshold : 0);
    buffer->set_atol(method == methods[1] ? 0 : threshold);
    if (method == methods[2]) buffer->set_total_tolerance(threshold);
  }

  void read_budget(const Json& budget) {
    const std::string type = required_text(budget, "Type");
    double value = HostFormula(required_text(budget, "BudgetValue"))({}).real();
    if (type == "TuningDuration") {
      spec_.budget_seconds = value;
      return;
    }
    if (type == "ConfigurationFraction") {
      for (const v1::Kernel::Parameter& parameter : kernel_.parameters()) value *= parameter.values_size();
    }
    spec_.trials = static_cast<int>(std::clamp(std::ceil(value), 1.0, 1e9));
  }

  const Json& document_;
  const Json& job_;
  Spec& spec_;
  v1::Kernel& kernel_;
  v1::Kernel::Call& call_;
  Names lists_;  ///< The variables that an argument's Size may read.
};

}  // namespace

void read_t1(const std::string& text, Spec& spec) {
  check_json_limits(text);
  try {
    const Json document = Json::parse(text);
    T1Reader(document, spec).read();
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail(Code::kInvalidArgument, "it is not valid JSON: {}", what.substr(what.find("] ") + 2));
  }
}

}  // namespace warptune::spec
