// A line of `warptune doctor`, and how warptune-worker passes its own to the program.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace warptune {

struct Finding {
  static constexpr const char* kOk = "ok";
  static constexpr const char* kRemark = "remark";  ///< Something cannot be done here, and nothing is amiss.
  static constexpr const char* kBroken = "broken";

  std::string check;
  std::string state;
  std::string detail;
  std::string remedy;

  /// From an Error's message, which has its remedy after the last semicolon.
  static Finding from_message(std::string check, std::string state, const std::string& message) {
    const size_t end = message.rfind("; ");
    return {std::move(check), std::move(state), message.substr(0, end),
            end == std::string::npos ? "" : message.substr(end + 2)};
  }

  [[nodiscard]] std::string line() const {
    std::string text;
    for (std::string field : {check, state, detail, remedy}) {
      std::ranges::replace_if(field, [](char c) { return c == '\t' || c == '\n'; }, ' ');
      text += field + '\t';
    }
    return text;
  }

  /// Empty for what a library printed.
  static std::optional<Finding> from_line(std::string_view text) {
    std::array<std::string, 4> fields;
    if (std::ranges::count(text, '\t') != std::ssize(fields)) return std::nullopt;
    for (std::string& field : fields) {
      field = text.substr(0, text.find('\t'));
      text.remove_prefix(field.size() + 1);
    }
    return Finding{fields[0], fields[1], fields[2], fields[3]};
  }
};

}  // namespace warptune
