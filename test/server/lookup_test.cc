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
    *result.mutable_own() = own;
    return result;
  }

  void put(const v1::Result& result) {
    stop();
    Store(options.database).add_search(result, {}, Outcome::kTuned);
  }

  void put_failed_check(v1::Trial trial, const std::string& device = "h100-sxm") {
    stop();
    v1::Result elsewhere;
    elsewhere.set_problem("another problem");
    elsewhere.set_device(device);
    trial.mutable_failure()->set_kind(v1::Failure::KIND_WRONG);
    Store(options.database).add_search(elsewhere, std::vector{trial}, Outcome::kFailed);
  }

  void ship(const v1::Result& result) {
    stop();
    winners = tuner::format_winners({.device = built_in(result.device()), .searches = {{.result = result}}});
    machine.shipped = {{"data/any.winners", winners}};
  }

  Answer ask(const std::string& device = "h100") { return service().lookup(question_of(kLarge, device)); }

  static v1::LookupRequest question_to_launch() {
    v1::LookupRequest request = question_of(kLarge, "h100");
    request.mutable_capabilities()->set_launcher_level(1000);
    return request;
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
  const Answer answer = service().lookup(question_to_launch());
  EXPECT_EQ(answer.source(), Answer::SOURCE_EXACT);
  EXPECT_EQ(answer.config(), ranked[3].config());
  EXPECT_EQ(answer.time_us(), 7);
  EXPECT_TRUE(answer.checked());
  EXPECT_FALSE(answer.stale() || answer.shipped());
  v1::GetArtifactRequest artifact;
  artifact.set_key(answer.launch().steps(0).kernel().cubin());
  EXPECT_EQ(service().get_artifact(artifact)->key, artifact.key());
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

  v1::LookupRequest request = question_to_launch();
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
  Store(options.database).put_device(older);
  EXPECT_EQ(ask("h200").source(), Answer::SOURCE_DEFAULT);
}

TEST_F(LookupTest, ReplayedResultsAreNotLent) {
  v1::Device replayed = h100;
  replayed.set_name("replay:h100-sxm");
  Store(options.database).put_device(replayed);
  put(result_of(own_trial(3, 7), replayed.name()));
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
  EXPECT_EQ(ask("replay:h100").source(), Answer::SOURCE_EXACT);
}

TEST_F(LookupTest, WhatFailedACheckIsNeverServedThere) {
  put(result_of(own_trial(0, 7)));
  put_failed_check(own_trial(0, 0), "h200-sxm");
  EXPECT_EQ(ask().source(), Answer::SOURCE_EXACT);
  EXPECT_NE(ask("h200").config(), ranked[0].config());
  put_failed_check(own_trial(0, 0));
  EXPECT_EQ(ask().source(), Answer::SOURCE_DEFAULT);
  EXPECT_EQ(ask().config(), ranked[1].config());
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
  v1::LookupRequest request = question_to_launch();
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
  Store(options.database).put_device(h100);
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
