#include "client/cli/input.h"

#include <array>
#include <charconv>
#include <cmath>
#include <system_error>
#include <utility>

#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "client/cli/workloads/workload.h"
#include "core/base/error_context.h"
#include "core/base/files.h"
#include "core/base/process.h"
#include "core/base/spelling.h"
#include "core/problem/sweep.h"
#include "core/spec/files/making_cases.h"

namespace warptune::cli {
namespace {

constexpr std::string_view kBlanks = " \t";

std::string requoted(const std::string& word) {
  const size_t equals = word.find('=');
  const size_t blank = word.find_first_of(kBlanks);
  const bool has_bare_blank = blank != std::string::npos && word.find_first_of("\"'") == std::string::npos;
  return has_bare_blank && equals < blank ? fmt::format("{}=\"{}\"", word.substr(0, equals), word.substr(equals + 1))
                                          : word;
}

constexpr size_t kLargestUserFile = size_t{256} << 20;

ProgramOutcome run_python(std::string_view module, const std::vector<std::string>& arguments) {
  try {
    std::vector<std::string> command = python_command(module, arguments);
    command.insert(command.begin(), "/usr/bin/env");  // env searches PATH for the program.
    return run_program(std::move(command));
  } catch (const Error& error) {
    return {.output = error.what()};
  }
}

/// Runs client/python/warptune/_models on a model's config.json, and returns its output.
std::string build_model(const std::string& config) {
  const Descriptor question = make_unnamed_file(), answer = make_unnamed_file();
  if (!question.write_all(config)) fail(Code::kResourceExhausted, "cannot write a temporary file: {}", error_text());
  const ProgramOutcome outcome = run_python("_models", {question.path(), answer.path()});
  if (outcome.succeeded) return read_user_file(answer.path());
  fail(Code::kInvalidArgument,
       "this model_type is read with transformers, and Python failed ({}); set WARPTUNE_PYTHON to a Python that has "
       "transformers 5 and PyTorch, or list the layers in a table",
       outcome.was_killed ? "it was killed" : last_line_of(outcome.output));
}

/// A pipe can be read only once, and is never a spec.
bool holds_t1_kernel(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         read_user_file(path).find("\"KernelSpecification\"") != std::string::npos;
}

/// Removes the number that `text` starts with.
template <class Number>
std::optional<Number> take_number(std::string_view& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

/// A spec is the first word, or the file of -f if that is TOML or holds a T1 kernel.
std::optional<std::pair<std::string, std::string>> spec_and_sizes(const Options& options) {
  if (options.file.empty()) return spec::split_spec_line(problem_line(options.words));
  const bool is_spec =
      spec::is_spec_path(options.file) && (options.file.ends_with(".toml") || holds_t1_kernel(options.file));
  return is_spec ? std::optional(std::pair(options.file, problem_line(options.words))) : std::nullopt;
}

v1::Problem only_problem(std::vector<v1::Problem> problems) {
  if (problems.size() > 1) {
    fail(Code::kInvalidArgument, "this command takes one problem, not {}; give each key one value", problems.size());
  }
  return std::move(problems.front());
}

}  // namespace

std::string problem_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) quoted.push_back(requoted(word));
  return joined(quoted, " ");
}

std::string read_user_file(const std::string& path) {
  return read_input(path, kLargestUserFile, "split it, or keep only the lines that matter");
}

std::optional<spec::Spec> read_spec(const Options& options) {
  if (const auto parts = spec_and_sizes(options)) return spec::read_spec(parts->first);
  return std::nullopt;
}

std::vector<v1::Problem> read_problems(const Options& options) { return read_problems(options, read_spec(options)); }

std::vector<v1::Problem> read_problems(const Options& options, const std::optional<spec::Spec>& kernel) {
  if (const auto parts = spec_and_sizes(options); parts && kernel)
    return with_context(parts->first, [&] { return spec::problems_of(*kernel, parts->second); });
  if (options.words.empty() == options.file.empty()) {
    fail(Code::kInvalidArgument, "give either -f FILE or a problem, such as: gemm m=16 n=4096 k=4096 dtype=bf16 b=col");
  }
  if (options.file.empty()) return expand_sweep(problem_line(options.words));
  return problems_in_file(read_user_file(options.file), options);
}

std::vector<v1::Problem> problems_in_file(std::string_view bytes, const Options& options) {
  const std::string name = options.file == "-" ? "stdin" : options.file;
  workloads::Workload workload =
      workloads::read_workload(bytes, name, {options.tokens, options.tp, options.dtype, build_model});
  for (const std::string& remark : workload.remarks) print_remark(remark);
  if (!workload.complete && workload.problems.empty()) fail(Code::kInvalidArgument, "no part of {} can be used", name);
  if (!workload.complete && options.strict) {
    fail(Code::kInvalidArgument, "parts of {} cannot be used; correct them, or leave out --strict", name);
  }
  if (workload.problems.empty()) fail(Code::kInvalidArgument, "{} holds no problem; write one a line", name);
  return std::move(workload.problems);
}

void add_cases(spec::Spec& kernel, v1::Problem& problem) {
  spec::add_cases(kernel, problem, [](const std::filesystem::path& folder) {
    const ProgramOutcome outcome = run_python("_reference", {folder});
    if (outcome.succeeded) return;
    fail(Code::kInvalidArgument, "the reference failed in Python, which WARPTUNE_PYTHON may name:\n{}",
         outcome.was_killed ? "it was killed" : trimmed(outcome.output));
  });
}

v1::Problem read_one_problem(const Options& options) { return only_problem(read_problems(options)); }

v1::Problem send_one_problem(const Options& options, client::Connection& connection) {
  const std::optional<spec::Spec> kernel = read_spec(options);
  v1::Problem problem = only_problem(read_problems(options, kernel));
  if (kernel) connection.put_missing_artifacts(kernel->artifacts);
  return problem;
}

std::vector<v1::Problem> take_shard(std::vector<v1::Problem> problems, std::string_view shard) {
  std::string_view rest = shard;
  const std::optional<uint32_t> index = take_number<uint32_t>(rest);
  const bool has_slash = rest.starts_with('/');
  if (has_slash) rest.remove_prefix(1);
  const uint32_t count = take_number<uint32_t>(rest).value_or(0);
  if (!index || !has_slash || !rest.empty() || count == 0 || *index > count) {
    fail(Code::kInvalidArgument, "--shard {} is not a shard; give I/N with I from 1 to N, such as 2/8", shard);
  }
  std::vector<v1::Problem> taken;
  for (size_t i = (*index == 0 ? count : *index) - 1; i < problems.size(); i += count) {
    taken.push_back(std::move(problems[i]));
  }
  return taken;
}

double parse_seconds(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 7> kUnits{
      {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}}};
  std::string_view unit = text;
  const double count = take_number<double>(unit).value_or(0);
  for (const auto& [name, seconds] : kUnits) {
    if (unit == name && count > 0 && std::isfinite(count * seconds)) return count * seconds;
  }
  fail(Code::kInvalidArgument, "'{}' is not a time above zero; give one such as 500ms, 30s or 2m", text);
}

}  // namespace warptune::cli
