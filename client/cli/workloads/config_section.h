#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace warptune::workloads {

/// An object in a config.json. A null counts as absent, and a value of the wrong kind throws kInvalidArgument.
class ConfigSection {
 public:
  /// The names that one field goes by, the usual one first.
  using Keys = std::initializer_list<std::string_view>;

  ConfigSection(nlohmann::json object, std::string path) : object_(std::move(object)), path_(std::move(path)) {}

  [[nodiscard]] const nlohmann::json* find(Keys keys) const;
  [[nodiscard]] std::optional<ConfigSection> find_section(Keys keys) const;

  /// A size is from 0 to 2^24, so that products of two do not overflow.
  [[nodiscard]] std::optional<int64_t> find_size(Keys keys) const;
  [[nodiscard]] std::optional<bool> find_flag(Keys keys) const;

  /// Returns the text in lower case, or an empty one if the field is absent.
  [[nodiscard]] std::string text(Keys keys) const;

  /// Returns a size that must be present and at least 1.
  [[nodiscard]] int64_t size(Keys keys) const;

  [[nodiscard]] const nlohmann::json& object() const { return object_; }

  /// Returns a section that has other fields, and the same path in messages.
  [[nodiscard]] ConfigSection with_object(nlohmann::json object) const { return {std::move(object), path_}; }

 private:
  [[noreturn]] void refuse(Keys keys, std::string_view expected) const;

  nlohmann::json object_;
  std::string path_;  ///< Messages put this before a key, as in "text_config.". It is empty at the top level.
};

}  // namespace warptune::workloads
