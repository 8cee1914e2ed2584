// warptune-worker: the only program of the server's that compiles, or touches a GPU.
#include "kernels/jit/cubin_cache.h"
#include "tuner/search/space_file/space_file_command.h"
#include "tuner/worker/main/checkup.h"
#include "tuner/worker/serve.h"

int main(int argc, char** argv) {
  using namespace warptune;
  if (argc > 1 && std::string_view(argv[1]) == "space-file") {
    return strategy::run_space_file_command({argv + 2, argv + argc});
  }
  if (argc == 2 && std::string_view(argv[1]) == "checkup") return tuner::run_checkup();
  std::unique_ptr<jit::Compiler> compiler;
  const auto make_bench = [&compiler](int ordinal, const std::filesystem::path& cache_dir) {
    compiler = jit::make_local_compiler(jit::CubinCache(cache_dir));
    return tuner::make_gpu_bench(ordinal, *compiler, jit::CubinCache(cache_dir).artifacts());
  };
  tuner::run_worker({argv, argv + argc},
                    {.list_gpus = tuner::list_gpus, .compile = jit::compile, .make_bench = make_bench});
}
