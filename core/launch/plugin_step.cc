#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "core/base/fail.h"
#include "core/launch/argument_block.h"
#include "core/launch/step.h"

namespace warptune::launch {
namespace {

using PluginEntry = const char*(void** parameters, CUstream stream);

/// The descriptor stays open, because the loader knows an object by its path.
void* load_object(const std::string& object) {
  const int file = memfd_create("warptune-plugin", MFD_CLOEXEC);
  const bool is_written = file >= 0 && write(file, object.data(), object.size()) == std::ssize(object);
  void* handle = is_written ? dlopen(fmt::format("/proc/self/fd/{}", file).c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (handle != nullptr) return handle;
  const std::string cause = is_written ? dlerror() : std::generic_category().message(errno);
  if (file >= 0) close(file);
  fail(Code::kInternal, "cannot load the kernel's host code: {}", cause);
}

PluginEntry* entry_of(const v1::PluginStep& step, const std::string& object) {
  static std::mutex mutex;
  static std::map<std::string, void*> loaded;
  const std::scoped_lock lock(mutex);
  void*& handle = loaded[step.object()];
  if (handle == nullptr) handle = load_object(object);
  void* entry = dlsym(handle, step.entry().c_str());
  if (entry == nullptr)
    fail(Code::kInternal, "the kernel's host code has no {}; look the problem up again", step.entry());
  return reinterpret_cast<PluginEntry*>(entry);
}

class PluginCall final : public Step {
 public:
  PluginCall(const v1::PluginStep& step, std::string object) : step_(step), object_(std::move(object)) {}

  void run(const Bindings& bindings) const override {
    const CaptureExemption exemption;  // Its runtime loads its kernels at their first use.
    ArgumentBlock block(step_.arguments(), step_.parameter_offsets(), step_.patches(), bindings);
    if (const char* failure = entry_of(step_, object_)(block.parameters(), bindings.stream))
      throw Error(Code::kInternal, failure);
  }

 private:
  const v1::PluginStep& step_;
  std::string object_;
};

}  // namespace

std::unique_ptr<Step> make_plugin_step(const v1::Launch& launch, const v1::PluginStep& step, std::string object) {
  if (!are_well_formed(launch, step.arguments(), step.parameter_offsets(), step.patches()))
    fail(Code::kInternal, "the arguments of the kernel's host code are malformed; look the problem up again");
  return std::make_unique<PluginCall>(step, std::move(object));
}

}  // namespace warptune::launch
