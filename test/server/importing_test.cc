#include <cmath>

#include "kernels/catalog/least_time.h"
#include "server/base/ticker.h"
#include "server/results/importing/checks.h"
#include "test/library_candidate.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

using Verdicts = v1::ImportResultsResponse;

class ImportingTest : public ServerFixture {
 protected:
  ImportingTest() {
    const v1::Problem problem = parse_problem(kSmall);
    const v1::Device h100 = built_in("h100");
    result.set_problem(kSmall);
    result.set_device("H100");
    result.set_measured_unix_ms(1000);
    result.set_timing_method(kTimingMethod);
    v1::Trial& own = *result.mutable_own();
    *own.mutable_candidate() = kernels::candidates(problem, h100).at(2);
    own.set_revision(kernels::revision_of(own.candidate()));
    own.set_launch_digest(kernels::digest_of(kernels::make_plan(problem, h100, own.candidate()).launch));
    own.mutable_timing()->set_median_us(7);
  }

  Verdicts::Entry send(const v1::Result& sent, bool replace = false) {
    v1::ImportResultsRequest request;
    *request.add_results() = sent;
    request.set_replace(replace);
    request.set_client("ada@lab");
    return service().import_results(request).entries().at(0);
  }

  [[nodiscard]] v1::Result timed(double us, int64_t unix_ms) const {
    v1::Result other = result;
    other.mutable_own()->mutable_timing()->set_median_us(us);
    other.set_measured_unix_ms(unix_ms);
    return other;
  }

  v1::LookupResponse ask() { return service().lookup(lookup_of(kSmall, "h100")); }

  v1::Result result;
};

