// Problems, their expressions and their configurations.
#include <google/protobuf/text_format.h>

#include <array>

#include "core/base/encoding.h"
#include "core/expr/expr.h"
#include "core/expr/integer_program.h"
#include "core/problem/custom/custom.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/filter.h"
#include "core/problem/problem.h"
#include "core/problem/problem_file.h"
#include "core/problem/sweep.h"
#include "core/problem/words.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/devices.h"
#include "test/fuzz/targets.h"

namespace warptune::fuzz {
namespace {

void check_problem(const v1::Problem& problem) {
  promise("its line reads back: " + problem.text(), [&] {
    const v1::Problem again = parse_problem(labelled_line(problem, /*with_name=*/true));
    return again.text() == problem.text() && again.count() == problem.count();
  });
  promise("its fields say what its line does", [&] { return normalize(problem).text() == problem.text(); });
  promise("its figures are not negative",
          [&] { return flops_of(problem) >= 0 && traffic_bytes_of(problem) >= 0 && footprint_bytes_of(problem) >= 0; });
  promise("its epilogue has code",
          [&] { return !problem.has_epilogue() || !expr::to_cuda(problem.epilogue(), problem).empty(); });
}

void fuzz_problem_line(std::string_view bytes) { check_problem(parse_problem(bytes)); }

/// As a request may hold it. The corpus is in Protobuf's text format.
void fuzz_problem_message(std::string_view bytes) {
  constexpr int kDeepestOnTheWire = 100;
  const google::protobuf::LogSilencer quiet;
  google::protobuf::TextFormat::Parser parser;
  parser.SetRecursionLimit(kDeepestOnTheWire);
  v1::Problem given;
  pass_over_if(!parser.ParseFromString(std::string(bytes), &given) ||
               !given.ParseFromString(given.SerializeAsString()));
  const v1::Problem problem = normalize(given);
  if (problem.custom().has_definition()) {
    spec::bind(problem);
  } else {
    check_problem(problem);
  }
}

void fuzz_problem_file(std::string_view bytes) {
  pass_over_large_sweeps(bytes);
  for (const v1::Problem& problem : parse_problem_file(bytes, "file")) check_problem(problem);
}

void fuzz_sweep(std::string_view bytes) {
  pass_over_large_sweeps(bytes);
  const std::vector<v1::Problem> problems = expand_sweep(bytes);
  promise("it makes no more than its size", [&] { return !problems.empty() && problems.size() <= sweep_size(bytes); });
}

void fuzz_encoding(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  promise("it is UTF-8", [&] { return is_utf8(text) && is_utf8(plain_punctuation(text)); });
}

void fuzz_expression(std::string_view bytes) {
  const v1::Expr tree = expr::parse(bytes);
  promise("its spelling reads back",
          [&] { return expr::parse(expr::format(tree)).SerializeAsString() == tree.SerializeAsString(); });
}

void fuzz_constraint(std::string_view bytes) {
  const std::array<std::string, 3> names{"a", "b", "c"};
  const expr::IntegerProgram program(bytes, names);
  for (const std::array<int64_t, 3> values : {std::array<int64_t, 3>{7, -2, 0}, {INT64_MIN, -1, INT64_MAX}})
    promise("it gives one answer", [&] { return program.evaluate(values) - program.evaluate(values) == 0; });
}

void fuzz_filter(std::string_view bytes) {
  static const ProblemFacts kFacts = facts_of(parse_problem("gemm m=16 n=32 k=64 dtype=f16"));
  const ProblemFilter filter("", "", bytes);
  promise("no filter allows all", [&] { return filter.allows(kFacts) || !filter.allows_all(); });
}

void fuzz_config(std::string_view bytes) {
  static const v1::Problem kProblem = parse_problem("gemm m=256 n=512 k=1024 dtype=bf16 b=col");
  const v1::Device& device = kernels::built_in_devices().front();
  const v1::Candidate candidate = kernels::complete(kProblem, device, "", bytes);
  promise("it is complete", [&] {
    kernels::make_plan(kProblem, device, candidate);
    return kernels::complete(kProblem, device, candidate.family(), candidate.config()).config() == candidate.config();
  });
}

void fuzz_custom_config(std::string_view bytes) {
  for (const auto& [key, value] : split_config(bytes))
    promise("its items are in it", [&, &key = key, &value = value] {
      return bytes.find(key) != bytes.npos && bytes.find(value) != bytes.npos;
    });
}

}  // namespace

void pass_over_large_sweeps(std::string_view lines) {
  constexpr size_t kMost = 200;
  const auto size_of = [](std::string_view line) -> size_t {
    try {
      return sweep_size(line);
    } catch (const Error&) {
      return 0;
    }
  };
  pass_over_if(size_of(lines) > kMost);
  for (const std::string text = to_utf8(lines); const std::string_view line : split_lines(text))
    pass_over_if(size_of(line) > kMost);
}

Targets problem_targets() {
  return {{"problem_line", fuzz_problem_line},
          {"problem_message", fuzz_problem_message},
          {"problem_file", fuzz_problem_file},
          {"sweep", fuzz_sweep},
          {"encoding", fuzz_encoding},
          {"expression", fuzz_expression},
          {"constraint", fuzz_constraint},
          {"filter", fuzz_filter},
          {"config", fuzz_config},
          {"custom_config", fuzz_custom_config}};
}

}  // namespace warptune::fuzz
