// libFuzzer's entry. WARPTUNE_FUZZ names the target, so that one program serves them all.
#include <cstdint>

#include "core/base/environment.h"
#include "test/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace warptune;
  static const fuzz::Target kTarget = fuzz::all_targets().at(environment_variable("WARPTUNE_FUZZ"));
  fuzz::accepts(kTarget, {reinterpret_cast<const char*>(data), size});
  return 0;
}
