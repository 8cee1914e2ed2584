#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warptune {

/// The KEY=VALUE words of a problem. Every method throws kInvalidArgument for a mistake in them.
class Fields {
 public:
  /// `keys` are the plain keys that the problem may have. T.dtype, T.strides and T.offset are allowed besides.
  Fields(std::span<const std::string> words, const std::vector<std::string>& keys);

  /// Ties each T.ATTRIBUTE to one of `tensors`: the one named T, or else the one that differs in letter case only.
  /// Call it before looking for such a key.
  void bind_tensors(const std::vector<std::string>& tensors);

  /// `key` is in lower case, but for a tensor's name.
  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;

  /// A size, from 0 to 2^31 - 1.
  [[nodiscard]] std::optional<int64_t> find_extent(std::string_view key) const;

  /// Whether a key that takes 0 or 1 has 1.
  [[nodiscard]] bool is_set(std::string_view key) const;

  /// Like find() and find_extent(), for a key that must be there. If it is not, `remedy` ends the message.
  [[nodiscard]] std::string required(std::string_view key, std::string_view remedy) const;
  [[nodiscard]] int64_t required_extent(std::string_view key, std::string_view remedy) const;

 private:
  struct Field {
    std::string key;
    std::string value;
  };

  void refuse_repeats() const;

  std::vector<Field> fields_;
};

/// Reads a whole number from 0 to `limit`. `what` names it in the error: "m", "a stride in a.strides".
int64_t parse_count(std::string_view text, std::string_view what, int64_t limit);

}  // namespace warptune
