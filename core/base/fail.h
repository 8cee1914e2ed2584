#pragma once

#include <fmt/core.h>

#include <utility>

#include "warptune/error.h"

namespace warptune {

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace warptune
