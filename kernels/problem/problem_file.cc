#include "kernels/problem/problem_file.h"

#include <algorithm>
#include <string>

#include "kernels/problem/encoding.h"
#include "kernels/problem/line.h"
#include "kernels/problem/words.h"
#include "kernels/support/fail.h"

namespace warptune {
namespace {

/// Takes one line, with its LF, CRLF or CR, off the front of `rest`.
std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
  return line;
}

}  // namespace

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
