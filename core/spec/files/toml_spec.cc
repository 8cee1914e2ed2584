// The TOML form of a spec. docs/custom-kernels.md has its keys.
#include <toml++/toml.h>

#include <algorithm>

#include "core/base/cuda_folders.h"
#include "core/base/environment.h"
#include "core/base/error_context.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/spec/definition.h"
#include "core/spec/files/spec.h"
#include "core/spec/formula.h"
#include "core/spec/limits.h"
#include "core/spec/npy.h"

namespace warptune::spec {
namespace {

using Keys = std::vector<std::string>;

/// Runs `work`, and puts the node's line number before any error that has none.
template <class Work>
auto at_line(const toml::node& node, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("line ")) throw;
    fail(error.code(), "line {}: {}", node.source().begin.line, error.what());
  }
}

[[noreturn]] void refuse_node(const toml::node& node, std::string_view message) {
  fail(Code::kInvalidArgument, "line {}: {}", node.source().begin.line, message);
}

/// Returns a number, a boolean or a string as text.
std::string word_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* real = node.as_floating_point()) return Value{real->get()}.text();
  if (const auto* truth = node.as_boolean()) return truth->get() ? "1" : "0";
  refuse_node(node, "a number or a text in quotes belongs here");
}

std::string formula_of(const toml::node& node) {
  std::string text = word_of(node);
  at_line(node, [&] { return HostFormula(text); });
  return text;
}

double number_of(const toml::node& node) {
  if (!node.is_number()) refuse_node(node, "a number belongs here");
  return node.is_integer() ? static_cast<double>(node.as_integer()->get()) : node.as_floating_point()->get();
}

class Section {
 public:
  /// Refuses a key that is not among `keys`, unless that list is empty.
  explicit Section(const toml::node& node, const Keys& keys = {}) : table_(node.as_table()) {
    if (table_ == nullptr) refuse_node(node, "a table belongs here");
    for (const auto& [key, value] : *table_) {
      if (keys.empty() || std::ranges::count(keys, key.str()) > 0) continue;
      refuse_node(value, fmt::format("unknown key '{}'; {}", key.str(), suggest(key.str(), keys)));
    }
  }

  [[nodiscard]] const toml::node& node() const { return *table_; }
  const toml::node* operator[](std::string_view key) const { return table_->get(key); }

  [[nodiscard]] std::string word(std::string_view key, std::string_view fallback = "") const {
    return (*this)[key] != nullptr ? word_of(*(*this)[key]) : std::string(fallback);
  }

  [[nodiscard]] std::string formula(std::string_view key) const {
    return (*this)[key] != nullptr ? formula_of(*(*this)[key]) : "";
  }

  /// The items of an array. Any other value counts as one.
  [[nodiscard]] std::vector<const toml::node*> items(std::string_view key) const {
    std::vector<const toml::node*> all;
    const toml::node* value = (*this)[key];
    if (value != nullptr && !value->is_array()) return {value};
    if (value == nullptr) return all;
    for (const toml::node& item : *value->as_array()) all.push_back(&item);
    return all;
  }

  /// Returns the entries of a nested table, in the order of the file.
  [[nodiscard]] std::vector<std::pair<std::string, const toml::node*>> entries(std::string_view key) const {
    std::vector<std::pair<std::string, const toml::node*>> all;
    if ((*this)[key] == nullptr) return all;
    for (const auto& [name, value] : *Section(*(*this)[key]).table_) all.emplace_back(name.str(), &value);
    std::ranges::sort(all,
                      [](const auto& a, const auto& b) { return a.second->source().begin < b.second->source().begin; });
    return all;
  }

  void refuse_any(const Keys& keys, std::string_view why) const {
    for (const std::string& key : keys) {
      if ((*this)[key] != nullptr) refuse_node(*(*this)[key], fmt::format("{}; remove its {}", why, key));
    }
  }

 private:
  const toml::table* table_;
};

std::string cutlass_root() {
  std::vector<std::filesystem::path> roots{environment_variable("CUTLASS_PATH")};
  for (const std::filesystem::path& packages : python_package_folders())
    roots.push_back(packages / "cutlass_library/source");
  for (const std::filesystem::path& root : roots) {
    std::error_code ignored;
    if (!root.empty() && std::filesystem::exists(root / "include/cutlass/cutlass.h", ignored))
      return std::filesystem::absolute(root);
  }
  fail(Code::kInvalidArgument, "CUTLASS is not installed; run `pip install nvidia-cutlass`, or set CUTLASS_PATH");
}

