#include "tuner/worker/worker_bench.h"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "core/problem/problem.h"
#include "test/throws_error.h"
#include "test/tuner/worker/fake_worker.h"

namespace warptune::tuner {
namespace {

using namespace std::chrono_literals;
using test::throws_error;
using testing::ElementsAre;

class WorkerBenchTest : public FakeWorkerTest {
 protected:
  static v1::Problem problem(const std::string& order = "problem", const std::string& sizes = "m=16 n=8 k=8") {
    v1::Problem problem = parse_problem("gemm dtype=bf16 " + sizes);
    problem.set_name(order);
    return problem;
  }

  static CompiledCandidate compiled(const std::string& order, int scratch_bytes = 0, size_t image_bytes = 0) {
    CompiledCandidate compiled;
    compiled.candidate.set_config(order);
    compiled.launch.set_scratch_bytes(scratch_bytes);
    compiled.cubins["key"] = std::make_shared<jit::Cubin>(jit::Cubin{"key", std::string(image_bytes, 'x')});
    return compiled;
  }

  static auto fails_as(v1::Failure::Kind kind, const std::string& words) {
    return testing::Throws<CandidateFailure>(
        testing::AllOf(testing::Property(&CandidateFailure::kind, kind),
                       testing::Property(&CandidateFailure::what, testing::HasSubstr(words))));
  }

