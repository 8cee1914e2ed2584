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

  /// From 0 to 2^24, so that products of two do not overflow.
  [[nodiscard]] std::optional<int64_t> find_size(Keys keys) const;
  [[nodiscard]] std::optional<bool> find_flag(Keys keys) const;

  /// In lower case. Empty if absent.
  [[nodiscard]] std::string text(Keys keys) const;

  /// At least 1.
  [[nodiscard]] int64_t size(Keys keys) const;

  [[nodiscard]] const nlohmann::json& object() const { return object_; }

  /// Other fields at the same place in the file.
  [[nodiscard]] ConfigSection with_object(nlohmann::json object) const { return {std::move(object), path_}; }

 private:
  [[noreturn]] void refuse(Keys keys, std::string_view expected) const;

  nlohmann::json object_;
  std::string path_;  ///< "text_config.", or empty at the top.
};

}  // namespace warptune::workloads
