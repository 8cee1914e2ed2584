#include "core/base/cuda_release.h"

#include "core/base/fail.h"

namespace warptune {
namespace {

/// The newest CUDA that the driver runs, such as 12040 for 12.4. 0 if there is no driver.
int driver_cuda_release() {
  try {
    const SharedLibrary driver({"libcuda.so.1"}, "the NVIDIA driver", "install it");
    int release = 0;
    return driver.function<int(int*)>("cuDriverGetVersion")(&release) == 0 ? release : 0;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

SharedLibrary open_for_driver(std::string_view stem, std::string_view what, std::string_view wheel,
                              std::string_view other_remedy) {
  const std::string newer = fmt::format("{}.so.13", stem);
  const std::string older = fmt::format("{}.so.12", stem);
  const bool is_old = driver_cuda_release() / 1000 == 12;
  const std::string remedy = fmt::format("pip install {}{}, set WARPTUNE_CUDA to a CUDA {} installation, or {}", wheel,
                                         is_old ? "-cu12" : "", is_old ? "12" : "12 or 13", other_remedy);
  if (!is_old) return {{newer, older}, what, remedy};
  return {{older}, fmt::format("{}, in a release that a driver for CUDA 12 runs", what), remedy};
}

}  // namespace warptune
