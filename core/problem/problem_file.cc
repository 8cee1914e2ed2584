#include "core/problem/problem_file.h"

#include <string>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/error_context.h"
#include "core/problem/problem_list.h"
#include "core/problem/sweep.h"
#include "core/problem/words.h"

namespace warptune {

std::vector<v1::Problem> parse_problem_file(std::string_view bytes, std::string_view file_name) {
  ProblemList problems;
  size_t number = 1;
  try {
    const std::string text = to_utf8(bytes);
    size_t swept = 0;
    for (std::string_view rest = text; !rest.empty(); ++number) {
      // A line that is not valid is refused below.
      if (const size_t size = try_or_default([&] { return sweep_size(take_line(rest)); }); size > 1) swept += size;
      if (swept > ProblemList::kMaxSize)
        fail(Code::kInvalidArgument, "the sweeps make more than {} problems; split the file", ProblemList::kMaxSize);
    }
    number = 1;
    for (std::string_view rest = text; !rest.empty(); ++number) {
      const std::string_view line = take_line(rest);
      if (split_words(line).empty()) continue;
      for (v1::Problem& problem : expand_sweep(line)) problems.add(std::move(problem));
    }
  } catch (const Error& error) {
    fail(error.code(), "{}:{}: {}", file_name, number, error.what());
  }
  return std::move(problems).take();
}

std::string labelled_line(const v1::Problem& problem, bool with_name) {
  std::string line = problem.text();
  if (with_name && !problem.name().empty()) line.insert(line.find(' '), " name=" + quoted_word(problem.name()));
  if (problem.count() > 0) line += fmt::format(" count={}", problem.count());
  return line;
}

}  // namespace warptune
