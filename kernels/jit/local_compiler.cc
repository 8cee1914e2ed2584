#include <map>
#include <mutex>

#include "kernels/jit/cubin_cache.h"
#include "warptune/error.h"

namespace warptune::jit {
namespace {

class LocalCompiler final : public Compiler {
 public:
  explicit LocalCompiler(CubinCache cache) : cache_(std::move(cache)) {}

  PendingCubin request(const Source& source, Urgency /*urgency*/, std::stop_token stop) override {
    const std::string key = key_of(source);
    std::promise<std::shared_ptr<const Cubin>> promise;
    PendingCubin pending = promise.get_future().share();
    if (stop.stop_requested()) {
      promise.set_exception(std::make_exception_ptr(Error(Code::kCancelled, "the compile was cancelled")));
      return pending;
    }
    {
      const std::lock_guard lock(mutex_);
      const auto [entry, is_first] = running_.try_emplace(key, pending);
      if (!is_first) return entry->second;
    }
    try {
      promise.set_value(find_or_compile(key, source));
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
    const std::lock_guard lock(mutex_);
    running_.erase(key);
    return pending;
  }

 private:
  [[nodiscard]] std::shared_ptr<const Cubin> find_or_compile(const std::string& key, const Source& source) const {
    if (auto cached = cache_.find(key)) return cached;
    auto cubin = std::make_shared<const Cubin>(compile(source, cache_.artifacts().folder()));
    if (is_worth_keeping(source, *cubin)) cache_.store(*cubin);
    return cubin;
  }

  const CubinCache cache_;
  std::mutex mutex_;
  std::map<std::string, PendingCubin> running_;
};

}  // namespace

std::unique_ptr<Compiler> make_local_compiler(CubinCache cache) {
  return std::make_unique<LocalCompiler>(std::move(cache));
}

}  // namespace warptune::jit
