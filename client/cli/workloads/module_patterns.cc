#include "client/cli/workloads/module_patterns.h"

#include <fnmatch.h>

#include "client/cli/workloads/text.h"
#include "core/base/fail.h"

namespace warptune::workloads {

void ModulePatterns::add(const std::string& pattern) {
  constexpr size_t kLongestPattern = 4096;
  if (pattern.size() > kLongestPattern)
    fail(Code::kInvalidArgument, "quantization_config names a module in more than {} bytes", kLongestPattern);
  unmatched_.insert(pattern);
  if (pattern.starts_with("re:")) {
    try {
      expressions_.emplace_back(std::regex(pattern.substr(3)), pattern);
    } catch (const std::regex_error& error) {
      fail(Code::kInvalidArgument, "quantization_config has the pattern '{}', which cannot be read ({}); simplify it",
           pattern, error.what());
    }
    return;
  }
  std::string plain = pattern;
  // Transformers takes every pattern for a regular expression, so some files start one with `.*`.
  if (plain.starts_with(".*")) plain.erase(0, 1);
  plain.erase(plain.find_last_not_of(".$") + 1);
  if (contains(plain, "*")) {
    wildcards_.emplace_back(fmt::format("*.{}.*", plain), pattern);
  } else {
    names_.emplace(fmt::format(".{}.", plain), pattern);
  }
}

bool ModulePatterns::match(const ModulePaths& module) {
  bool found = false;
  const auto note_match = [&](const std::string& pattern) {
    found = true;
    unmatched_.erase(pattern);
  };
  for (const std::string& path : module) {
    const std::string dotted = fmt::format(".{}.", path);
    for (size_t first = 0; first != std::string::npos; first = dotted.find('.', first + 1)) {
      for (size_t last = first; (last = dotted.find('.', last + 1)) != std::string::npos;) {
        const auto [begin, end] = names_.equal_range(dotted.substr(first, last - first + 1));
        for (auto entry = begin; entry != end; ++entry) note_match(entry->second);
      }
    }
    for (const auto& [wildcard, pattern] : wildcards_) {
      if (fnmatch(wildcard.c_str(), dotted.c_str(), 0) == 0) note_match(pattern);
    }
    for (const auto& [expression, pattern] : expressions_) {
      if (std::regex_search(path, expression, std::regex_constants::match_continuous)) note_match(pattern);
    }
  }
  return found;
}

}  // namespace warptune::workloads
