#include "core/base/json_limits.h"

#include <array>
#include <nlohmann/json.hpp>

#include "core/base/fail.h"

namespace warptune {

void check_json_limits(std::string_view text) {
  using Event = nlohmann::json::parse_event_t;
  constexpr int kDeepest = 64, kMostMembers = 4096;
  std::array<int, kDeepest + 1> members_by_depth{};
  const auto check_and_discard = [&](int depth, Event event, const nlohmann::json& /*value*/) {
    if (event == Event::object_start || event == Event::array_start) {
      if (depth == kDeepest) fail(Code::kInvalidArgument, "the JSON is more than {} levels deep", kDeepest);
      members_by_depth[depth + 1] = 0;
    } else if (event == Event::key && ++members_by_depth[depth] > kMostMembers) {
      fail(Code::kInvalidArgument, "a JSON object has more than {} members", kMostMembers);
    }
    return false;
  };
  const auto discarded = nlohmann::json::parse(text, check_and_discard, /*allow_exceptions=*/false);
}

}  // namespace warptune
