// What the server does for clients that compile or time their kernels themselves.
#include <set>

#include "test/built_in_device.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

v1::RecordTimingsRequest timings_of(std::initializer_list<const char*> problems, double median_us = 2) {
  v1::RecordTimingsRequest request;
  *request.mutable_device() = test::built_in("h100");
  for (const char* problem : problems) {
    v1::RecordTimingsRequest::Function& function = *request.add_functions();
    function.set_problem(problem);
    function.mutable_timing()->set_median_us(median_us);
    function.mutable_timing()->set_low_us(1);
    function.mutable_timing()->set_high_us(3);
  }
  return request;
}

TEST_F(CustomTest, AJobForTrialsAloneChangesNoAnswer) {
  v1::SubmitJobRequest round = kernel_job("source", 30);
  round.set_trials_only(true);
  round.set_fresh(true);
  EXPECT_EQ(trials_of(tuned(round)).size(), 30);
  EXPECT_THAT([&] { answer_for(round); }, throws_error(Code::kNotFound, ""));
  const std::string winner = tuned(kernel_job("source", 1)).own().candidate().config();
  ASSERT_NE(tuned(round).own().candidate().config(), winner);
  EXPECT_EQ(answer_for(round).config(), winner);
}

TEST_F(CustomTest, ARoundOfOtherVariantsLeavesTheWinnerServed) {
  v1::SubmitJobRequest job = triton_job("cubin", std::string(4000, 'x'));
  tuned(job);
  job.set_trials_only(true);
  definition_in(job).mutable_variants(0)->set_config("B=2");
  tuned(job);
  EXPECT_EQ(service().lookup(lookup_of("custom kernel=t n=1000")).config(), "B=1");
}

TEST_F(CustomTest, ProposalsAreNewAndLeadToTheFastest) {
  v1::ProposeConfigsRequest request;
  std::map<std::string, double> times;
  for (int a = 0; a < 20; ++a) {
    for (int b = 0; b < 20; ++b) {
      request.add_configs(fmt::format("A={},B={}", a, b));
      times[*request.configs().rbegin()] = a + b > 32 ? 0 : 10 + (a - 13) * (a - 13) + (b - 6) * (b - 6);
    }
  }
  const auto try_out = [&](int count) {
    request.set_count(count);
    const v1::ProposeConfigsResponse proposed = service().propose_configs(request);
    for (const std::string& config : proposed.configs())
      EXPECT_TRUE(request.mutable_times_us()->insert({config, times.at(config)}).second) << config;
    return proposed.configs_size();
  };
  for (int round = 0; round < 4; ++round) EXPECT_EQ(try_out(16), 16);
  EXPECT_TRUE(request.times_us().contains("A=13,B=6"));
  EXPECT_EQ(try_out(256), 256);
  EXPECT_EQ(try_out(256), 400 - 64 - 256);
  EXPECT_EQ(try_out(1), 0);
  EXPECT_THAT([&] { try_out(257); }, throws_error(Code::kInvalidArgument, "1 to 256"));
}

TEST_F(CustomTest, AFunctionsTimeIsKeptAndNeverServed) {
  service().record_timings(timings_of({"custom kernel=f function=a"}, 1.5));
  const v1::Job job = service().record_timings(timings_of({"custom kernel=f function=a"}, 2.5));
  EXPECT_EQ(job.state(), v1::Job::STATE_DONE);
  stop();
  const v1::ListResultsResponse listed = service().list_results({});
  ASSERT_EQ(listed.results_size(), 1);
  EXPECT_EQ(listed.results(0).own().timing().median_us(), 2.5);
  EXPECT_FALSE(listed.results(0).stale());
  EXPECT_THAT([&] { service().lookup(lookup_of("custom kernel=f function=a")); }, throws_error(Code::kNotFound, ""));
}

TEST_F(CustomTest, BadTimesAreRefusedWhole) {
  v1::SubmitJobRequest job = kernel_job("source");
  job.mutable_problems(0)->set_text("custom kernel=k function=a n=1000");
  (*definition_in(job).mutable_sizes())["function"] = "";
  tuned(job);
  const char* const good = "custom kernel=f function=a";
  for (const auto& [request, words] : std::initializer_list<std::pair<v1::RecordTimingsRequest, const char*>>{
           {timings_of({}), "0 functions"},
           {timings_of({good, "gemm m=8 n=8 k=8 dtype=f16"}), "names no function"},
           {timings_of({good, good}), "is taken"},
           {timings_of({good, "custom kernel=k function=a n=1000"}), "is taken"},
           {timings_of({good}, -1), ""}}) {
    EXPECT_THAT([&] { service().record_timings(request); }, throws_error(Code::kInvalidArgument, words));
  }
  EXPECT_EQ(service().list_results({}).results_size(), 1);
}

}  // namespace
}  // namespace warptune::server
