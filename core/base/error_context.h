#pragma once

#include <string_view>

#include "core/base/fail.h"

namespace warptune {

/// Returns what `work` returns. If it throws an Error, the message gets the prefix "CONTEXT: ".
template <class Work>
auto with_context(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", context, error.what());
  }
}

/// Returns what `work` returns, or its type's default value (empty, false or 0) if it throws an Error.
template <class Work>
auto try_or_default(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace warptune
