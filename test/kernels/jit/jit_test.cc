#include <gmock/gmock.h>

#include <fstream>

#include "kernels/jit/compiler.h"
#include "kernels/jit/cubin_cache.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune::jit {
namespace {

namespace fs = std::filesystem;
using test::throws_error;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Source hopper(std::string text) { return {std::move(text), "sm_90a"}; }

Source small_kernel() {
  return hopper(R"(
      template <class T> requires(sizeof(T) == 4) T twice(T x) { return x + x; }
      extern "C" __global__ void kernel(float* x) { x[threadIdx.x] = twice(x[threadIdx.x]); })");
}

TEST(Compiler, CompilesCpp20WithNoDeviceAnnotations) {
  const Cubin cubin = compile(small_kernel());
  EXPECT_EQ(cubin.defect, "");
  EXPECT_THAT(cubin.image, StartsWith("\177ELF"));
  EXPECT_EQ(cubin.key, key_of(small_kernel()));
  EXPECT_GT(cubin.registers, 0);
  EXPECT_EQ(cubin.spill_bytes, 0);
}

TEST(Compiler, KeyFollowsTheTextAndTheArchitecture) {
  EXPECT_NE(key_of({"a", "sm_90a"}), key_of({"b", "sm_90a"}));
  EXPECT_NE(key_of({"a", "sm_90a"}), key_of({"a", "sm_80"}));
  const std::string text = std::string(10'000, 'a') + "\n#line 1\n" + std::string(100, 'a');
  for (const size_t changed : {size_t{0}, size_t{5'000}, size_t{10'000}, size_t{10'007}, text.size() - 1})
    EXPECT_NE(key_of({text, "sm_80"}), key_of({std::string(text).replace(changed, 1, "b"), "sm_80"})) << changed;
}

TEST(Compiler, DefectIsTheFirstErrorAndNotAWarningBeforeIt) {
  const Cubin cubin = compile(hopper("void f() { int error; }\nint x = first;\nint y = second;\n"));
  EXPECT_EQ(cubin.image, "");
  EXPECT_THAT(cubin.defect, AllOf(StartsWith("kernel.cu(2)"), HasSubstr("first"), Not(HasSubstr("\n"))));
  EXPECT_THAT(cubin.log, HasSubstr("second"));
}

TEST(Compiler, AssemblerErrorIsADefect) {
  const Cubin cubin = compile({R"(__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); })", "sm_80"});
  EXPECT_THAT(cubin.defect, HasSubstr("wgmma.fence"));
}

TEST(Compiler, SpillIsADefect) {
  const Cubin cubin = compile(hopper(R"(
      extern "C" __global__ __launch_bounds__(1024, 2) void kernel(volatile float* x) {
        float held[96];
        _Pragma("unroll") for (int i = 0; i < 96; ++i) held[i] = x[i];
        _Pragma("unroll") for (int i = 0; i < 96; ++i) x[i] = held[95 - i];
      })"));
  EXPECT_EQ(cubin.registers, 32);
  EXPECT_GT(cubin.spill_bytes, 0);
  EXPECT_THAT(cubin.defect, HasSubstr("spills"));
}

TEST(Compiler, SerializedWgmmaIsADefect) {
  const Cubin cubin = compile(hopper(R"(
      extern "C" __global__ void kernel(float* out, unsigned long long a, unsigned long long b, int steps) {
        float d[4] = {};
        for (int k = 0; k < steps; ++k) {
          asm volatile("wgmma.fence.sync.aligned;");
          asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
                       : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a), "l"(b));
          asm volatile("wgmma.commit_group.sync.aligned;");
          printf("a call");
          asm volatile("wgmma.wait_group.sync.aligned 1;");
        }
        asm volatile("wgmma.wait_group.sync.aligned 0;");
        out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
      })"));
  EXPECT_THAT(cubin.defect, StartsWith("Potential Performance Loss")) << cubin.log;
}

TEST(Compiler, UnknownArchitectureIsNoFaultOfTheSource) {
  EXPECT_THAT([] { compile({"", "sm_12"}); }, throws_error(Code::kFailedPrecondition, "sm_12"));
}

class CubinCacheTest : public testing::Test {
 protected:
  test::ScratchFolder folder_;
  CubinCache cache_{folder_ / "cache"};
  Cubin cubin_{std::string(64, 'a'), std::string("im\0\nage", 7), "the\nlog", 168, 8, "a defect"};
  fs::path entry_ = folder_ / "cache" / cubin_.key;
};

TEST_F(CubinCacheTest, GivesBackWhatWasStored) {
  EXPECT_EQ(cache_.find(cubin_.key), nullptr);
  cache_.store(cubin_);
  EXPECT_THAT(cache_.find(cubin_.key), testing::Pointee(testing::FieldsAre(cubin_.key, cubin_.image, cubin_.log, 168, 8,
                                                                           cubin_.defect, cubin_.entry)));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "cache"), {}), 1);
}

TEST_F(CubinCacheTest, AnyDamageIsAMiss) {
  cache_.store(cubin_);
  for (auto at = static_cast<int>(fs::file_size(entry_)) - 1; at >= 0; --at) {
    cache_.store(cubin_);
    std::fstream(entry_).seekp(at).put('#');
    EXPECT_EQ(cache_.find(cubin_.key), nullptr) << "changed at " << at;
    fs::resize_file(entry_, at);
    EXPECT_EQ(cache_.find(cubin_.key), nullptr) << "cut at " << at;
  }
}

TEST_F(CubinCacheTest, FindsAnEntryByItsOwnKeyAlone) {
  cache_.store(cubin_);
  const std::string other(64, 'b');
  fs::copy_file(entry_, folder_ / "cache" / other);
  EXPECT_EQ(cache_.find(other), nullptr);
  EXPECT_EQ(cache_.find("../cache/" + cubin_.key), nullptr);
}

TEST_F(CubinCacheTest, SaysWhatToDoIfItCannotWrite) {
  std::ofstream(folder_ / "cache") << "a file is in the way";
  EXPECT_THAT([&] { cache_.store(cubin_); }, throws_error(Code::kFailedPrecondition, "set WARPTUNE_CACHE"));
}

TEST_F(CubinCacheTest, LocalCompilerFillsItAndReadsIt) {
  const auto compiler = make_local_compiler(cache_);
  Cubin cubin = *compiler->request(small_kernel(), Urgency::kNeeded, {}).get();
  EXPECT_NE(cache_.find(key_of(small_kernel())), nullptr);

  cubin.log = "from the cache";
  cache_.store(cubin);
  EXPECT_EQ(compiler->request(small_kernel(), Urgency::kNeeded, {}).get()->log, "from the cache");

  std::stop_source stop;
  stop.request_stop();
  const PendingCubin unwanted = compiler->request(hopper("unwanted"), Urgency::kNeeded, stop.get_token());
  EXPECT_THAT([&] { unwanted.get(); }, throws_error(Code::kCancelled));
}

}  // namespace
}  // namespace warptune::jit
