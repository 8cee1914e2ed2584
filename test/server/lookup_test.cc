#include <set>

#include "kernels/catalog/fallbacks.h"
#include "kernels/family/space.h"
#include "kernels/ops/vendor/cudnn.h"
#include "test/library_candidate.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

using Answer = v1::LookupResponse;

class LookupTest : public ServerFixture {
 protected:
  /// A trial of the cost model's choice of this rank, as a search would leave it.
  [[nodiscard]] v1::Trial own_trial(int rank, double time_us) const {
    v1::Trial trial;
    *trial.mutable_candidate() = ranked.at(rank);
    trial.set_revision(kernels::revision_of(trial.candidate()));
    trial.set_launch_digest(kernels::digest_of(kernels::make_plan(problem, h100, trial.candidate()).launch));
    trial.mutable_timing()->set_median_us(time_us);
    return trial;
  }

  [[nodiscard]] v1::Result result_of(const v1::Trial& own, const std::string& device = "h100-sxm") const {
    v1::Result result;
    result.set_problem(problem.text());
    result.set_device(device);
    result.set_compiler(jit::compiler_version());
    result.set_driver("580.1");
    result.set_timing_method(kTimingMethod);
    *result.mutable_own() = own;
    return result;
  }

  void put(const v1::Result& result) {
    stop();
    Store(options.database).searches.add(result, {}, Outcome::kTuned);
  }

  void put_failed_check(v1::Trial trial, const std::string& device = "h100-sxm",
                        const std::string& on = "another problem") {
    stop();
    v1::Result elsewhere;
    elsewhere.set_problem(on);
    elsewhere.set_device(device);
    trial.mutable_failure()->set_kind(v1::Failure::KIND_WRONG);
    Store(options.database).searches.add(elsewhere, std::vector{trial}, Outcome::kFailed);
  }

  void ship(const v1::Result& result) {
    stop();
    winners = tuner::format_winners({.device = built_in(result.device()), .searches = {{.result = result}}});
    machine.shipped = {{"data/any.winners", winners}};
  }

  Answer ask(const std::string& device = "h100") { return service().lookup(lookup_of(kLarge, device)); }

  static v1::LookupRequest lookup_to_launch() {
    v1::LookupRequest request = lookup_of(kLarge, "h100");
    request.mutable_capabilities()->set_launcher_level(1000);
    return request;
  }

  [[nodiscard]] std::string cubin_of(const v1::Candidate& candidate) const {
    return kernels::make_plan(problem, h100, candidate).launch.steps(0).kernel().cubin();
  }

  const v1::Problem problem = parse_problem(kLarge);
  const v1::Device h100 = built_in("h100");
  const std::vector<v1::Candidate> ranked = kernels::candidates(problem, h100);
  std::string winners;
};

TEST_F(LookupTest, AnUntunedProblemGetsTheCostModelsChoiceAndNoTime) {
  const Answer answer = ask();
  EXPECT_EQ(answer.source(), Answer::SOURCE_DEFAULT);
  EXPECT_EQ(answer.config(), ranked[0].config());
  EXPECT_EQ(answer.predicted_us(), ranked[0].predicted_us());
  EXPECT_FALSE(answer.has_time_us() || answer.checked() || answer.has_launch());
  EXPECT_EQ(machine.compiles, 0);
  EXPECT_EQ(machine.probes, 0);
}

TEST_F(LookupTest, AStoredWinnerIsExactAndItsCubinsCanBeFetched) {
  put(result_of(own_trial(3, 7)));
  EXPECT_TRUE(ask().checked());
  const Answer answer = service().lookup(lookup_to_launch());
  EXPECT_EQ(answer.source(), Answer::SOURCE_EXACT);
  EXPECT_EQ(answer.config(), ranked[3].config());
  EXPECT_EQ(answer.time_us(), 7);
  EXPECT_TRUE(answer.checked());
  EXPECT_FALSE(answer.stale() || answer.shipped());
  EXPECT_THAT(service().get_artifact(answer.launch().steps(0).kernel().cubin()), testing::Not(testing::IsEmpty()));
}

TEST_F(LookupTest, AnAnswerThatWasPlannedAheadIsTheSameAndIsRenewed) {
  put(result_of(own_trial(3, 7)));
  const Answer compiled = service().lookup(lookup_to_launch());
  EXPECT_EQ(service().lookup(lookup_to_launch()).DebugString(), compiled.DebugString());
  EXPECT_EQ(machine.compiles, 1);

  stop();
  v1::Device smaller = h100;
  smaller.set_sm_count(8);
  Store(options.database).devices.put(smaller);
  const Store reader(options.database, Store::Access::kRead);
  EXPECT_EQ(reader.precomputed.answers(kLarge, h100.name(), stamp_for(h100)).answers.size(), 1);
  EXPECT_TRUE(reader.precomputed.answers(kLarge, h100.name(), stamp_for(smaller)).answers.empty());
  ASSERT_TRUE(eventually([&] { return is_cached(kLarge, smaller); }));
  EXPECT_FALSE(ask().checked());
}

