#include "core/base/spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <algorithm>

namespace warptune {
namespace {

/// Counts insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string lower_case(std::string_view text) { return absl::AsciiStrToLower({text.data(), text.size()}); }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kWhiteSpace = " \t\n\v\f\r\x1A";  // Old Windows programs end a file with Ctrl-Z.
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  return absl::StrJoin(words, {separator.data(), separator.size()});
}

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  const std::string typed = lower_case(word);
  const std::string* closest = nullptr;
  size_t least = std::min<size_t>(typed.size() / 3, 3) + 1;
  for (const std::string& candidate : known) {
    if (typed.size() >= candidate.size() + least) continue;
    if (const size_t distance = edit_distance(typed, lower_case(candidate)); distance < least) {
      least = distance;
      closest = &candidate;
    }
  }
  return closest != nullptr ? "did you mean '" + *closest + "'?" : "use one of " + join(known, ", ");
}

}  // namespace warptune