TEST_F(ImportingTest, AResultIsServedButNeverAsChecked) {
  *result.mutable_library()->mutable_candidate() = test::library_candidate(1);
  result.mutable_library()->mutable_timing()->set_median_us(8);
  EXPECT_EQ(send(result).verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(ask().source(), v1::LookupResponse::SOURCE_EXACT);
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_FALSE(ask().checked());
  EXPECT_EQ(send(result, /*replace=*/true).verdict(), Verdicts::VERDICT_UNCHANGED);
  EXPECT_EQ(service().list_results({}).results().at(0).id(), 1);
}

TEST_F(ImportingTest, ANewerOrBetterResultStaysUnlessItIsToBeReplaced) {
  send(result);
  EXPECT_THAT(send(timed(6, 999)).reason(), HasSubstr("is newer:"));
  EXPECT_THAT(send(timed(8, 1001)).reason(), HasSubstr("is better:"));
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_EQ(send(timed(6, 1001)).verdict(), Verdicts::VERDICT_REPLACED);
  EXPECT_EQ(send(timed(9, 1), /*replace=*/true).verdict(), Verdicts::VERDICT_REPLACED);
  EXPECT_EQ(ask().time_us(), 9);
}

TEST_F(ImportingTest, AChainedTimeNeverDefeatsAnother) {
  v1::Result chained = timed(5, 2000);
  chained.clear_timing_method();
  send(chained);
  EXPECT_TRUE(ask().stale());
  EXPECT_EQ(send(result).verdict(), Verdicts::VERDICT_REPLACED);
  EXPECT_THAT(send(chained).reason(), HasSubstr("chained"));
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_EQ(send(chained, /*replace=*/true).verdict(), Verdicts::VERDICT_REPLACED);
}

TEST_F(ImportingTest, AnOlderRevisionMayLackAParameterAndIsStale) {
  std::string& config = *result.mutable_own()->mutable_candidate()->mutable_config();
  config.resize(config.rfind(','));
  result.mutable_own()->set_revision("older");
  EXPECT_EQ(send(result).verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_TRUE(ask().stale());
}

TEST_F(ImportingTest, EachInvalidResultIsRefusedWithItsReason) {
  v1::ImportResultsRequest request;
  std::vector<std::string> reasons;
  const auto add = [&](const char* reason) -> v1::Result& {
    reasons.emplace_back(reason);
    return *request.add_results() = result;
  };
  add("m=").set_problem("gemm n=1 k=1 dtype=f16");
  add("needs its code").set_problem("custom kernel=scale n=4");
  add("does not fit").set_problem("gemm m=16 n=256 k=256 dtype=f64");
  add("unknown device").set_device("h999");
  add("timing method").set_timing_method(static_cast<v1::TimingMethod>(2));
  add("no device").clear_device();
  add("no configuration").clear_own();
  add("leaves").mutable_own()->mutable_candidate()->set_config("tile_m=64");
  add("unknown kernel family").mutable_own()->mutable_candidate()->set_family("cublaslt");
  add("no library").mutable_library()->CopyFrom(result.own());
  add("not above 0").mutable_own()->mutable_timing()->set_median_us(NAN);
  add("interval").mutable_own()->mutable_timing()->set_low_us(8);
  add("future").set_measured_unix_ms(INT64_MAX);
  add("future").set_measured_unix_ms(unix_ms_now() + 12 * 3600 * 1000);
  add("cost of a launch").mutable_own()->mutable_timing()->set_median_us(0.007);
  add("cost of a launch").mutable_own()->mutable_timing()->set_low_us(0.007);
  add("over an hour").mutable_own()->mutable_timing()->set_median_us(INFINITY);
  add("no GPU draws").mutable_own()->set_joules(1e-9);
  add("no joules").set_problem(std::string(kSmall) + " objective=energy");
  add("conditions").mutable_conditions()->set_copy_us(NAN);
  add("control characters").set_driver("\xC2\x9B");
  add("control characters").set_device("\x1B[2J");
  const auto add_library = [&](const char* reason, const char* problem, const char* family, const std::string& config) {
    v1::Result& added = add(reason);
    added.set_problem(problem);
    *added.mutable_library()->mutable_timing() = result.own().timing();
    added.clear_own();
    v1::Candidate& candidate = *added.mutable_library()->mutable_candidate();
    candidate.set_family(family);
    candidate.set_config(config);
    candidate.set_library_version(candidate.family() == "cudnn" ? 91400 : 130100);
  };
  const std::string usual =
      "algo=66,tile=312,split_k=2,reduction=2,swizzle=0,custom=1,stages=35,inner=0,cluster=3,workspace=0";
  for (const std::string wrong : {"algo=9999", "algo=-1", "tile=635", "split_k=777", "reduction=3", "reduction=4",
                                  "swizzle=2", "stages=39", "inner=5", "cluster=52", "tile=4294967608"}) {
    std::string config = usual;
    const size_t start = config.find(wrong.substr(0, wrong.find('=')));
    add_library(wrong.c_str(), kSmall, "cublaslt", config.replace(start, config.find(',', start) - start, wrong));
  }
  add_library("no key 'turbo'", kSmall, "cublaslt", usual + ",turbo=1");
  const char* conv = "conv n=1 c=8 k=8 size=8x8 filter=3 dtype=f16";
  add_library("engine=9999", conv, "cudnn", "engine=9999,workspace=0");
  add_library("no key 'knob99'", conv, "cudnn", "engine=1,knob99=1,workspace=0");
  add_library("arithmetic peak", "gemm m=2048 n=2048 k=2048 dtype=bf16 b=col", "cublaslt", usual);
  add_library("arithmetic peak", "gemm m=1024 n=1024 k=512 dtype=f32 b=col", "cublaslt", usual);
  add_library("bandwidth", "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", "cublaslt", usual);
  *request.add_results() = result;

  const Verdicts response = service().import_results(request);
  for (int n = 0; n < std::ssize(reasons); ++n) {
    EXPECT_EQ(response.entries(n).verdict(), Verdicts::VERDICT_REFUSED) << reasons[n];
    EXPECT_THAT(response.entries(n).reason(), HasSubstr(reasons[n]));
  }
  EXPECT_EQ(response.entries().rbegin()->verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(service().list_results({}).results_size(), 1);
}

TEST_F(ImportingTest, AnImportIsLabelledWhereverItIsServed) {
  send(result);
  EXPECT_EQ(service().list_results({}).results().at(0).imported_by(), "ada@lab");
  EXPECT_TRUE(ask().imported());
  EXPECT_TRUE(service().lookup(lookup_of(kSmall, "h200")).imported());
  const v1::LookupResponse nearby = service().lookup(lookup_of("gemm m=17 n=256 k=256 dtype=bf16 b=col", "h100"));
  EXPECT_EQ(nearby.source(), v1::LookupResponse::SOURCE_NEAREST);
  EXPECT_TRUE(nearby.imported());
}

TEST_F(ImportingTest, AWinnerThatWasCheckedHereStaysUnlessItIsToBeReplaced) {
  machine.add_gpu("h100");
  v1::SubmitJobRequest job = job_of({kSmall});
  job.set_trials(2);
  run(job);
  const v1::Result faster = timed(2, unix_ms_now() + 1000);
  EXPECT_THAT(send(faster).reason(), HasSubstr("checked itself"));
  EXPECT_TRUE(ask().checked());
  EXPECT_FALSE(ask().imported());
  EXPECT_EQ(send(faster, /*replace=*/true).verdict(), Verdicts::VERDICT_REPLACED);
  EXPECT_FALSE(ask().checked());
}

TEST_F(ImportingTest, AFastClockPinsNoResult) {
  EXPECT_EQ(send(timed(7, unix_ms_now() + 600'000)).verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(send(timed(5, unix_ms_now())).verdict(), Verdicts::VERDICT_REPLACED);
}

TEST_F(ImportingTest, OneImpossibleTrialRefusesItsResult) {
  v1::ImportResultsRequest request;
  *request.add_results() = result;
  *request.add_trials()->add_trials() = timed(0.007, 0).own();
  EXPECT_THAT(service().import_results(request).entries(0).reason(), HasSubstr("trial 1 of its search"));
  EXPECT_TRUE(service().list_results({}).results().empty());
}

TEST_F(ImportingTest, OnlyAPossibleDeviceWithAValidResultIsLearnt) {
  const auto reason_with = [&](const std::string& name, const std::function<void(v1::Device&)>& change) {
    v1::ImportResultsRequest request;
    (*request.add_results() = result).set_device(name);
    v1::Device& device = *request.add_devices() = built_in("h100");
    device.set_name(name);
    change(device);
    (*request.add_devices() = built_in("a100")).set_name("unused");
    return service().import_results(request).entries(0).reason();
  };
  EXPECT_THAT(reason_with("new", [](v1::Device& device) { device.set_sm_count(100'000); }), HasSubstr("sm_count"));
  EXPECT_THAT(reason_with("new", [](v1::Device& device) { device.set_memory_gb_per_s(NAN); }), HasSubstr("gb_per_s"));
  EXPECT_THAT(reason_with("new", [](v1::Device& device) { device.set_product("\x1B]0;"); }), HasSubstr("control"));
  EXPECT_TRUE(service().store().devices.all().empty());
  EXPECT_EQ(reason_with("h100-sxm", [](v1::Device& device) { device.set_sm_count(1); }), "");
  EXPECT_EQ(service().store().devices.find("h100-sxm")->sm_count(), 132);
  EXPECT_EQ(reason_with("new", [](v1::Device&) {}), "");
  EXPECT_EQ(service().store().devices.all().size(), 2);
}

TEST(ImportChecks, NoShippedResultOrTrialIsRefused) {
  const tuner::Archive archive(shipped_measurements());
  int trial_count = 0;
  for (const tuner::Recording& winners : tuner::load_winners(shipped_measurements())) {
    EXPECT_NO_THROW(check_device(winners.device));
    const auto recording = archive.find(winners.device.name());
    ASSERT_EQ(recording->searches.size(), winners.searches.size());
    for (size_t n = 0; n < winners.searches.size(); ++n) {
      ASSERT_EQ(recording->searches[n].problem.text(), winners.searches[n].problem.text());
      v1::ImportResultsRequest::Trials trials;
      for (v1::Trial trial : recording->searches[n].trials) {
        if (trial.has_timing()) trial.mutable_timing()->set_median_us(std::ranges::min(trial.timing().samples_us()));
        *trials.add_trials() = trial;
      }
      EXPECT_NO_THROW(trial_count +=
                      std::ssize(checked_search(winners.searches[n].result, trials, winners.device).trials))
          << winners.searches[n].problem.text();
      // The bound is tight enough for a time in milliseconds.
      EXPECT_LT(winner_of(winners.searches[n].result).timing().median_us() / 1000,
                kernels::least_time(winners.searches[n].problem, winners.device).us);
    }
  }
  EXPECT_GT(trial_count, 10'000);
}

TEST(ImportChecks, WorkThatMayBeSkippedIsNotCounted) {
  const auto least_us = [](const std::string& line) {
    return kernels::least_time(parse_problem(line), built_in("h100")).us;
  };
  const std::string product = "gemm m=4096 n=4096 k=4096 dtype=bf16";
  EXPECT_NEAR(least_us(product), 122.3, 0.1);  // 137.4 GFLOP, at 5% over 1,070 TFLOP/s.
  EXPECT_LT(least_us(product + " epilogue=\"where(i == j, acc, 0)\""), least_us(product) / 10);
  EXPECT_EQ(least_us("gemm m=0 n=4096 k=4096 dtype=bf16"), 0);
  const std::string conv = "conv n=4096 c=512 k=512 dtype=f16 ";
  EXPECT_LE(least_us(conv + "size=1x1 filter=3 pad=1"), least_us(conv + "size=1x1 filter=1"));
  EXPECT_LE(least_us(conv + "size=8x8 filter=1 stride=8"), least_us(conv + "size=1x1 filter=1"));
  const std::string square = "elementwise shape=4096x4096 dtype=f32 expr=";
  EXPECT_DOUBLE_EQ(3 * least_us(square + "\"where(i == j, x, 0)\""), least_us(square + "\"x + y\""));
}

}  // namespace
}  // namespace warptune::server
