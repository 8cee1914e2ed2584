#include "server/web/query.h"

#include <httplib.h>

#include <algorithm>
#include <charconv>

#include "core/base/encoding.h"
#include "core/base/fail.h"

namespace warptune::server::web {

Query::Query(std::string_view target) {
  const auto unescaped = [](const std::string& text) {
    return httplib::detail::decode_url(text, /*convert_plus_to_space=*/true);
  };
  for (size_t at = target.find('?'); at < target.size();) {
    const size_t end = std::min(target.find('&', at + 1), target.size());
    const std::string pair(target.substr(at + 1, end - at - 1));
    if (const size_t equals = pair.find('='); equals != std::string::npos) {
      values_[unescaped(pair.substr(0, equals))] = unescaped(pair.substr(equals + 1));
    }
    at = end;
  }
}

std::string Query::text(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return "";
  if (!is_utf8(found->second)) fail(Code::kInvalidArgument, "the address's {} is not UTF-8", key);
  return found->second;
}

int64_t Query::count(const std::string& key, int64_t fallback) const {
  const std::string digits = text(key);
  if (digits.empty()) return fallback;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || value < 1) {
    fail(Code::kInvalidArgument, "{} '{}' is not a whole number from 1 on", key, digits);
  }
  return value;
}

}  // namespace warptune::server::web
