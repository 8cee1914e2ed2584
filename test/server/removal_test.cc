// ForgetProblems and PruneHistory.
#include "core/base/hash.h"
#include "server/store/snapshot.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class RemovalTest : public CustomTest {
 protected:
  v1::Result tune(const char* problem, const std::string& device = "") {
    v1::SubmitJobRequest request = job_of({problem});
    request.set_trials(3);
    request.set_device(device);
    return tuned(request);
  }

  v1::Removed forget(const std::string& line, const std::string& device = "", bool dry_run = false) {
    v1::ForgetProblemsRequest request;
    request.add_problems()->set_text(line);
    request.set_device(device);
    request.set_dry_run(dry_run);
    return service().forget_problems(request);
  }

  v1::Removed prune(double keep_seconds = 0) {
    v1::PruneHistoryRequest request;
    request.set_keep_seconds(keep_seconds);
    return service().prune_history(request);
  }

  v1::LookupResponse::Source source_of(const char* problem, const std::string& device = "") {
    return service().lookup(lookup_of(problem, device)).source();
  }
};

TEST_F(RemovalTest, AForgottenResultIsNeitherServedNorLentAndItsIdIsNotUsedAgain) {
  const char* nearby = "gemm m=17 n=256 k=256 dtype=bf16 b=col";
  tune(kSmall);
  const v1::Result last = tune(kSmall);
  ASSERT_EQ(source_of(nearby), v1::LookupResponse::SOURCE_NEAREST);
  EXPECT_EQ(forget(kSmall, "", /*dry_run=*/true).results(), 2);
  EXPECT_EQ(forget(kSmall, "a100").results(), 0);
  EXPECT_EQ(source_of(kSmall), v1::LookupResponse::SOURCE_EXACT);

  const v1::Removed removed = forget("GEMM k=256 n=256 m=16 dtype=bfloat16 b=col", "h100");
  EXPECT_EQ(removed.results(), 2);
  EXPECT_GE(removed.trials(), 6);
  EXPECT_EQ(source_of(kSmall), v1::LookupResponse::SOURCE_DEFAULT);
  EXPECT_EQ(source_of(nearby), v1::LookupResponse::SOURCE_DEFAULT);
  EXPECT_TRUE(service().get_job(1).results().empty());
  prune();
  stop();
  const v1::Result next = tune(kSmall);
  EXPECT_GT(next.id(), last.id());
  EXPECT_GT(next.job_id(), last.job_id());
  EXPECT_EQ(check_database(options.database).results, 1);
}

TEST_F(RemovalTest, ALineThatNoLongerParsesCanBeForgotten) {
  v1::Result result;
  result.set_problem("fft n=8");
  result.set_device("h100-sxm");
  Store(options.database).searches.add(result, {}, Outcome::kTuned);
  EXPECT_EQ(forget("fft n=8").results(), 1);
  EXPECT_THAT([&] { forget("fft n=8"); }, throws_error(Code::kInvalidArgument, "fft"));
}

TEST_F(RemovalTest, AKernelGoesWithItsLastResultAndTheFileShrinks) {
  const std::string data(3 << 20, 'x');
  v1::SubmitJobRequest request = job_with_data(data);
  tuned(request);
  request.mutable_problems(0)->set_text("custom kernel=k n=5");
  tuned(request);
  EXPECT_EQ(forget("custom kernel=k n=5").kernels(), 0);
  EXPECT_TRUE(service().store().kernels.has_file(sha256(data)));
  const v1::Removed removed = forget("custom kernel=k n=1000");
  EXPECT_EQ(removed.kernels(), 1);
  EXPECT_GT(removed.bytes(), 2 << 20);
  EXPECT_LT(
      std::filesystem::file_size(options.database) + std::filesystem::file_size(options.database.string() + "-wal"),
      1 << 20);
  EXPECT_THAT([&] { source_of("custom kernel=k n=1000"); }, throws_error(Code::kNotFound));
}

TEST_F(RemovalTest, PruningKeepsCurrentResultsWithAllThatTheyBuiltOn) {
  tuned(kernel_job("old"));
  tuned(kernel_job("new", 6));
  const v1::Result widened = tuned(kernel_job("new", 8));
  tune(kSmall);
  tune(kSmall);
  EXPECT_EQ(prune(3600).ByteSizeLong(), 0);
  const v1::Removed removed = prune();
  EXPECT_EQ(removed.results(), 2);
  EXPECT_EQ(removed.jobs(), 5);
  EXPECT_EQ(removed.kernels(), 1);
  EXPECT_FALSE(service().store().kernels.has_file(sha256("old")));
  EXPECT_EQ(trials_of(widened).size(), 8);
  EXPECT_TRUE(service().lookup(lookup_of("custom kernel=k n=1000")).has_time_us());
  EXPECT_TRUE(service().lookup(lookup_of(kSmall)).checked());
  EXPECT_THAT([&] { prune(-1); }, throws_error(Code::kInvalidArgument));
}

TEST_F(RemovalTest, PruningServesNoOlderRevisionAndNoWinnerThatFailedSince) {
  tuned(kernel_job("old"));
  const v1::Result winner = tune(kSmall);
  machine.check = [](auto&, auto&) { throw tuner::CandidateFailure(v1::Failure::KIND_WRONG, "it differs"); };
  run(kernel_job("new"));
  v1::SubmitJobRequest bench = job_of({kSmall});
  bench.set_kind(v1::JOB_KIND_BENCH);
  run(bench);
  EXPECT_EQ(prune().results(), 2);
  EXPECT_THAT([&] { source_of("custom kernel=k n=1000"); }, throws_error(Code::kNotFound, "has no result"));
  EXPECT_NE(service().lookup(lookup_of(kSmall)).config(), winner.own().candidate().config());
}

TEST_F(RemovalTest, ARunningJobKeepsItsResultsAndItsKernel) {
  std::atomic<bool> is_held = false, may_go_on = false;
  machine.check = [&](const v1::Problem& problem, auto&) {
    if (problem.has_custom()) is_held = true;
    if (problem.has_custom()) eventually([&] { return may_go_on.load(); });
  };
  v1::SubmitJobRequest request = job_of({kSmall});
  request.MergeFrom(job_with_data("data"));
  request.set_trials(2);
  const int64_t id = service().submit_job(request).id();
  ASSERT_TRUE(eventually([&] { return is_held.load(); }));
  EXPECT_THAT([&] { forget(kSmall); }, throws_error(Code::kFailedPrecondition, "has not ended"));
  EXPECT_EQ(forget("custom kernel=k n=1000").kernels() + prune().kernels(), 0);
  may_go_on = true;
  EXPECT_EQ(wait(id).results_size(), 2);
  EXPECT_TRUE(service().store().kernels.has_file(sha256("data")));
  EXPECT_EQ(source_of("custom kernel=k n=1000"), v1::LookupResponse::SOURCE_EXACT);
}

}  // namespace
}  // namespace warptune::server