TEST_F(LookupTest, EveryClientGetsTheSameAnswerWithoutTheCache) {
  machine.add_gpu("h100", "999.0");
  std::vector<v1::LookupRequest> requests{lookup_of(kLarge), lookup_to_launch(), lookup_to_launch()};
  (*requests[2].mutable_capabilities()->mutable_library_versions())["cublaslt"] = test::kLibraryVersion;
  for (int n = 0; n < 3; ++n) requests.emplace_back(v1::LookupRequest(requests[n])).set_no_libraries(true);
  const auto answers = [&] {
    std::vector<std::string> texts;
    for (const v1::LookupRequest& request : requests) texts.push_back(service().lookup(request).DebugString());
    return texts;
  };
  answers();  // This probes the GPU, whose description is part of the stamp.
  for (const double library_us : {6, 8}) {
    v1::Result result = result_of(own_trial(3, 7));
    *result.mutable_library()->mutable_candidate() = test::library_candidate(1);
    result.mutable_library()->mutable_timing()->set_median_us(library_us);
    put(result);
    answers();  // This compiles the cubin, without which a cached answer is not served.
    ASSERT_TRUE(is_cached(kLarge, machine.gpus[0].device));
    const std::vector<std::string> cached = answers();
    sql::Connection(options.database, Store::Access::kWrite).execute("DELETE FROM cached_answers");
    EXPECT_EQ(answers(), cached);
  }
}

TEST_F(LookupTest, AChainedResultIsServedAsStale) {
  v1::Result result = result_of(own_trial(3, 7));
  result.clear_timing_method();
  put(result);
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_TRUE(ask().stale() && ask("h200").stale());

  *result.mutable_library()->mutable_candidate() = test::library_candidate(1);
  result.mutable_library()->mutable_timing()->set_median_us(6);
  result.clear_own();
  put(result);
  EXPECT_EQ(ask().family(), "cublaslt");
  EXPECT_TRUE(ask().stale());
  EXPECT_TRUE(service().list_results({}).results(0).stale());
}

TEST_F(LookupTest, ADeviceWithNoShippedWinnersBorrowsAnothers) {
  ship(result_of(own_trial(3, 7), "h200-sxm"));
  const Answer answer = ask("h100");
  EXPECT_EQ(answer.source(), Answer::SOURCE_NEAREST);
  EXPECT_EQ(answer.config(), ranked.at(3).config());
  EXPECT_EQ(answer.neighbour().device(), "h200-sxm");
  EXPECT_TRUE(answer.shipped());
  EXPECT_FALSE(answer.stale());
  const Answer nearby = service().lookup(lookup_of("gemm m=504 n=512 k=512 dtype=bf16 b=col", "h100"));
  EXPECT_EQ(nearby.neighbour().device(), "h200-sxm");
}

TEST_F(LookupTest, OtherSourceCompilerOrDriverMakesAResultStale) {
  v1::Result other_source = result_of(own_trial(3, 7));
  other_source.mutable_own()->set_revision("older");
  other_source.mutable_own()->set_launch_digest("older");
  put(other_source);
  EXPECT_TRUE(ask().stale());
  EXPECT_FALSE(ask().checked());
  EXPECT_TRUE(service().list_results({}).results(0).stale());

  v1::Result other_compiler = result_of(own_trial(3, 7));
  other_compiler.set_compiler("nvrtc 1.0");
  put(other_compiler);
  EXPECT_TRUE(ask().stale());

  put(result_of(own_trial(3, 7)));
  machine.add_gpu("h100", "999.0");
  EXPECT_TRUE(ask("").stale());
  EXPECT_TRUE(ask("").checked());
}

TEST_F(LookupTest, ALibraryIsServedOnlyToThoseWhoWantItAndHaveIt) {
  v1::Result result = result_of(own_trial(3, 7));
  *result.mutable_library()->mutable_candidate() = test::library_candidate(1);
  result.mutable_library()->mutable_timing()->set_median_us(6);
  put(result);
  EXPECT_EQ(ask().time_us(), 6);

  v1::LookupRequest request = lookup_to_launch();
  EXPECT_EQ(service().lookup(request).time_us(), 7);
  auto& versions = *request.mutable_capabilities()->mutable_library_versions();
  versions["cublaslt"] = test::kLibraryVersion + 1;
  EXPECT_EQ(service().lookup(request).time_us(), 7);
  versions["cublaslt"] = test::kLibraryVersion;
  EXPECT_EQ(service().lookup(request).launch().steps().at(0).library().version(), test::kLibraryVersion);
  request.set_no_libraries(true);
  EXPECT_EQ(service().lookup(request).time_us(), 7);
}

