#include <cmath>

#include "server/lookup/nearest/place.h"
#include "server/lookup/nearest/summary.h"
#include "test/server/fixture.h"
#include "tuner/replay/archive.h"

namespace warptune::server {
namespace {

class NearestTest : public ServerFixture {
 protected:
  static std::string layer(int m) { return fmt::format("gemm m={} n=4096 k=4096 dtype=bf16 b=col", m); }

  /// A search in which the cost model was right about every kernel.
  [[nodiscard]] tuner::RecordedSearch searched(const std::string& text, int cubins = 12) const {
    tuner::RecordedSearch search{.problem = parse_problem(text)};
    for (const v1::Candidate& candidate : kernels::diverse_candidates(search.problem, h100, cubins, 1)) {
      v1::Trial& trial = search.trials.emplace_back();
      *trial.mutable_candidate() = candidate;
      trial.set_revision(kernels::revision_of(candidate));
      trial.mutable_timing()->set_median_us(candidate.predicted_us());
    }
    search.result.set_problem(search.problem.text());
    search.result.set_device(h100.name());
    search.result.set_timing_method(kTimingMethod);
    *search.result.mutable_own() = search.trials.front();
    return search;
  }

  void put(const tuner::RecordedSearch& search) {
    stop();
    Store(options.database).searches.add(search.result, search.trials, Outcome::kTuned);
  }

  v1::LookupResponse ask(const std::string& text, const std::string& device = "h100") {
    return service().lookup(lookup_of(text.c_str(), device));
  }

  [[nodiscard]] std::string cubin_of(const std::string& text, const std::string& family,
                                     const std::string& config) const {
    const v1::Problem problem = parse_problem(text);
    const kernels::Plan plan = kernels::make_plan(problem, h100, kernels::complete(problem, h100, family, config));
    return plan.launch.steps().rbegin()->kernel().cubin();
  }

