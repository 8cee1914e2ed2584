#include "tuner/search/search.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "test/library_candidate.h"
#include "test/throws_error.h"
#include "test/tuner/search/fakes.h"

namespace warptune::tuner {
namespace {

using test::throws_error;
using testing::Each;

bool same(const v1::Candidate& a, const v1::Candidate& b) { return identity_of(a) == identity_of(b); }

/// The bench offers six own kernels with cubins of their own, and no others. They take 10, 11, ... 15 us.
class Searching : public testing::Test {
 protected:
  Searching() {
    bench.offer = {own, true};
    bench.time_of = [this](const v1::Candidate& candidate, int) { return usual_us(candidate); };
  }

  [[nodiscard]] double usual_us(const v1::Candidate& candidate) const {
    const auto place = std::ranges::find(own, identity_of(candidate), identity_of);
    return 10 + static_cast<double>(place - own.begin());
  }

  v1::Candidate offer_library(uint32_t algorithm) {
    return bench.offer.candidates.emplace_back(test::library_candidate(algorithm));
  }

  /// Makes one candidate take another time, by the count of its earlier samples.
  void set_time(const v1::Candidate& special, const std::function<double(int)>& time) {
    bench.time_of = [special, time, others = bench.time_of](const v1::Candidate& candidate, int earlier) {
      return same(candidate, special) ? time(earlier) : others(candidate, earlier);
    };
  }
  void set_time(const v1::Candidate& special, double us) {
    set_time(special, [us](int) { return us; });
  }

  std::string cubin_of(const v1::Candidate& candidate) {
    return jit::key_of(kernels::make_plan(problem, bench.model, candidate).sources.back());
  }

  const v1::Result& run() {
    bench.checks.clear();
    bench.samples.clear();
    outcome = search(problem, options, bench, compiler);
    return outcome.result;
  }

  [[nodiscard]] v1::Trial trial_of(const v1::Candidate& candidate) const {
    const auto found =
        std::ranges::find_if(outcome.trials, [&](const v1::Trial& each) { return same(each.candidate(), candidate); });
    return found == outcome.trials.end() ? v1::Trial() : *found;
  }

  [[nodiscard]] std::string winner() const { return outcome.result.own().candidate().config(); }

