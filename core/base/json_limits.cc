#include "core/base/json_limits.h"

#include <vector>

#include "core/base/fail.h"

namespace warptune {

void check_json_limits(std::string_view text) {
  constexpr size_t kDeepest = 64;
  constexpr int kMostMembers = 4096;
  std::vector<int> members;  // Of each bracket that is open.
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      is_quoted = !is_quoted;
    } else if (is_quoted) {
      at += c == '\\' ? 1 : 0;
    } else if (c == '[' || c == '{') {
      if (members.size() == kDeepest) fail(Code::kInvalidArgument, "the JSON is more than {} levels deep", kDeepest);
      members.push_back(0);
    } else if ((c == ']' || c == '}') && !members.empty()) {
      members.pop_back();
    } else if (c == ':' && !members.empty() && ++members.back() > kMostMembers) {
      fail(Code::kInvalidArgument, "a JSON object has more than {} members", kMostMembers);
    }
  }
}

}  // namespace warptune