Keys top_keys() {
  return {"name",    "source", "kernel", "host",       "compiler", "cutlass",     "include",  "headers",
          "options", "grid",   "block",  "cluster",    "shared",   "constraints", "flops",    "timeout",
          "ignore",  "check",  "sizes",  "parameters", "defines",  "arguments",   "reference"};
}

class TomlReader {
 public:
  TomlReader(const toml::table& document, Spec& spec)
      : top_(document, top_keys()), spec_(spec), kernel_(*spec.problem.mutable_custom()->mutable_definition()) {}

  void read() {
    if (top_["name"] != nullptr) spec_.problem.mutable_custom()->set_kernel(top_.word("name"));
    read_compiler();
    read_space();
    const toml::node* reference = top_["reference"];
    if (reference != nullptr && reference->is_string()) kernel_.set_reference_problem(word_of(*reference));
    read_call(top_, *kernel_.mutable_call());
    for (const toml::node* argument : top_.items("arguments")) at_line(*argument, [&] { read_argument(*argument); });
    if (reference != nullptr && !reference->is_string()) read_reference_call(*reference);
    read_unchecked();
    kernel_.set_flops(top_.formula("flops"));
    if (top_["timeout"] != nullptr) kernel_.set_timeout_seconds(number_of(*top_["timeout"]));
  }

 private:
  using Buffer = v1::Kernel::Buffer;

  void read_unchecked() {
    const toml::node* check = top_["check"];
    if (check != nullptr && !check->is_boolean()) refuse_node(*check, "check is true or false");
    const bool checks = check == nullptr || check->value_or(true);
    Keys outputs, ignored;
    for (const Buffer& buffer : kernel_.buffers()) {
      if (is_output(buffer)) outputs.push_back(buffer.name());
    }
    if (top_["reference"] != nullptr && !checks)
      refuse_node(*check, "check = false would ignore the reference; remove one");
    for (const toml::node* item : top_.items("ignore")) {
      if (!kernel_.reference_problem().empty()) refuse_node(*item, "a reference problem's output cannot be ignored");
      if (std::ranges::count(outputs, ignored.emplace_back(word_of(*item))) == 0)
        refuse_node(*item, fmt::format("'{}' is no output; {}", ignored.back(), suggest(ignored.back(), outputs)));
    }
    for (Buffer& buffer : *kernel_.mutable_buffers()) {
      if (!is_output(buffer) || (checks && std::ranges::count(ignored, buffer.name()) == 0)) continue;
      if (buffer.reference_case() != Buffer::REFERENCE_NOT_SET)
        fail(Code::kInvalidArgument, "{} has a reference and is not to be checked; remove one of the two",
             buffer.name());
      buffer.set_is_unchecked(true);
    }
  }

  void read_compiler() {
    const bool has_cutlass = top_.word("cutlass", "0") != "0";
    const std::string name =
        lower_case(top_.word("compiler", has_cutlass || top_["host"] != nullptr ? "nvcc" : "nvrtc"));
    if (name != "nvcc" && name != "nvrtc") refuse_node(*top_["compiler"], R"(the compiler is "nvrtc" or "nvcc")");
    kernel_.set_compiler(name == "nvcc" ? v1::Kernel::COMPILER_NVCC : v1::Kernel::COMPILER_NVRTC);
    for (const toml::node* item : top_.items("include"))
      at_line(*item, [&] { add_option(spec_, "-I" + word_of(*item)); });
    for (const toml::node* item : top_.items("options")) at_line(*item, [&] { add_option(spec_, word_of(*item)); });
    if (has_cutlass) {
      const std::string root = cutlass_root();
      for (const char* folder : {"/include", "/tools/util/include"}) kernel_.add_include_folders(root + folder);
    }
    for (const toml::node* item : top_.items("headers")) at_line(*item, [&] { add_source(spec_, word_of(*item)); });
  }

