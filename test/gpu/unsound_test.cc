#include "kernels/jit/cubin_cache.h"
#include "test/gpu/gpu_test.h"

namespace warptune::tuner {

class UnsoundTest : public GpuTest {
 public:
  using GpuTest::bench;
  using GpuTest::compiler;
  static jit::Artifacts artifacts() { return jit::CubinCache(worker_options().cache_dir).artifacts(); }
};

}  // namespace warptune::tuner

#include "test/unsound/argument_cases.h"
#include "test/unsound/cases.h"
