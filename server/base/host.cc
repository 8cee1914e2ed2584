#include "server/base/host.h"

#include <sched.h>

#include <cstdlib>
#include <fstream>

#include "core/base/paths.h"
#include "tuner/replay/archive.h"
#include "tuner/worker/compile_pool.h"
#include "tuner/worker/worker_bench.h"

namespace warptune::server {
namespace {

std::string local_host_key() {
  std::string boot_id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id;
  // Set but empty, it hides every GPU, so that must differ from unset.
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return boot_id.empty() || visible == nullptr ? boot_id : boot_id + " CUDA_VISIBLE_DEVICES=" + visible;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

Host local_host(const Options& options) {
  const tuner::WorkerOptions worker{.program = program_path("warptune-worker"), .cache_dir = options.cubin_cache};
  return {
      .key = local_host_key(),
      .probe_gpus = [worker] { return tuner::probe_gpus(worker); },
      .probe_libraries = [worker](const std::string& family) { return tuner::probe_libraries(worker, family); },
      .make_bench =
          [worker](const tuner::Gpu& gpu, const std::vector<std::string>& libraries) {
            tuner::WorkerOptions with_libraries = worker;
            with_libraries.libraries = libraries;
            return tuner::make_worker_bench(with_libraries, gpu);
          },
      .compiler = tuner::make_compile_pool(worker, usable_cores()),
      .shipped = shipped_measurements(),
  };
}

}  // namespace warptune::server
