// For the stand-ins of the NVIDIA driver.
#pragma once

#include <cuda.h>

/// Defines a function by the driver's name for it. Handles may have any type, and parameters that nothing reads may be
/// left off.
#define WARPTUNE_EXPORT(name, ...)                                                         \
  [[gnu::visibility("default")]] int fake_##name(__VA_ARGS__) __asm__(#name); /* NOLINT */ \
  int fake_##name(__VA_ARGS__)                                                /* NOLINT */

namespace warptune::test {

template <class Value>
int give(Value* to, Value value) {
  *to = value;
  return CUDA_SUCCESS;
}

}  // namespace warptune::test
