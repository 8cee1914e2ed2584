#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace warptune::server::web {

/// The parameters of a URL. One that is absent is empty. Reading a bad one throws kInvalidArgument.
class Query {
 public:
  /// From a request's whole target. A value may hold a bare `=`, as problems do, which the HTTP library cannot read.
  explicit Query(std::string_view target);

  [[nodiscard]] std::string text(const std::string& key) const;

  /// A whole number from 1 on.
  [[nodiscard]] int64_t count(const std::string& key, int64_t fallback) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace warptune::server::web
