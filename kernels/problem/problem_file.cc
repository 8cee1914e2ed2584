#include "kernels/problem/problem_file.h"

#include <string>

#include "kernels/problem/encoding.h"
#include "kernels/problem/line.h"
#include "kernels/problem/words.h"
#include "kernels/support/fail.h"

namespace warptune {

std::vector<v1::Problem> parse_problem_file(std::string_view bytes, std::string_view file_name) {
  std::vector<v1::Problem> problems;
  size_t number = 1;
  try {
    const std::string text = to_utf8(bytes);
    for (std::string_view rest = text; !rest.empty(); ++number) {
      const std::vector<std::string> words = split_words(take_line(rest));
      if (!words.empty()) problems.push_back(read_words(words));
    }
  } catch (const Error& error) {
    fail(error.code(), "{}:{}: {}", file_name, number, error.what());
  }
  return problems;
}

std::string labelled_line(const v1::Problem& problem, bool with_name) {
  std::string line = problem.text();
  if (with_name && !problem.name().empty()) line.insert(line.find(' '), " name=" + quoted_word(problem.name()));
  if (problem.count() > 0) line += fmt::format(" count={}", problem.count());
  return line;
}

}  // namespace warptune