TEST_F(LookupTest, ShippedWinnersStandBehindStoredOnes) {
  ship(result_of(own_trial(2, 9)));
  EXPECT_TRUE(ask().shipped() && ask().checked());
  EXPECT_EQ(ask().time_us(), 9);
  EXPECT_TRUE(service().list_results({}).results().at(0).shipped());

  stop();
  options.no_shipped = true;
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
  EXPECT_TRUE(service().list_results({}).results().empty());

  options.no_shipped = false;
  put(result_of(own_trial(3, 11)));
  EXPECT_EQ(ask().time_us(), 11);
  EXPECT_EQ(service().list_results({}).results_size(), 1);
}

TEST_F(LookupTest, PagesRunOnFromStoredResultsIntoShippedOnes) {
  ship(result_of(own_trial(2, 9), "h200"));
  put(result_of(own_trial(3, 11)));
  v1::ListResultsRequest request;
  request.set_page_size(1);
  request.set_page_token(service().list_results(request).next_page_token());
  const v1::ListResultsResponse second = service().list_results(request);
  EXPECT_TRUE(second.results().at(0).shipped());
  EXPECT_EQ(second.next_page_token(), "");
}

TEST_F(LookupTest, ADeviceBorrowsFromItsArchitectureOnly) {
  put(result_of(own_trial(3, 7)));
  const Answer answer = ask("h200");
  EXPECT_EQ(answer.source(), Answer::SOURCE_NEAREST);
  EXPECT_EQ(answer.config(), ranked[3].config());
  EXPECT_EQ(answer.neighbour().device(), "h100-sxm");
  EXPECT_EQ(answer.neighbour().time_us(), 7);
  EXPECT_FALSE(answer.has_time_us() || answer.checked());

  stop();
  v1::Device older = h100;
  older.set_architecture(80);
  Store(options.database).devices.put(older);
  EXPECT_EQ(ask("h200").source(), Answer::SOURCE_DEFAULT);
}

TEST_F(LookupTest, AnUnknownDeviceMayDescribeItselfForOneLookup) {
  put(result_of(own_trial(3, 7)));
  v1::LookupRequest request = launch_lookup_of(kLarge, "h100-pcie-114sm");
  v1::Device& pcie = *request.mutable_description() = h100;
  pcie.set_name(request.device());
  pcie.set_sm_count(114);
  const Answer answer = service().lookup(request);
  EXPECT_EQ(answer.device(), "h100-pcie-114sm");
  EXPECT_EQ(answer.neighbour().device(), "h100-sxm");
  const v1::Candidate served = kernels::complete(problem, pcie, answer.family(), answer.config());
  EXPECT_EQ(kernels::digest_of(answer.launch()), kernels::digest_of(kernels::make_plan(problem, pcie, served).launch));
  EXPECT_THAT([&] { ask("h100-pcie-114sm"); }, throws_error(Code::kNotFound, "unknown device"));

  pcie.set_sm_count(0);
  EXPECT_THAT([&] { service().lookup(request); }, throws_error(Code::kInvalidArgument, "sm_count is 0"));
  pcie.set_name("another");
  EXPECT_THAT([&] { service().lookup(request); }, throws_error(Code::kNotFound, "unknown device"));

  request.set_device("h100-sxm");
  pcie.set_name(request.device());
  EXPECT_EQ(service().lookup(request).source(), Answer::SOURCE_EXACT);
}

TEST_F(LookupTest, ReplayedResultsAreNotLent) {
  v1::Device replayed = h100;
  replayed.set_name("replay:h100-sxm");
  Store(options.database).devices.put(replayed);
  put(result_of(own_trial(3, 7), replayed.name()));
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
  EXPECT_EQ(ask("replay:h100").source(), Answer::SOURCE_EXACT);
}

TEST_F(LookupTest, WhatFailedACheckIsNotServedUncheckedThere) {
  put_failed_check(own_trial(0, 0));
  EXPECT_EQ(ask().config(), ranked[1].config());

  put(result_of(own_trial(3, 7)));
  put_failed_check(own_trial(3, 0), "h200-sxm");
  EXPECT_EQ(ask("h200").source(), Answer::SOURCE_DEFAULT);

  v1::Result other_launch = result_of(own_trial(0, 7));
  other_launch.mutable_own()->set_launch_digest("older");
  put(other_launch);
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
}