  v1::Problem problem = parse_problem("gemm m=512 n=1024 k=2048 dtype=bf16 b=col name=layer");
  ScriptedBench bench;
  ScriptedCompiler compiler;
  std::vector<v1::Candidate> own = kernels::diverse_candidates(problem, bench.model, 6, 1);
  SearchOptions options{.budget = std::chrono::hours(1)};
  SearchOutcome outcome;
};

TEST_F(Searching, AStoredWinnerLosesOnlyByMoreThanTheNoise) {
  const v1::Candidate first = offer_library(1), second = offer_library(2);
  options.incumbents = {own[4], second};
  set_time(first, 20);
  set_time(second, 20.1);
  set_time(own[4], 10.05);
  EXPECT_TRUE(same(run().own().candidate(), own[4]));
  EXPECT_EQ(outcome.result.own().timing().median_us(), 10.05);
  EXPECT_TRUE(same(outcome.result.library().candidate(), second));

  set_time(own[4], [](int earlier) { return earlier % 3 == 0 ? 9.9 : 10.4; });
  EXPECT_TRUE(same(run().own().candidate(), own[4]));

  set_time(second, 21);
  set_time(own[4], 10.2);
  EXPECT_TRUE(same(run().own().candidate(), own[0]));
  EXPECT_TRUE(same(outcome.result.library().candidate(), first));
}

TEST_F(Searching, AStoredCustomWinnerDefendsItsPlaceThoughABuiltInKernelIsFaster) {
  v1::Problem custom = parse_problem("custom kernel=k");
  v1::Kernel& kernel = *custom.mutable_custom()->mutable_definition();
  kernel.set_reference_problem(problem.text());
  (*kernel.mutable_files())["k.cu"] = std::string(64, 'a');
  kernel.add_parameters()->set_name("P");
  for (const char* value : {"1", "2"}) kernel.mutable_parameters(0)->add_values(value);
  v1::Kernel::Call& call = *kernel.mutable_call();
  call.set_source("k.cu");
  call.set_entry("k");
  call.add_grid("1");
  call.add_block("P");
  call.add_arguments()->set_buffer("d");
  custom = spec::bind(custom);

  options.rival = own[0];
  options.incumbents = {kernels::complete(custom, bench.model, "", "P=2")};
  bench.offer = {};
  bench.time_of = [](const v1::Candidate& candidate, int) {
    return candidate.config() == "P=1" ? 10 : candidate.config() == "P=2" ? 10.05 : 5;
  };
  const v1::Result result = search(custom, options, bench, compiler).result;
  ASSERT_EQ(result.rivals_size(), 1);
  EXPECT_EQ(result.own().candidate().config(), "P=2");
}

TEST_F(Searching, TheChainedTimeOnlyBreaksATie) {
  bench.chained_time_of = [&](const v1::Candidate& candidate) { return same(candidate, own[1]) ? 5 : 9; };
  set_time(own[1], 10.2);
  EXPECT_TRUE(same(run().own().candidate(), own[0]));
  set_time(own[1], 10.02);
  EXPECT_TRUE(same(run().own().candidate(), own[1]));
  EXPECT_EQ(outcome.result.own().timing().median_us(), 10.02);

  bench.chained_time_of = [&](const v1::Candidate& candidate) {
    if (same(candidate, own[0])) throw CandidateFailure(v1::Failure::KIND_WRONG, "it races");
    return 20;
  };
  EXPECT_TRUE(same(run().own().candidate(), own[1]));
  EXPECT_EQ(trial_of(own[0]).failure().reason(), "it races");
}

TEST_F(Searching, EveryFamilyThatFitsIsTriedHoweverSlowItIsPredictedToBe) {
  bench.offer = {};
  bench.time_of = [](const v1::Candidate& candidate, int) { return candidate.family() == "portable_gemm" ? 5 : 10; };
  ASSERT_EQ(std::ranges::count(kernels::diverse_candidates(problem, bench.model, 20, 1), "portable_gemm",
                               &v1::Candidate::family),
            0);
  EXPECT_EQ(run().own().candidate().family(), "portable_gemm");
}

TEST_F(Searching, ALibrarysAlgorithmThatHangsIsNotTriedWithOtherSettings) {
  const v1::Candidate hanging = offer_library(1), sound = offer_library(2);
  v1::Candidate alike = hanging;
  alike.set_config(hanging.config().substr(0, hanging.config().rfind('=')) + "=256");
  bench.offer.candidates.push_back(alike);
  bench.on_check = [&](const v1::Candidate& candidate) {
    if (same(candidate, hanging)) throw CandidateFailure(v1::Failure::KIND_TIMEOUT, "no answer");
  };
  EXPECT_TRUE(same(run().library().candidate(), sound));
  EXPECT_FALSE(bench.checks.contains(identity_of(alike)));

  bench.on_check = [](const v1::Candidate&) {};
  run();
  EXPECT_TRUE(bench.checks.contains(identity_of(alike)));
}

TEST_F(Searching, AFinalOnASharedGpuIsRunAgainOrMarked) {
  options.retry_delay = {};
  set_time(own[0], [&](int) { return bench.shared_readings > 0 ? 10.5 : 10; });
  bench.shared_readings = 2;
  EXPECT_FALSE(run().conditions().shared());
  EXPECT_EQ(outcome.result.own().timing().median_us(), 10);
  bench.shared_readings = 3;
  EXPECT_TRUE(run().conditions().shared());
}

TEST_F(Searching, SlowLaunchesLeaveRoomForTheClosingRaces) {
  options.budget = std::chrono::seconds(10);
  bench.time_of = [](const v1::Candidate&, int) { return 500'000.0; };
  EXPECT_EQ(run().tried(), 1);
  options.budget = std::chrono::seconds(60);
  EXPECT_EQ(run().tried(), own.size());
}

TEST_F(Searching, APairRacesItsTwoTunedLaunches) {
  problem = parse_problem("gemm m=65536 k=256 hidden=128 n=256 dtype=bf16");
  bench.offer = {};
  for (const bool fusion_wins : {true, false}) {
    // Each product is fastest with a knob that the cost model would not turn.
    bench.time_of = [&](const v1::Candidate& candidate, int) -> double {
      if (candidate.family() == "hopper_gemm_chain") return fusion_wins ? 10 : 30;
      const std::string& config = candidate.config();
      return config.find("handoff=40") == std::string::npos ? 40 : 20;
    };
    const v1::Candidate winner = run().own().candidate();
    EXPECT_EQ(winner.family(), fusion_wins ? "hopper_gemm_chain" : "hopper_gemm+hopper_gemm");
    if (fusion_wins) continue;
    EXPECT_THAT(winner.config(), testing::HasSubstr("first.handoff=40"));
    EXPECT_THAT(winner.config(), testing::HasSubstr("second.handoff=40"));
  }
}

TEST_F(Searching, FindsTheFastestAndDescribesIt) {
  set_time(own[4], 5);
  const v1::Result& result = run();
  EXPECT_EQ(winner(), own[4].config());
  EXPECT_EQ(result.own().timing().median_us(), 5);
  EXPECT_EQ(result.own().revision(), kernels::revision_of(own[4]));
  EXPECT_EQ(result.own().launch_digest(), kernels::digest_of(kernels::make_plan(problem, bench.model, own[4]).launch));
  EXPECT_EQ(result.own().resources().registers(), 96);
  EXPECT_FALSE(result.has_library());
  EXPECT_FALSE(result.tie());
  EXPECT_EQ(result.tried(), 6);
  EXPECT_EQ(result.failed(), 0);
  EXPECT_EQ(result.problem(), problem.text());
  EXPECT_EQ(result.name(), "layer");
  EXPECT_EQ(result.device(), "h100-sxm");
  EXPECT_EQ(result.flops(), 2.0 * 512 * 1024 * 2048);
  EXPECT_EQ(result.conditions().sm_clock_mhz(), 1234);
  EXPECT_THAT(bench.checks, testing::AllOf(testing::SizeIs(6), Each(testing::Pair(testing::_, 1))));
}

TEST_F(Searching, FindsTheFastestThroughNoiseAndDrift) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    double warmth = 1;
    bench.time_of = [&](const v1::Candidate& candidate, int) {
      warmth *= 1.001;
      return (same(candidate, own[5]) ? 9.5 : usual_us(candidate)) * warmth *
             std::uniform_real_distribution(0.99, 1.01)(random);
    };
    run();
    EXPECT_EQ(winner(), own[5].config()) << "seed " << seed;
  }
}

TEST_F(Searching, SpendsFewSamplesOnTheClearlySlower) {
  run();
  EXPECT_LT(3 * bench.samples[identity_of(own[4])], bench.samples[identity_of(own[0])]);
}

TEST_F(Searching, KeepsTheBestOwnKernelWhenTheLibraryWins) {
  set_time(offer_library(1), 8);
  const v1::Candidate fastest = offer_library(2);
  set_time(fastest, 7);
  const v1::Result& result = run();
  EXPECT_EQ(result.library().candidate().config(), fastest.config());
  EXPECT_EQ(result.library().timing().median_us(), 7);
  EXPECT_TRUE(result.library().finalist());
  EXPECT_EQ(winner(), own[0].config());
}

TEST_F(Searching, ACandidateThatFailsItsCheckIsNeverTimedAndCostsOnlyItself) {
  for (const auto kind : {v1::Failure::KIND_WRONG, v1::Failure::KIND_CRASH, v1::Failure::KIND_TIMEOUT}) {
    bench.on_check = [&](const v1::Candidate& candidate) {
      if (same(candidate, own[0])) throw CandidateFailure(kind, "d[3,4] is off");
    };
    const v1::Result& result = run();
    EXPECT_EQ(winner(), own[1].config());
    EXPECT_EQ(result.tried(), 6);
    EXPECT_EQ(result.failed(), 1);
    EXPECT_EQ(trial_of(own[0]).failure().kind(), kind);
    EXPECT_EQ(trial_of(own[0]).failure().reason(), "d[3,4] is off");
    EXPECT_FALSE(bench.samples.contains(identity_of(own[0])));
  }
}

TEST_F(Searching, TheFastestDoesNotWinIfItCrashesAtAnySample) {
  run();
  const int samples = bench.samples[identity_of(own[0])];
  ASSERT_GT(samples, 6);
  for (int fatal = 0; fatal < samples; ++fatal) {
    set_time(own[0], [fatal](int earlier) {
      if (earlier == fatal) throw CandidateFailure(v1::Failure::KIND_CRASH, "illegal address");
      return 10.0;
    });
    const v1::Result& result = run();
    EXPECT_EQ(winner(), own[1].config()) << "sample " << fatal;
    EXPECT_EQ(result.own().timing().median_us(), 11);
    EXPECT_EQ(result.failed(), 1);
    EXPECT_EQ(trial_of(own[0]).failure().kind(), v1::Failure::KIND_CRASH);
  }
}

TEST_F(Searching, ACubinWithADefectIsNeverRun) {
  compiler.is_defective = [bad = cubin_of(own[0])](const std::string& key) { return key == bad; };
  run();
  EXPECT_EQ(winner(), own[1].config());
  EXPECT_EQ(trial_of(own[0]).failure().kind(), v1::Failure::KIND_COMPILE);
  EXPECT_EQ(trial_of(own[0]).failure().reason(), "it spills");
  EXPECT_FALSE(bench.checks.contains(identity_of(own[0])));
}

TEST_F(Searching, HasNoWinnerIfNothingPasses) {
  offer_library(1);
  bench.on_check = [](auto&) { throw CandidateFailure(v1::Failure::KIND_WRONG, "off"); };
  const v1::Result& result = run();
  EXPECT_FALSE(result.has_own() || result.has_library());
  EXPECT_EQ(result.failed(), 7);
}

TEST_F(Searching, LackOfMemoryEndsTheSearch) {
  bench.on_check = [](auto&) { throw Error(Code::kResourceExhausted, "out of memory"); };
  EXPECT_THAT([&] { run(); }, throws_error(Code::kResourceExhausted, "out of memory"));
  EXPECT_EQ(bench.checks.size(), 1);
}

TEST_F(Searching, TheStoredTimeIsNotTheLuckyDraw) {
  set_time(own[0], [](int earlier) { return earlier < 2 ? 3.0 : 10.0; });
  const v1::Result& result = run();
  EXPECT_TRUE(result.own().finalist());
  EXPECT_GE(result.own().timing().samples_us_size(), 6);
  EXPECT_THAT(result.own().timing().samples_us(), Each(10));
  EXPECT_FALSE(trial_of(own[5]).finalist());
}

TEST_F(Searching, ALuckyStartDoesNotWin) {
  set_time(own[5], [](int earlier) { return earlier < 2 ? 3.0 : 15.0; });
  run();
  EXPECT_EQ(winner(), own[0].config());
}

TEST_F(Searching, FinalistsTakeTurns) {
  const v1::Candidate library = offer_library(1);
  run();
  const std::set<std::string> last(bench.order.end() - 3, bench.order.end());
  EXPECT_THAT(last, testing::UnorderedElementsAre(identity_of(own[0]), identity_of(own[1]), identity_of(library)));
}

TEST_F(Searching, ARunnerUpWithinTheIntervalIsATie) {
  set_time(own[0], [](int earlier) { return 9.9 + 0.1 * (earlier % 3); });
  set_time(own[1], 10.05);
  const v1::Result& result = run();
  EXPECT_TRUE(result.tie());
  EXPECT_DOUBLE_EQ(result.own().timing().low_us(), 9.9);
  EXPECT_DOUBLE_EQ(result.own().timing().median_us(), 10);
  EXPECT_DOUBLE_EQ(result.own().timing().high_us(), 10.1);

  set_time(own[1], 10.15);
  EXPECT_FALSE(run().tie());
}

TEST_F(Searching, ASpentBudgetEndsTheTrialsOnceAnOwnKernelHasPassed) {
  options.budget = {};
  offer_library(1);
  std::ranges::rotate(bench.offer.candidates, bench.offer.candidates.end() - 1);
  bench.on_check = [&](const v1::Candidate& candidate) {
    if (same(candidate, own[0])) throw CandidateFailure(v1::Failure::KIND_WRONG, "off");
  };
  const v1::Result& result = run();
  EXPECT_EQ(result.tried(), 3);
  EXPECT_EQ(winner(), own[1].config());
  EXPECT_TRUE(result.has_library());
}

TEST_F(Searching, AShortBudgetDoesNotSettleForASlowKernelThatCameFirst) {
  const std::vector<v1::Candidate> all = kernels::candidates(problem, bench.model);
  bench.offer = {};
  options.budget = {};
  options.hints = {all.back()};
  set_time(all.back(), 1000);
  run();
  EXPECT_EQ(winner(), own[0].config());
  EXPECT_LE(outcome.result.tried(), 4);

  set_time(all.back(), own[0].predicted_us() * 0.99);
  EXPECT_EQ(run().tried(), 1);
}

TEST_F(Searching, ASlowCompileHoldsUpNoOtherAndIsDroppedInTheEnd) {
  options.budget = std::chrono::seconds(1);
  own.resize(2);
  bench.offer.candidates = own;
  compiler.never_ends = [slow = cubin_of(own[0])](const std::string& key) { return key == slow; };
  EXPECT_EQ(run().tried(), 1);
  EXPECT_EQ(winner(), own[1].config());
  EXPECT_TRUE(compiler.requests.front().stop.stop_requested());
}

TEST_F(Searching, AStopDoesNotWaitForACandidateToPass) {
  std::stop_source stop;
  options.stop = stop.get_token();
  bench.on_check = [&](auto&) {
    stop.request_stop();
    throw CandidateFailure(v1::Failure::KIND_WRONG, "off");
  };
  EXPECT_EQ(run().tried(), 1);
}

TEST_F(Searching, ReportsProgressAfterEachCandidate) {
  std::ranges::reverse(bench.offer.candidates);
  std::vector<std::tuple<int, int, double>> reports;
  options.on_progress = [&](const SearchProgress& now) { reports.emplace_back(now.tried, now.planned, *now.best_us); };
  run();
  ASSERT_EQ(reports.size(), 6);
  EXPECT_EQ(reports.front(), std::tuple(1, 6, 15.0));
  EXPECT_EQ(reports.back(), std::tuple(6, 6, 10.0));
}

TEST_F(Searching, BenchesOneKernelBesideTheLibrary) {
  offer_library(1);
  options.only = own[3];
  const v1::Result& result = run();
  EXPECT_EQ(result.tried(), 2);
  EXPECT_EQ(winner(), own[3].config());
  EXPECT_TRUE(result.has_library());
}

/// The bench can measure any candidate, and the cost model's first choice is the fastest.
class Exploring : public Searching {
 protected:
  Exploring() {
    bench.offer = {};
    bench.time_of = [](const v1::Candidate& candidate, int) { return candidate.predicted_us(); };
  }