  void read_space() {
    // TOML gives a table every key that follows its header.
    for (const char* table : {"parameters", "defines", "sizes"}) {
      if (top_[table] == nullptr || !top_[table]->is_table() || top_[table]->as_table()->is_inline()) continue;
      for (const auto& [name, value] : top_.entries(table)) {
        if (std::ranges::count(top_keys(), name) > 0 && top_[name] == nullptr)
          refuse_node(*value, fmt::format("{} is a key of the spec; move it above [{}], or rename it", name, table));
      }
    }
    auto& sizes = *kernel_.mutable_sizes();
    if (top_["sizes"] != nullptr && top_["sizes"]->is_table()) {
      for (const auto& [name, value] : top_.entries("sizes")) sizes[name] = word_of(*value);
    } else {
      for (const toml::node* name : top_.items("sizes")) sizes[word_of(*name)] = "";
    }
    for (const auto& [name, values] : top_.entries("parameters")) {
      v1::Kernel::Parameter& parameter = *kernel_.add_parameters();
      check_counts(kernel_);
      parameter.set_name(name);
      if (!values->is_string()) {
        for (const toml::node* item : Section(*top_["parameters"]).items(name)) parameter.add_values(word_of(*item));
        continue;
      }
      at_line(*values, [&, text = word_of(*values)] {
        for (const Value all = HostFormula(text)({}); const Value& value : all.list())
          parameter.add_values(value.text());
      });
    }
    for (const toml::node* constraint : top_.items("constraints")) kernel_.add_constraints(formula_of(*constraint));
    for (const auto& [name, value] : top_.entries("defines")) (*kernel_.mutable_defines())[name] = formula_of(*value);
  }

  void read_call(const Section& section, v1::Kernel::Call& call) {
    const std::string source = section.word("source", top_.word("source"));
    if (source.empty()) fail(Code::kInvalidArgument, R"(it names no source; add source = "FILE.cu" at its top)");
    call.set_source(add_source(spec_, source));
    call.set_is_host_code(section["host"] != nullptr);
    if (call.is_host_code()) section.refuse_any({"kernel", "cluster", "shared"}, "host code launches its own kernels");
    call.set_entry(section.word("host", section.word("kernel")));
    for (const toml::node* axis : section.items("grid")) call.add_grid(formula_of(*axis));
    for (const toml::node* axis : section.items("block")) call.add_block(formula_of(*axis));
    call.set_cluster(section.formula("cluster"));
    call.set_shared_bytes(section.formula("shared"));
  }

  void read_reference_call(const toml::node& node) {
    const Section section(node, {"source", "kernel", "host", "grid", "block", "cluster", "shared", "arguments"});
    v1::Kernel::Call& call = *kernel_.mutable_reference_call();
    read_call(section, call);
    if (section["arguments"] == nullptr) *call.mutable_arguments() = kernel_.call().arguments();
    for (const toml::node* name : section.items("arguments")) {
      const auto found = std::ranges::find(argument_names_, word_of(*name));
      if (found == argument_names_.end())
        refuse_node(*name,
                    fmt::format("unknown argument '{}'; {}", word_of(*name), suggest(word_of(*name), argument_names_)));
      *call.add_arguments() = kernel_.call().arguments(static_cast<int>(found - argument_names_.begin()));
    }
  }

  void read_argument(const toml::node& node) {
    const Keys of_tensors = {"shape", "access", "range", "fill", "data", "reference", "symbol"};
    Keys keys = of_tensors;
    keys.insert(keys.end(), {"name", "type", "value", "scratch", "rtol", "atol"});
    const Section section(node, keys);
    const std::string name = section.word("name");
    if (name.empty()) refuse_node(node, "the argument has no name; give it one");
    v1::Kernel::Argument argument;
    if (section["type"] != nullptr)
      argument.set_dtype(parse_dtype(section.word("type"), NumberFormat::Use::kCustomKernels));

    if (section["scratch"] != nullptr || section["value"] != nullptr) {
      section.refuse_any(of_tensors, name + " is no tensor");
      section.refuse_any({"rtol", "atol"}, name + " is no tensor");
      read_plain_argument(section, argument);
    } else if (!kernel_.reference_problem().empty()) {
      section.refuse_any(of_tensors, "the reference problem describes " + name);
      if (section["rtol"] != nullptr || section["atol"] != nullptr) add_buffer(section);
      argument.set_buffer(name);
    } else {
      read_buffer(section, argument);
    }
    if (section.word("symbol", "0") != "0") return;
    argument_names_.push_back(name);
    *kernel_.mutable_call()->add_arguments() = std::move(argument);
  }