  std::unique_ptr<Bench> opened() {
    auto bench = make_worker_bench(options_, {});
    bench->open(problem());
    return bench;
  }
};

TEST_F(WorkerBenchTest, ProbesInAProcessThatEnds) {
  const std::vector<Gpu> gpus = probe_gpus(options_);
  ASSERT_EQ(gpus.size(), 1);
  EXPECT_EQ(gpus[0].ordinal, 3);
  EXPECT_EQ(gpus[0].uuid, "GPU-3");
  EXPECT_EQ(gpus[0].device.name(), "fake");
  write("on-start", "lost");
  EXPECT_THAT([&] { probe_gpus(options_); }, throws_error(Code::kUnavailable, "the device is lost"));
}

TEST_F(WorkerBenchTest, StartsAtOnceAndCarriesEveryCall) {
  write("on-start", "wait");
  const auto bench = make_worker_bench(options_, {});
  ASSERT_TRUE(soon([&] { return !orders().empty(); }));
  write("go");

  const BenchCandidates offer = bench->open(problem());
  ASSERT_EQ(offer.candidates.size(), 1);
  EXPECT_EQ(offer.candidates[0].family(), "library");
  EXPECT_TRUE(offer.closed);
  EXPECT_EQ(bench->sample(compiled("good", 100, 5'000'000)), 5'000'116);
  EXPECT_EQ(bench->conditions().sm_clock_mhz(), 1980);
}

TEST_F(WorkerBenchTest, SendsALaunchOnceAProblemAndACubinOnceAProcess) {
  const auto bench = opened();
  bench->check(compiled("good", 100, 1000));
  EXPECT_EQ(bench->sample(compiled("good", 200, 2000)), 1116);
  bench->open(problem());
  EXPECT_EQ(bench->sample(compiled("good", 200, 2000)), 1216);
  EXPECT_THROW(bench->check(compiled("trap")), CandidateFailure);
  EXPECT_EQ(bench->sample(compiled("good", 200, 2000)), 2216);
}

TEST_F(WorkerBenchTest, WrongCandidateKeepsTheProcess) {
  const auto bench = opened();
  EXPECT_THAT([&] { bench->check(compiled("wrong")); }, fails_as(v1::Failure::KIND_WRONG, "d[1,2]"));
  bench->check(compiled("good"));
  EXPECT_EQ(workers().size(), 1);
}

TEST_F(WorkerBenchTest, TrapAbortAndHangEachCostOneCandidate) {
  options_.deadline = 1s;
  const auto bench = opened();
  EXPECT_THAT([&] { bench->check(compiled("trap")); }, fails_as(v1::Failure::KIND_CRASH, "illegal instruction"));
  EXPECT_THAT([&] { bench->sample(compiled("abort")); }, fails_as(v1::Failure::KIND_CRASH, "signal 6"));
  EXPECT_THAT([&] { bench->check(compiled("wait")); }, fails_as(v1::Failure::KIND_TIMEOUT, "1.0 s"));
  EXPECT_EQ(bench->sample(compiled("good")), 16);
  EXPECT_THAT(orders(), ElementsAre("problem", "trap", "problem", "abort", "problem", "wait", "problem", "good"));
  EXPECT_EQ(workers().size(), 4);
}

TEST_F(WorkerBenchTest, DeadlineGrowsWithTheProblem) {
  options_.deadline = 100ms;
  const auto bench = opened();
  EXPECT_THAT([&] { bench->check(compiled("slow")); }, fails_as(v1::Failure::KIND_TIMEOUT, ""));
  bench->open(problem("large", "m=16384 n=16384 k=16384"));
  EXPECT_NO_THROW(bench->check(compiled("slow")));
}

TEST_F(WorkerBenchTest, KillFromOutsideIsNotHeldAgainstACandidate) {
  const auto bench = opened();
  const pid_t idle = *workers().begin();
  kill(idle, SIGABRT);
  ASSERT_TRUE(soon([&] { return has_ended(idle); }));
  std::this_thread::sleep_for(100ms);  // Its other thread may hold the socket a moment longer.
  EXPECT_EQ(bench->sample(compiled("killed-once")), 16);
  EXPECT_THAT([&] { bench->check(compiled("killed")); }, throws_error(Code::kUnavailable, "killed from outside"));
}

TEST_F(WorkerBenchTest, LackOfMemoryAndALostDeviceAreErrors) {
  const auto bench = opened();
  EXPECT_THAT([&] { bench->open(problem("huge")); }, throws_error(Code::kResourceExhausted, "out of memory"));
  EXPECT_THAT([&] { bench->check(compiled("good")); }, throws_error(Code::kFailedPrecondition, "no problem is open"));
  bench->open(problem());
  EXPECT_EQ(workers().size(), 1);
  EXPECT_THAT([&] { bench->check(compiled("huge")); }, throws_error(Code::kResourceExhausted));
  EXPECT_THAT([&] { bench->check(compiled("lost")); }, throws_error(Code::kUnavailable));
  EXPECT_EQ(bench->sample(compiled("good")), 16);
}

TEST_F(WorkerBenchTest, FailureToRestartOrReopenIsAnError) {
  const auto bench = opened();
  EXPECT_THROW(bench->check(compiled("trap")), CandidateFailure);
  for (const char* moment : {"on-start", "on-open"}) {
    for (const char* order : {"abort", "trap", "huge"}) {
      write(moment, order);
      EXPECT_THROW(bench->check(compiled("good")), Error) << moment << ' ' << order;
    }
    write(moment, "fine");
  }
  EXPECT_EQ(bench->sample(compiled("good")), 16);
}

TEST_F(WorkerBenchTest, NamesAProgramThatDoesNotStart) {
  options_.program = folder_ / "absent";
  EXPECT_THAT([&] { opened(); }, throws_error(Code::kFailedPrecondition, "absent: No such file"));
  options_.program = "/bin/false";
  EXPECT_THAT([&] { opened(); }, throws_error(Code::kFailedPrecondition, "/bin/false did not start"));
}

TEST_F(WorkerBenchTest, WorkerInheritsNoLock) {
  write("lock");
  const int first = open((folder_ / "lock").c_str(), O_RDONLY);
  const int held = open((folder_ / "lock").c_str(), O_RDONLY);
  ASSERT_EQ(flock(held, LOCK_EX | LOCK_NB), 0);
  const auto bench = opened();
  close(held);
  EXPECT_EQ(flock(first, LOCK_EX | LOCK_NB), 0);
  close(first);
}

TEST_F(WorkerBenchTest, WorkerOutlivesTheThreadThatStartedIt) {
  std::unique_ptr<Bench> bench;
  std::thread([&] { bench = opened(); }).join();
  bench->check(compiled("good"));
  EXPECT_EQ(workers().size(), 1);
}

TEST_F(WorkerBenchTest, HungWorkerDiesWithItsServer) {
  options_.deadline = 1h;
  const pid_t server = fork();
  if (server == 0) {
    opened()->check(compiled("wait"));
    _exit(0);
  }
  EXPECT_TRUE(soon([&] { return orders().size() == 2; }));
  kill(server, SIGKILL);
  waitpid(server, nullptr, 0);
  ASSERT_EQ(workers().size(), 1);
  EXPECT_TRUE(soon([&] { return has_ended(*workers().begin()); }));
}

}  // namespace
}  // namespace warptune::tuner