  const v1::Device h100 = built_in("h100");
};

TEST(Place, OnlySizesMayDifferWithinAKind) {
  const auto kind = [](const std::string& rest) { return place_of(parse_problem("gemm " + rest)).kind; };
  const std::string usual = kind("m=64 n=256 k=512 dtype=bf16 b=col");
  EXPECT_EQ(kind("m=1 n=4096 k=64 dtype=bf16 b=col"), usual);
  EXPECT_EQ(kind("m=77 n=256 k=512 dtype=bf16 b=col a.strides=1024x1"), usual);
  for (const char* other :
       {"k=512 dtype=f16 b=col", "k=512 dtype=bf16", "k=511 dtype=bf16 b=col", "k=512 dtype=bf16 b=col a.offset=1",
        "k=512 dtype=bf16 b=col batch=2", "k=512 dtype=bf16 b=col epilogue=relu(acc)"})
    EXPECT_NE(kind(std::string("m=64 n=256 ") + other), usual) << other;
}

TEST_F(NearestTest, ASummarySurvivesItsText) {
  const tuner::RecordedSearch search = searched(layer(128));
  const SearchSummary summary = summarize(search.problem, h100, search.result, search.trials).value();
  EXPECT_GT(summary.kernels.size(), 3);
  EXPECT_EQ(format_summary(parse_summary(format_summary(summary), SIZE_MAX)), format_summary(summary));
  EXPECT_EQ(parse_summary(format_summary(summary), 3).kernels.size(), 3);
}

TEST_F(NearestTest, ACloseSizeCompilesNothing) {
  const tuner::RecordedSearch search = searched(layer(512));
  put(search);
  const v1::Candidate& winner = search.result.own().candidate();
  const std::string cubin = cubin_of(layer(512), winner.family(), winner.config());
  jit::CubinCache(options.cubin_cache).store({.key = cubin, .image = "image"});

  v1::LookupRequest request = lookup_of(layer(509).c_str(), "h100");
  request.mutable_capabilities()->set_launcher_level(1000);
  const v1::LookupResponse answer = service().lookup(request);
  EXPECT_EQ(answer.source(), v1::LookupResponse::SOURCE_NEAREST);
  EXPECT_EQ(answer.neighbour().problem(), search.problem.text());
  EXPECT_EQ(answer.neighbour().time_us(), winner.predicted_us());
  EXPECT_EQ(answer.launch().steps(0).kernel().cubin(), cubin);
  EXPECT_FALSE(answer.has_time_us() || answer.checked() || answer.shipped());
  EXPECT_EQ(machine.compiles, 0);

  std::filesystem::remove_all(options.cubin_cache);
  service().lookup(request);
  EXPECT_EQ(machine.compiles, 1);
}

TEST_F(NearestTest, ASizeThatSpillsIntoAnotherWaveGetsOtherTiles) {
  const tuner::RecordedSearch below = searched(layer(512));
  put(below);
  put(searched(layer(1024)));
  for (const int m : {520, 600, 700, 900}) {
    const v1::Problem problem = parse_problem(layer(m));
    EXPECT_LT(ask(layer(m)).predicted_us(), 1.05 * kernels::candidates(problem, h100).front().predicted_us()) << m;
  }
  const v1::Candidate& copied = below.result.own().candidate();
  EXPECT_LT(1.2 * ask(layer(520)).predicted_us(),
            kernels::complete(parse_problem(layer(520)), h100, copied.family(), copied.config()).predicted_us());
}

TEST_F(NearestTest, WhatWasMeasuredOutweighsTheCostModel) {
  tuner::RecordedSearch search = searched(layer(512));
  v1::Trial& surprise = search.trials.at(3);
  surprise.mutable_timing()->set_median_us(0.8 * search.trials[0].timing().median_us());
  *search.result.mutable_own() = surprise;
  put(search);
  const v1::LookupResponse answer = ask(layer(509));
  EXPECT_EQ(cubin_of(layer(509), answer.family(), answer.config()),
            cubin_of(layer(512), surprise.candidate().family(), surprise.candidate().config()));
}

TEST_F(NearestTest, OnlyNeighboursThatWereTimedAsTheClosestCount) {
  tuner::RecordedSearch chained = searched(layer(512));
  chained.result.clear_timing_method();
  put(chained);
  put(searched(layer(256)));
  EXPECT_TRUE(ask(layer(500)).stale());
  EXPECT_FALSE(ask(layer(260)).stale());
  Neighbourhood neighbourhood(service().store(), service().devices(), service().results());
  for (const int m : {260, 500}) EXPECT_EQ(neighbourhood.around(parse_problem(layer(m)), h100).size(), 1) << m;
}

TEST_F(NearestTest, FarOrUnlikeProblemsLendNothing) {
  put(searched(layer(1)));
  EXPECT_EQ(ask(layer(2)).source(), v1::LookupResponse::SOURCE_NEAREST);
  EXPECT_EQ(ask(layer(2), "h200").neighbour().device(), h100.name());
  EXPECT_EQ(ask(layer(4096)).source(), v1::LookupResponse::SOURCE_DEFAULT);
  EXPECT_EQ(ask("gemm m=2 n=4096 k=4096 dtype=f16 b=col").source(), v1::LookupResponse::SOURCE_DEFAULT);
}

TEST_F(NearestTest, AKernelThatFailedACheckIsNotLent) {
  put(searched(layer(16)));
  const v1::LookupResponse first = ask(layer(15));
  tuner::RecordedSearch failed = searched(layer(7), 1);
  failed.trials[0].mutable_candidate()->set_config(first.config());
  failed.trials[0].mutable_failure()->set_kind(v1::Failure::KIND_WRONG);
  stop();
  Store(options.database).searches.add(failed.result, failed.trials, Outcome::kFailed);
  EXPECT_NE(ask(layer(15)).config(), first.config());
}

TEST_F(NearestTest, EveryOperationLends) {
  for (const char* pattern :
       {"conv n={} c=64 k=64 size=28x28 filter=3 pad=1 dtype=f16", "conv n={} c=64 k=256 size=28x28 filter=1 dtype=f16",
        "contract spec=bi,bi->b extents=b:{},i:512 dtype=f16",
        "conv n={} c=64 k=64 groups=64 size=28x28 filter=3 dtype=f16", "elementwise shape={}x4096 expr=x+y dtype=f32",
        "contract spec=bqd,bkd->bqk extents=b:{},q:128,k:128,d:64 dtype=f16",
        "gemm m={} n=512 k=512 hidden=2048 dtype=f16", "gemm m={} n=512 k=512 dtype=f32"}) {
    const tuner::RecordedSearch search = searched(fmt::format(fmt::runtime(pattern), 64), 3);
    put(search);
    EXPECT_EQ(ask(fmt::format(fmt::runtime(pattern), 62)).neighbour().problem(), search.problem.text()) << pattern;
  }
}

// Only what the held-out search happened to time can be judged, and its knobs may differ.
TEST_F(NearestTest, RealSearchesPredictOneThatIsLeftOut) {
  const auto recording = tuner::Archive(shipped_measurements()).find("h200");
  std::vector<tuner::RecordedSearch> searches;
  for (tuner::RecordedSearch search : recording->searches) {
    if (!search.result.name().starts_with("llama8b")) continue;
    std::erase_if(search.trials, [](const v1::Trial& trial) {
      return !trial.has_timing() || kernels::is_library(trial.candidate().family());
    });
    for (v1::Trial& trial : search.trials) {
      std::vector<double> samples(trial.timing().samples_us().begin(), trial.timing().samples_us().end());
      std::ranges::sort(samples);
      trial.mutable_timing()->set_median_us(samples.at(samples.size() / 2));
    }
    std::ranges::sort(search.trials, {}, [](const v1::Trial& trial) { return trial.timing().median_us(); });
    *search.result.mutable_own() = search.trials.at(0);
    searches.push_back(std::move(search));
  }

  double log_ratios = 0;
  int judged = 0;
  for (const tuner::RecordedSearch& left_out : searches) {
    stop();
    options.database = folder / (left_out.result.name() + ".db");
    for (Store store(options.database); const tuner::RecordedSearch& other : searches) {
      if (&other != &left_out) store.searches.add(other.result, other.trials, Outcome::kTuned);
    }
    const v1::LookupResponse answer = ask(left_out.problem.text(), "h200");
    const std::string without_knobs = answer.config().substr(0, answer.config().find(",balance="));
    const auto timed = std::ranges::find_if(left_out.trials, [&](const v1::Trial& trial) {
      return trial.candidate().config().starts_with(without_knobs + ',');
    });
    if (timed == left_out.trials.end()) continue;
    ++judged;
    log_ratios += std::log(left_out.result.own().timing().median_us() / timed->timing().median_us());
  }
  ASSERT_GE(judged, 5);
  EXPECT_GT(std::exp(log_ratios / judged), 0.9);
}

TEST_F(NearestTest, ShippedWinnersLendUntilAJobBringsACloserResult) {
  const std::string winners = tuner::format_winners({.device = h100, .searches = {searched(layer(16))}});
  machine.shipped = {{"data/any.winners", winners}};
  machine.add_gpu("h100");
  EXPECT_TRUE(ask(layer(15)).shipped());
  run(job_of({layer(16).c_str()}));
  EXPECT_EQ(ask(layer(15)).source(), v1::LookupResponse::SOURCE_NEAREST);
  EXPECT_FALSE(ask(layer(15)).shipped());
  stop();
}

}  // namespace
}  // namespace warptune::server
