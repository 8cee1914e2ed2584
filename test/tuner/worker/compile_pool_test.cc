#include "tuner/worker/compile_pool.h"

#include <sys/resource.h>

#include "kernels/jit/cubin_cache.h"
#include "test/throws_error.h"
#include "test/tuner/worker/fake_worker.h"

namespace warptune::tuner {
namespace {

using namespace std::chrono_literals;
using jit::PendingCubin;
using jit::Urgency;
using test::throws_error;
using testing::ElementsAre;
using testing::HasSubstr;

class CompilePoolTest : public FakeWorkerTest {
 protected:
  PendingCubin ask(const std::string& order, Urgency urgency = Urgency::kNeeded, std::stop_token stop = {}) {
    if (!pool_) pool_ = make_compile_pool(options_, processes_);
    return pool_->request({order, "sm_90a"}, urgency, std::move(stop));
  }

  /// Keeps a process busy until the file `go` is written.
  PendingCubin occupy() {
    const size_t before = orders().size();
    PendingCubin pending = ask("wait" + std::to_string(before));
    EXPECT_TRUE(soon([&] { return orders().size() > before; }));
    return pending;
  }

  static bool arrives(const PendingCubin& pending) { return pending.wait_for(20s) == std::future_status::ready; }

  int processes_ = 1;
  std::unique_ptr<jit::Compiler> pool_;
};

TEST_F(CompilePoolTest, CompilesOnceAndThenAnswersFromMemoryOrTheDisk) {
  const auto cubin = ask("a").get();
  EXPECT_EQ(cubin->image, "code of a");
  EXPECT_NE(jit::CubinCache(options_.cache_dir).find(cubin->key), nullptr);
  EXPECT_EQ(ask("a").get(), cubin);
  pool_.reset();
  EXPECT_EQ(ask("a").get()->image, "code of a");
  EXPECT_THAT(orders(), ElementsAre("a"));
}

TEST_F(CompilePoolTest, LookupRefillsACacheThatWasEmptied) {
  const std::string key = ask("a").get()->key;
  std::filesystem::remove_all(options_.cache_dir);
  ask("a", Urgency::kLookup).get();
  EXPECT_NE(jit::CubinCache(options_.cache_dir).find(key), nullptr);
}

TEST_F(CompilePoolTest, GoesByUrgencyThenByArrivalInOneProcess) {
  occupy();
  ask("a", Urgency::kAhead);
  const PendingCubin first_asker = ask("b", Urgency::kAhead);
  const PendingCubin last = ask("c", Urgency::kAhead);
  ask("d", Urgency::kNeeded);
  const PendingCubin second_asker = ask("b", Urgency::kNeeded);
  ask("d", Urgency::kAhead);
  write("go");
  last.get();
  EXPECT_THAT(orders(), ElementsAre("wait0", "d", "b", "a", "c"));
  EXPECT_EQ(first_asker.get(), second_asker.get());
  EXPECT_EQ(workers().size(), 1);
}

TEST_F(CompilePoolTest, UsesAsManyProcessesAsItMay) {
  processes_ = 3;
  for (int i = 0; i < processes_; ++i) occupy();
  const PendingCubin fourth = ask("a");
  EXPECT_EQ(fourth.wait_for(100ms), std::future_status::timeout);
  write("go");
  fourth.get();
  EXPECT_EQ(workers().size(), 3);
}

TEST_F(CompilePoolTest, LookupPassesABusyPoolAndIsNotNiced) {
  const PendingCubin busy = occupy();
  const PendingCubin queued = ask("a", Urgency::kAhead);
  ask("a", Urgency::kLookup);
  ASSERT_TRUE(arrives(queued));
  write("go");
  // The fake reports its niceness as the count of registers.
  EXPECT_EQ(queued.get()->registers, getpriority(PRIO_PROCESS, 0));
  EXPECT_GE(busy.get()->registers, 15);
}

TEST_F(CompilePoolTest, AnExactLookupPassesAnyNumberOfGuesses) {
  std::vector<PendingCubin> guesses;
  for (int n = 0; n < 12; ++n) guesses.push_back(ask("wait" + std::to_string(n), Urgency::kLookup));
  EXPECT_TRUE(arrives(ask("tuned", Urgency::kExactLookup)));
  write("go");
  for (const PendingCubin& guess : guesses) EXPECT_TRUE(arrives(guess));
}

TEST_F(CompilePoolTest, DropsARequestOnlyWhenAllWhoAskedHaveStopped) {
  occupy();
  std::stop_source leaves;
  const std::stop_source stays;
  const PendingCubin dropped = ask("a", Urgency::kNeeded, leaves.get_token());
  const PendingCubin shared = ask("b", Urgency::kNeeded, leaves.get_token());
  ask("b", Urgency::kAhead, stays.get_token());
  leaves.request_stop();
  ASSERT_TRUE(arrives(dropped));
  EXPECT_THAT([&] { dropped.get(); }, throws_error(Code::kCancelled));
  write("go");
  EXPECT_EQ(shared.get()->image, "code of b");
  EXPECT_THAT(orders(), ElementsAre("wait0", "b"));
}

TEST_F(CompilePoolTest, CrashOrHangIsADefectThatIsNotKept) {
  options_.compile_deadline = 1s;
  EXPECT_THAT(ask("abort").get()->defect, HasSubstr("signal 6"));
  EXPECT_THAT(ask("wait").get()->defect, HasSubstr("no answer"));
  write("go");
  EXPECT_EQ(ask("wait").get()->defect, "");
}

TEST_F(CompilePoolTest, TroubleOfTheHostIsAnError) {
  EXPECT_THAT([&] { ask("huge").get(); }, throws_error(Code::kResourceExhausted));
  EXPECT_EQ(ask("killed-once").get()->defect, "");
  EXPECT_THAT([&] { ask("killed").get(); }, throws_error(Code::kUnavailable));
  std::filesystem::remove_all(options_.cache_dir);
  write("cache", "a file is in the way");
  EXPECT_THAT([&] { ask("a").get(); }, throws_error(Code::kFailedPrecondition, "WARPTUNE_CACHE"));
  pool_.reset();
  options_.program = "/bin/false";
  EXPECT_THAT([&] { ask("a").get(); }, throws_error(Code::kFailedPrecondition, "did not start"));
}

TEST_F(CompilePoolTest, EndsAnIdleProcessAndStartsAnother) {
  options_.compiler_idle = 10ms;
  ask("a").get();
  EXPECT_TRUE(soon([&] { return has_ended(*workers().begin()); }));
  EXPECT_EQ(ask("b").get()->image, "code of b");
}

TEST_F(CompilePoolTest, EndingThePoolCancelsWhatIsUnfinished) {
  const PendingCubin running = occupy();
  const PendingCubin queued = ask("a");
  pool_.reset();
  EXPECT_THAT([&] { running.get(); }, throws_error(Code::kCancelled));
  EXPECT_THAT([&] { queued.get(); }, throws_error(Code::kCancelled));
}

}  // namespace
}  // namespace warptune::tuner
