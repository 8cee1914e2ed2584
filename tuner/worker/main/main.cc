// warptune-worker: the only program of the server's that compiles, or touches a GPU.
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "core/base/shared_library.h"
#include "core/launch/vendor/copies.h"
#include "kernels/jit/cubin_cache.h"
#include "tuner/search/space_file/space_file_command.h"
#include "tuner/worker/main/checkup.h"
#include "tuner/worker/serve.h"

namespace warptune {
namespace {

/// Prints "FAMILY VERSION FILE" for each copy. A process can hold only one, so each is loaded in a child.
int print_copies(std::string_view family) {
  for (const std::string& file : launch::possible_copies(family)) {
    const pid_t child = fork();
    if (child < 0) return 1;
    if (child == 0) {
      load_ahead(file);
      if (const auto copy = launch::library_in_use(family))
        fmt::print("{} {} {}\n", family, copy->version(), copy->file());
      _exit(std::fflush(stdout));
    }
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  }
  return 0;
}

}  // namespace
}  // namespace warptune

int main(int argc, char** argv) {
  using namespace warptune;
  if (argc > 1 && std::string_view(argv[1]) == "space-file") {
    return strategy::run_space_file_command({argv + 2, argv + argc});
  }
  if (argc == 2 && std::string_view(argv[1]) == "checkup") return tuner::run_checkup();
  if (argc == 3 && std::string_view(argv[1]) == "copies") return print_copies(argv[2]);
  std::unique_ptr<jit::Compiler> compiler;
  const auto make_bench = [&](int ordinal, const std::filesystem::path& cache_dir) {
    constexpr int kFirstLibrary = 4;
    for (int n = kFirstLibrary; n < argc; ++n) load_ahead(argv[n]);
    compiler = jit::make_local_compiler(jit::CubinCache(cache_dir));
    return tuner::make_gpu_bench(ordinal, *compiler, jit::CubinCache(cache_dir).artifacts());
  };
  tuner::run_worker({argv, argv + argc},
                    {.list_gpus = tuner::list_gpus, .compile = jit::compile, .make_bench = make_bench});
}
