#include "server/web/query.h"

#include <algorithm>
#include <charconv>

#include "core/base/encoding.h"
#include "core/base/fail.h"

namespace warptune::server::web {
namespace {

/// A % that starts no escape stands for itself.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const std::string_view digits = text.substr(at + 1, 2);
    if (text[at] == '%' && std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() == 2) {
      plain += static_cast<char>(byte);
      at += 2;
    } else {
      plain += text[at] == '+' ? ' ' : text[at];
    }
  }
  return plain;
}

}  // namespace

Query::Query(std::string_view target) {
  for (size_t at = target.find('?'); at < target.size();) {
    const size_t end = std::min(target.find('&', at + 1), target.size());
    const std::string_view pair = target.substr(at + 1, end - at - 1);
    if (const size_t equals = pair.find('='); equals != std::string_view::npos) {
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
