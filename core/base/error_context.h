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

}  // namespace warptune
