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

}  // namespace warptune