  void read_plain_argument(const Section& section, v1::Kernel::Argument& argument) {
    if (section["scratch"] != nullptr) return argument.set_scratch(section.formula("scratch"));
    if (section["type"] == nullptr) fail(Code::kInvalidArgument, R"(a value needs a type, such as type = "i32")");
    const bool is_wide_float = argument.dtype() == v1::DATA_TYPE_F32 || argument.dtype() == v1::DATA_TYPE_F64;
    if (!is_wide_float || !section["value"]->is_number() || !kernel_.reference_problem().empty())
      return argument.set_value(section.formula("value"));
    v1::Kernel::Scalar& scalar = *kernel_.add_scalars();
    scalar.set_name(section.word("name"));
    scalar.set_value(number_of(*section["value"]));
    argument.set_scalar(scalar.name());
  }

  Buffer& add_buffer(const Section& section) {
    Buffer& buffer = *kernel_.add_buffers();
    check_counts(kernel_);
    buffer.set_name(section.word("name"));
    if (section["rtol"] != nullptr) buffer.set_rtol(number_of(*section["rtol"]));
    if (section["atol"] != nullptr) buffer.set_atol(number_of(*section["atol"]));
    return buffer;
  }

  void read_buffer(const Section& section, v1::Kernel::Argument& argument) {
    const Keys accesses = {"in", "out", "inout", "partial"};
    const std::string reference = section.word("reference"),
                      access = section.word("access", reference.empty() ? "in" : "out");
    if (std::ranges::count(accesses, access) == 0)
      fail(Code::kInvalidArgument, "unknown access '{}'; {}", access, suggest(access, accesses));
    Buffer& buffer = add_buffer(section);
    buffer.set_access(static_cast<Buffer::Access>(std::ranges::find(accesses, access) - accesses.begin()));
    buffer.set_dtype(argument.dtype());
    buffer.set_is_symbol(section.word("symbol", "0") != "0");
    for (const toml::node* extent : section.items("shape")) buffer.add_shape(formula_of(*extent));

    if (section["data"] != nullptr) {
      section.refuse_any({"range", "fill"}, buffer.name() + " has data");
      *buffer.mutable_data() = add_array(section.word("data"), buffer);
    } else if (section["range"] != nullptr || section["fill"] != nullptr) {
      const auto ends = section.items(section["range"] != nullptr ? "range" : "fill");
      if (ends.size() != (section["fill"] != nullptr ? 1U : 2U))
        fail(Code::kInvalidArgument, "give either range = [LOW, HIGH] or fill = NUMBER");
      buffer.mutable_data()->mutable_uniform()->set_low(number_of(*ends.front()));
      buffer.mutable_data()->mutable_uniform()->set_high(number_of(*ends.back()));
    }
    if (lower_case(reference).ends_with(".npy")) {
      *buffer.mutable_expected() = add_array(reference, buffer);
    } else if (!reference.empty()) {
      buffer.set_expression(reference);
    }
    if (buffer.dtype() == v1::DATA_TYPE_UNSPECIFIED || (buffer.shape().empty() && section["shape"] == nullptr))
      fail(Code::kInvalidArgument, "{} needs a type, and a shape if it is a tensor or else a value", buffer.name());
    argument.set_buffer(buffer.name());
  }

  /// A buffer that states no type or shape takes the array's.
  v1::Kernel::Data add_array(const std::string& path, Buffer& buffer) {
    const std::string bytes = read_beside(spec_, path, kLargestData);
    return with_context(path, [&] {
      Array array = read_npy(bytes);
      if (buffer.dtype() == v1::DATA_TYPE_UNSPECIFIED) buffer.set_dtype(array.dtype);
      if (buffer.shape().empty()) {
        for (const int64_t extent : array.shape) buffer.add_shape(std::to_string(extent));
        if (array.shape.empty()) buffer.add_shape("1");
      }
      v1::Kernel::Data data;
      data.mutable_shape()->Add(array.shape.begin(), array.shape.end());
      data.set_artifact(add_artifact(spec_, converted(std::move(array), buffer.dtype()).elements));
      return data;
    });
  }

  Section top_;
  Spec& spec_;
  v1::Kernel& kernel_;
  Keys argument_names_;
};

}  // namespace

void read_toml(const std::string& text, Spec& spec) {
  // Each dot of a key nests a table, and toml++ walks those by recursion with no limit.
  constexpr int kMostDots = 10'000;
  if (std::ranges::count(text, '.') > kMostDots)
    fail(Code::kInvalidArgument, "it has more than {} dots; write long lists as formulas, and data as .npy", kMostDots);
  try {
    const toml::table document = toml::parse(text);
    TomlReader(document, spec).read();
  } catch (const toml::parse_error& error) {
    fail(Code::kInvalidArgument, "line {}: {}", error.source().begin.line, error.description());
  }
}

}  // namespace warptune::spec
