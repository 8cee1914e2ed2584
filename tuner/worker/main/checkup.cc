#include "tuner/worker/main/checkup.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "core/base/finding.h"
#include "core/launch/driver.h"
#include "core/launch/vendor/copies.h"
#include "core/launch/vendor/libraries.h"
#include "kernels/family/device_code.h"
#include "tuner/bench/gpus.h"

namespace warptune::tuner {
namespace {

constexpr int kOldestArchitecture = 80;
constexpr int kOldestCuda = 12;

/// Prints at once, since the next library may crash.
void say(const Finding& finding) {
  fmt::print("{}\n", finding.line());
  std::fflush(stdout);
}

/// The newest major release of CUDA that the driver runs. 0 if there is no driver.
int check_driver_release() {
  int version = 0;
  try {
    const SharedLibrary library({"libcuda.so.1"}, "the NVIDIA driver", "to run kernels here, install it");
    library.function<decltype(cuDriverGetVersion)>("cuDriverGetVersion")(&version);
    const std::string detail = fmt::format("for CUDA {}.{}, {}", version / 1000, version % 1000 / 10, library.file());
    say(version / 1000 >= kOldestCuda ? Finding{"driver", Finding::kOk, detail}
                                      : Finding{"driver", Finding::kBroken, detail, "install driver 525 or later"});
  } catch (const Error& error) {
    const bool is_absent = std::string_view(error.what()).starts_with("cannot find");
    say(Finding::from_message("driver", is_absent ? Finding::kRemark : Finding::kBroken, error.what()));
  }
  return version / 1000;
}

bool driver_sees_no_gpu() {
  const SharedLibrary library({"libcuda.so.1"}, "the NVIDIA driver", "install it");
  return library.function<decltype(cuInit)>("cuInit")(0) == CUDA_ERROR_NO_DEVICE;
}

/// The architectures of those that can run kernels.
std::set<int> check_gpus(bool has_driver) {
  std::set<int> architectures;
  try {
    const std::vector<Gpu> gpus = !has_driver || driver_sees_no_gpu() ? std::vector<Gpu>() : list_gpus();
    if (gpus.empty()) {
      const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
      say({"gpu", Finding::kRemark, "none; lookups and --replay work without one",
           has_driver && visible != nullptr ? fmt::format("CUDA_VISIBLE_DEVICES is '{}'; unset it to see all", visible)
                                            : "to tune, use a host with a GPU, or its --server"});
    }
    for (const Gpu& gpu : gpus) {
      const v1::Device& device = gpu.device;
      const std::string detail = fmt::format("{}: {} ({}), sm_{}, {} GiB", gpu.ordinal, device.name(), device.product(),
                                             device.architecture(), device.memory_bytes() >> 30);
      if (device.architecture() < kOldestArchitecture) {
        say({"gpu", Finding::kRemark, detail, "the kernels need sm_80 or later; hide it with CUDA_VISIBLE_DEVICES"});
      } else {
        say({"gpu", Finding::kOk, detail});
        architectures.insert(device.architecture());
      }
    }
  } catch (const Error& error) {
    say(Finding::from_message("gpu", Finding::kBroken, error.what()));
  }
  return architectures;
}

Finding compiler_finding(std::set<int> architectures) {
  constexpr int kShippedArchitecture = 90;
  constexpr std::string_view kKernel = R"(extern "C" __global__ void checkup(float* x) { *x += 1; })";
  try {
    const std::string& version = jit::compiler_version();
    if (architectures.empty()) architectures.insert(kShippedArchitecture);
    std::vector<std::string> targets;
    for (const int architecture : architectures) {
      const jit::Source source = kernels::source_for(architecture, kKernel);
      if (const jit::Cubin cubin = jit::compile(source); !cubin.defect.empty()) {
        return {"compiler", Finding::kBroken, fmt::format("{} fails on an empty kernel: {}", version, cubin.defect),
                "install it again, or set WARPTUNE_CUDA to another CUDA installation"};
      }
      targets.push_back(source.architecture);
    }
    return {"compiler", Finding::kOk, fmt::format("{} compiles for {}", version, fmt::join(targets, " and "))};
  } catch (const Error& error) {
    return Finding::from_message("compiler", Finding::kBroken, error.what());
  }
}

/// `loss` is what happens without the library.
Finding library_finding(const char* name, std::optional<uint64_t> version, const char* loss, const char* remedy) {
  if (!version) return {name, Finding::kRemark, fmt::format("not found, so {}", loss), remedy};
  return {name, Finding::kOk, launch::dotted_version(*version)};
}

Finding nvml_finding() {
  constexpr std::string_view kLoss = "so clocks and energy are not measured";
  try {
    const SharedLibrary library({"libnvidia-ml.so.1"}, "NVML", "");
    const int status = library.function<int()>("nvmlInit_v2")();
    if (status == 0) return {"nvml", Finding::kOk, library.file()};
    return {"nvml", Finding::kRemark, fmt::format("it does not start (error {}), {}", status, kLoss),
            "see what nvidia-smi says; after an update of the driver, restart the host"};
  } catch (const Error&) {
    return {"nvml", Finding::kRemark, fmt::format("not found, {}", kLoss),
            "it comes with the driver; in a container, add utility to NVIDIA_DRIVER_CAPABILITIES"};
  }
}

}  // namespace

int run_checkup() {
  const int driver_release = check_driver_release();
  say(compiler_finding(check_gpus(driver_release > 0)));
  say(library_finding("cublaslt", launch::cublaslt_version(), "products race without it",
                      "pip install nvidia-cublas (nvidia-cublas-cu12 for a driver before 580), or set WARPTUNE_CUDA"));
  say(library_finding("cudnn", launch::cudnn_version(), "convolutions race without it", "install cuDNN 9, or PyTorch"));
  say(nvml_finding());
  return 0;
}

}  // namespace warptune::tuner