TEST_F(LookupTest, ALaunchThatPassedOnThisProblemIsServedUntilItFailsOnIt) {
  put_failed_check(own_trial(3, 0), "h100-sxm", problem.text());
  put(result_of(own_trial(3, 7)));
  put_failed_check(own_trial(3, 0));
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_EQ(service().lookup(lookup_to_launch()).time_us(), 7);
  put_failed_check(own_trial(3, 0), "h100-sxm", problem.text());
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
}

TEST_F(LookupTest, ANewRevisionLiftsNoBanUntilTheKernelPassesAgain) {
  v1::Trial failed = own_trial(0, 0);
  failed.set_revision("older");
  put(result_of(own_trial(0, 7)));
  put_failed_check(failed, "h100-sxm", problem.text());
  EXPECT_EQ(ask().config(), ranked[1].config());
  put(result_of(own_trial(0, 7)));
  EXPECT_EQ(ask().time_us(), 7);
}

TEST_F(LookupTest, ALibraryIsBannedOnlyOnTheProblemWhereItFailed) {
  v1::Result result = result_of(own_trial(3, 7));
  v1::Trial& library = *result.mutable_library();
  *library.mutable_candidate() = test::library_candidate(1);
  library.set_revision(kernels::revision_of(library.candidate()));
  library.mutable_timing()->set_median_us(6);
  put(result);
  put_failed_check(library);
  EXPECT_EQ(ask().time_us(), 6);
  put_failed_check(library, "h100-sxm", problem.text());
  EXPECT_EQ(ask().time_us(), 7);
}

TEST_F(LookupTest, AfterADefectComeFewKernelsAndFarLighterOnes) {
  const auto sums_of = [](const std::string& config) {
    const kernels::Values values = kernels::parse_config(config);
    const int64_t warps = values.contains("warps_m")   ? values.at("warps_m") * values.at("warps_n")
                          : values.at("pingpong") != 0 ? 4
                                                       : 4 * values.at("consumers");
    return values.at("tile_m") * values.at("tile_n") / (32 * warps);
  };
  v1::LookupRequest request = lookup_to_launch();
  request.mutable_problem()->set_text("gemm m=4096 n=4096 k=4096 dtype=bf16 b=col");
  v1::LookupRequest reading = request;
  reading.clear_capabilities();
  const int64_t first_sums = sums_of(service().lookup(reading).config());
  stop();
  machine.is_defective = [&](const std::string&) { return machine.compiles == 1; };
  EXPECT_LE(sums_of(service().lookup(request).config()), first_sums * 2 / 3);
  EXPECT_EQ(machine.compiles, 4);  // The first, and then three at once.

  stop();
  std::filesystem::remove_all(options.cubin_cache);
  machine.compiles = 0;
  machine.is_defective = [](const std::string&) { return true; };
  EXPECT_THAT([&] { service().lookup(request); }, throws_error(Code::kFailedPrecondition, "it spills"));
  EXPECT_LE(machine.compiles, 12);
}

TEST_F(LookupTest, EveryFamilyOffersLighterKernels) {
  const auto families_for = [&](const char* text) {
    std::set<std::string> families;
    for (const v1::Candidate& each : kernels::lighter_candidates(parse_problem(text), h100))
      families.insert(each.family());
    return families;
  };
  EXPECT_THAT(families_for(kLarge), testing::IsSupersetOf({"hopper_gemm", "portable_gemm"}));
  EXPECT_THAT(families_for("conv n=8 c=64 k=64 size=28x28 filter=3 dtype=f16"),
              testing::IsSupersetOf({"hopper_conv", "portable_conv"}));
  EXPECT_THAT(families_for("conv n=8 c=64 k=64 groups=64 size=28x28 filter=3 dtype=f16"),
              testing::Contains("direct_conv"));
}

TEST_F(LookupTest, AReaderIsNotToldOfAKernelThatIsKnownToHaveADefect) {
  const jit::CubinCache cache(options.cubin_cache);
  for (const v1::Candidate& candidate : {ranked[0], kernels::lighter_candidates(problem, h100).at(0)}) {
    cache.store({.key = cubin_of(candidate), .defect = "it spills"});
  }
  put(result_of(own_trial(0, 7)));
  const Answer read = ask();
  EXPECT_EQ(machine.compiles, 0);
  EXPECT_EQ(read.source(), Answer::SOURCE_DEFAULT);
  EXPECT_EQ(read.config(), service().lookup(lookup_to_launch()).config());
}