  std::vector<v1::Candidate> all = kernels::candidates(problem, bench.model);
};

TEST_F(Exploring, ClimbsToAConfigurationThatTheModelDoesNotList) {
  std::vector<v1::Candidate> steps = kernels::neighbours(problem, bench.model, own[0]);
  std::erase_if(steps, [&](const auto& step) { return std::ranges::count(all, identity_of(step), identity_of) > 0; });
  ASSERT_FALSE(steps.empty());
  set_time(own[0], 0.2);
  set_time(steps.back(), 0.1);
  EXPECT_LT(run().tried(), all.size());
  EXPECT_EQ(winner(), steps.back().config());
  EXPECT_THAT(bench.checks, Each(testing::Pair(testing::_, 1)));
}

TEST_F(Exploring, TriesAHintAndPassesOverOneThatNoLongerFits) {
  set_time(all.back(), 0.1);
  run();
  EXPECT_NE(winner(), all.back().config());

  options.hints = {all.back(), all.back(), all.back()};
  options.hints[0].set_family("retired");
  options.hints[1].set_config("retired=1");
  EXPECT_EQ(run().failed(), 0);
  EXPECT_EQ(winner(), all.back().config());
}

TEST_F(Exploring, LooksBeyondItsSeedsIfTheyAllFail) {
  run();
  const std::map<std::string, int> usual = bench.checks;
  bench.on_check = [&](const v1::Candidate& candidate) {
    if (usual.contains(identity_of(candidate))) throw CandidateFailure(v1::Failure::KIND_WRONG, "off");
  };
  EXPECT_TRUE(run().has_own());
}

TEST_F(Exploring, AnExhaustiveSearchFindsWhatTheModelRanksLast) {
  problem = parse_problem("gemm m=16 n=32 k=64 dtype=f64");
  all = kernels::candidates(problem, bench.model);
  set_time(all.back(), 0.1);
  options.strategy = parse_strategy("exhaustive");
  EXPECT_GE(run().tried(), all.size());
  EXPECT_EQ(winner(), all.back().config());
}

TEST_F(Exploring, CompilesAheadOnlyWhatTheSearchWillNeed) {
  run();
  std::set<std::string> needed;
  for (const auto& request : std::exchange(compiler.requests, {})) needed.insert(request.key);
  compile_ahead(problem, bench.model, compiler, {});
  ASSERT_FALSE(compiler.requests.empty());
  for (const auto& request : compiler.requests) {
    EXPECT_EQ(request.urgency, jit::Urgency::kAhead);
    EXPECT_TRUE(needed.contains(request.key));
  }
}

TEST_F(Exploring, CompileOnlyGivesResourcesAndNoTime) {
  const std::vector<v1::Trial> trials = compile_only(problem, bench.model, compiler, 3);
  ASSERT_EQ(trials.size(), 3);
  for (const v1::Trial& trial : trials) {
    EXPECT_EQ(trial.resources().registers(), 96);
    EXPECT_GT(trial.resources().shared_bytes(), 0);
    EXPECT_FALSE(trial.has_timing());
  }
}

TEST(Strategy, IsGuidedUnlessNamed) {
  EXPECT_EQ(parse_strategy(""), Strategy::kGuided);
  EXPECT_THAT([] { parse_strategy("luck"); }, throws_error(Code::kInvalidArgument, "'luck'; use guided"));
}

}  // namespace
}  // namespace warptune::tuner
