// The TOML form of a spec. docs/custom-kernels.md has its keys.
#include <algorithm>

#include "core/base/cuda_folders.h"
#include "core/base/environment.h"
#include "core/base/hash.h"
#include "core/base/spelling.h"
#include "core/spec/definition.h"
#include "core/spec/files/spec.h"
#include "core/spec/files/toml_arguments.h"
#include "core/spec/files/toml_section.h"
#include "core/spec/formula.h"
#include "core/spec/limits.h"

namespace warptune::spec {
namespace {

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
    if (reference != nullptr && reference->is_string())
      at_line(*reference, [&] { read_reference(word_of(*reference)); });
    read_call(top_, *kernel_.mutable_call());
    for (const toml::node* node : top_.items("arguments")) {
      if (std::optional<v1::Kernel::Argument> argument = arguments_.read(*node)) {
        argument_names_.push_back(Section(*node).word("name"));
        *kernel_.mutable_call()->add_arguments() = std::move(*argument);
      }
    }
    if (reference != nullptr && !reference->is_string()) read_reference_call(*reference);
    read_unchecked();
    kernel_.set_flops(top_.formula("flops"));
    if (top_["timeout"] != nullptr) kernel_.set_timeout_seconds(number_of(*top_["timeout"]));
  }

 private:
  using Buffer = v1::Kernel::Buffer;

  /// It is a problem's line, or FILE.py:FUNCTION.
  void read_reference(const std::string& text) {
    const size_t colon = text.rfind(".py:");
    if (text.ends_with(".py")) fail(Code::kInvalidArgument, "the reference names no function; write {}:NAME", text);
    if (colon == std::string::npos) return kernel_.set_reference_problem(text);
    const std::string file = text.substr(0, colon + 3);
    spec_.function = {std::filesystem::path(kernel_.folder()) / file, text.substr(colon + 4)};
    kernel_.set_reference_function(sha256(spec_.function->name + '\n' + read_beside(spec_, file, kLargestSource)));
  }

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
    section.add_formulas("grid", *call.mutable_grid());
    section.add_formulas("block", *call.mutable_block());
    Keys cluster;
    for (const toml::node* axis : section.items("cluster")) cluster.push_back(formula_of(*axis));
    call.set_cluster(cluster.size() > 1 ? fmt::format("[{}]", join(cluster, ", ")) : join(cluster, ""));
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

  Section top_;
  Spec& spec_;
  v1::Kernel& kernel_;
  ArgumentReader arguments_{spec_};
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