TEST_F(LookupTest, AConvolutionsShippedWinnerMayBeCudnn) {
  const v1::Problem conv = parse_problem("conv pass=dgrad n=8 c=64 k=64 size=28x28 filter=3 stride=2 dtype=f16");
  v1::CudnnStep call;
  call.set_engine(34);
  (*call.mutable_knobs())[2] = 5;
  v1::Result result = result_of({});
  result.set_problem(conv.text());
  const auto fill = [&](v1::Trial& trial, const v1::Candidate& candidate, double time_us) {
    *trial.mutable_candidate() = candidate;
    trial.set_revision(kernels::revision_of(candidate));
    trial.set_launch_digest(kernels::digest_of(kernels::make_plan(conv, h100, candidate).launch));
    trial.mutable_timing()->set_median_us(time_us);
  };
  fill(*result.mutable_own(), kernels::candidates(conv, h100).at(1), 7);
  fill(*result.mutable_library(), kernels::cudnn::candidate_of(call, 0, 91000), 6);
  ship(result);

  v1::LookupRequest request = lookup_to_launch();
  *request.mutable_problem() = conv;
  const Answer own = service().lookup(request);
  EXPECT_EQ(own.time_us(), 7);
  EXPECT_EQ(own.launch().output(), "x");
  (*request.mutable_capabilities()->mutable_library_versions())["cudnn"] = 91000;
  const Answer library = service().lookup(request);
  EXPECT_EQ(library.family(), "cudnn");
  EXPECT_TRUE(own.checked() && library.checked());
}

TEST_F(LookupTest, AWinnerThatNoLongerFitsFallsThrough) {
  v1::Result result = result_of(own_trial(3, 7));
  result.mutable_own()->mutable_candidate()->set_config("retired_parameter=1");
  put(result);
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
}

TEST_F(LookupTest, ServesOnlyWhatCompilesAndWhatTheClientCanRun) {
  const std::string defective = kernels::make_plan(problem, h100, ranked[0]).launch.steps(0).kernel().cubin();
  machine.is_defective = [=](const std::string& key) { return key == defective; };
  v1::LookupRequest request = lookup_to_launch();
  EXPECT_NE(service().lookup(request).launch().steps().at(0).kernel().cubin(), defective);
  request.mutable_capabilities()->set_launcher_level(0);
  EXPECT_THAT([&] { service().lookup(request); }, throws_error(Code::kFailedPrecondition, "upgrade the client"));
}

TEST_F(LookupTest, TheGpusAreProbedOnceABoot) {
  machine.add_gpu("h200");
  EXPECT_EQ(ask("").device(), built_in("h200").name());
  stop();
  EXPECT_EQ(ask("").device(), built_in("h200").name());
  EXPECT_FALSE(ask("").device_assumed());
  EXPECT_EQ(machine.probes, 1);

  stop();
  machine.boot = "second boot";
  machine.gpus.clear();
  EXPECT_EQ(ask("").device(), "h100-sxm");
  EXPECT_TRUE(ask("").device_assumed());
  EXPECT_EQ(machine.probes, 2);
}

TEST_F(LookupTest, WithoutAGpuTheDefaultIsTheDeviceTunedLastElseTheShippedOne) {
  ship(result_of(own_trial(2, 9), built_in("h200").name()));
  EXPECT_EQ(ask("").device(), built_in("h200").name());
  stop();
  Store(options.database).devices.put(h100);
  put(result_of(own_trial(3, 7)));
  EXPECT_EQ(ask("").device(), "h100-sxm");

  stop();
  options.device = "H200";
  EXPECT_EQ(ask("").device(), built_in("h200").name());
  EXPECT_FALSE(ask("").device_assumed());
}

TEST_F(LookupTest, AGpuThatIsNotBuiltInIsKnownOnceItIsSeen) {
  machine.add_gpu("h100");
  machine.gpus[0].device.set_name("h100-odd");
  EXPECT_EQ(ask("h100-odd").device(), "h100-odd");
  EXPECT_THAT([&] { ask("h999"); }, throws_error(Code::kNotFound, "h100-odd"));
  for (const v1::ListDevicesResponse list = service().list_devices({}); const auto& entry : list.devices()) {
    const bool is_here = entry.device().name() == "h100-odd";
    EXPECT_EQ(entry.gpu_count(), is_here ? 1 : 0);
    EXPECT_EQ(entry.is_default(), is_here);
    EXPECT_NE(entry.built_in(), is_here);
  }
}

}  // namespace
}  // namespace warptune::server
