#include "client/cli/workloads/config_section.h"

#include <cmath>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::workloads {
namespace {

constexpr int64_t kLargestConfigSize = int64_t{1} << 24;

}  // namespace

const nlohmann::json* ConfigSection::find(Keys keys) const {
  for (const std::string_view key : keys) {
    if (const auto found = object_.find(key); found != object_.end() && !found->is_null()) return &*found;
  }
  return nullptr;
}

std::optional<ConfigSection> ConfigSection::find_section(Keys keys) const {
  const nlohmann::json* value = find(keys);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) refuse(keys, "an object");
  return ConfigSection(*value, fmt::format("{}{}.", path_, *keys.begin()));
}

std::optional<int64_t> ConfigSection::find_size(Keys keys) const {
  const nlohmann::json* value = find(keys);
  if (value == nullptr) return std::nullopt;
  const nlohmann::json number =
      value->is_string() ? nlohmann::json::parse(value->get<std::string>(), nullptr, false) : nlohmann::json();
  const double size = value->is_number() ? value->get<double>() : number.is_number() ? number.get<double>() : -1;
  if (size < 0 || size > kLargestConfigSize || size != std::floor(size)) {
    refuse(keys, fmt::format("a whole number up to {}", kLargestConfigSize));
  }
  return static_cast<int64_t>(size);
}

std::optional<bool> ConfigSection::find_flag(Keys keys) const {
  const nlohmann::json* value = find(keys);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) refuse(keys, "true or false");
  return value->get<bool>();
}

std::string ConfigSection::text(Keys keys) const {
  const nlohmann::json* value = find(keys);
  if (value == nullptr) return "";
  if (!value->is_string()) refuse(keys, "a string");
  return lower_case(value->get<std::string>());
}

int64_t ConfigSection::size(Keys keys) const {
  const std::optional<int64_t> found = find_size(keys);
  if (!found) fail(Code::kInvalidArgument, "{}{} is missing; add it", path_, *keys.begin());
  if (*found == 0) refuse(keys, "1 or more");
  return *found;
}

void ConfigSection::refuse(Keys keys, std::string_view expected) const {
  const nlohmann::json& value = *find(keys);
  fail(Code::kInvalidArgument, "{}{} is {}, but must be {}", path_, *keys.begin(),
       value.is_structured() ? fmt::format("an {}", value.type_name()) : value.dump(), expected);
}

}  // namespace warptune::workloads
