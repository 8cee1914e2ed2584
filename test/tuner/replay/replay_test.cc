#include <gmock/gmock.h>

#include <array>
#include <fstream>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "test/built_in_device.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"
#include "tuner/replay/archive.h"
#include "tuner/replay/replay_bench.h"

namespace warptune::tuner {
namespace {

using test::throws_error;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kRecording = R"(# Made up for this test.
format 1
device name: "h100-sxm" product: "NVIDIA H100 80GB HBM3" architecture: 90 sm_count: 132
family 0 tiled 0a1b 0 rows,stages
family 1 cublaslt 130000 130000 -
compiler nvrtc 13.0
driver 580.1

problem gemm m=16 n=64 k=64 dtype=bf16 b=col
name two words
conditions 1980 2619 700 41
ok 0 64,4 10.5 11.5 12.5
failed 0 128,4 wrong d[3,5] is 2, not 7
ok 1 - 20

driver 590.2
problem gemm m=4096 n=4096 k=4096 dtype=bf16 b=col
ok 0 64,4 170
)";

CompiledCandidate compiled_of(const v1::Candidate& candidate) { return {.candidate = candidate}; }

TEST(Recording, GivesEachTrialItsKeysBack) {
  const Recording recording = parse_recording(kRecording, "test");
  EXPECT_EQ(recording.device.product(), "NVIDIA H100 80GB HBM3");
  ASSERT_EQ(recording.searches.size(), 2);
  const RecordedSearch& search = recording.searches[0];
  EXPECT_EQ(search.result.name(), "two words");
  EXPECT_EQ(search.result.flops(), 2 * 16 * 64 * 64);
  EXPECT_EQ(search.result.driver(), "580.1");
  EXPECT_EQ(recording.searches[1].result.driver(), "590.2");
  ASSERT_EQ(search.trials.size(), 3);
  EXPECT_EQ(search.trials[0].candidate().config(), "rows=64,stages=4");
  EXPECT_EQ(search.trials[0].revision(), "0a1b");
  EXPECT_THAT(search.trials[0].timing().samples_us(), ElementsAre(10.5, 11.5, 12.5));
  EXPECT_EQ(search.trials[1].failure().reason(), "d[3,5] is 2, not 7");
  EXPECT_EQ(search.trials[2].candidate().config(), "");
  EXPECT_EQ(search.trials[2].candidate().library_version(), 130000);
}

TEST(Recording, SurvivesARoundTrip) {
  const Recording before = parse_recording(kRecording, "test");
  const Recording after = parse_recording(format_recording(before), "written");
  EXPECT_EQ(after.device.DebugString(), before.device.DebugString());
  ASSERT_EQ(after.searches.size(), before.searches.size());
  for (size_t s = 0; s < before.searches.size(); ++s) {
    EXPECT_EQ(after.searches[s].result.DebugString(), before.searches[s].result.DebugString());
    ASSERT_EQ(after.searches[s].trials.size(), before.searches[s].trials.size());
    for (size_t t = 0; t < before.searches[s].trials.size(); ++t) {
      EXPECT_EQ(after.searches[s].trials[t].DebugString(), before.searches[s].trials[t].DebugString());
    }
  }
}

TEST(Recording, KeepsDifferentKeysOfOneFamilyApart) {
  Recording recording = parse_recording(kRecording, "test");
  const std::array configs = {"engine=62,knob2=4,knob13=1,workspace=131", "engine=0,workspace=0",
                              "engine=45,knob2=3,knob5=-1,workspace=0"};
  for (size_t t = 0; t < configs.size(); ++t) {
    v1::Trial& trial = recording.searches[0].trials[t];
    trial.set_revision("91900");
    trial.mutable_candidate()->set_family("cudnn");
    trial.mutable_candidate()->set_library_version(91900);
    trial.mutable_candidate()->set_config(configs.at(t));
  }
  const Recording after = parse_recording(format_recording(recording), "written");
  for (size_t t = 0; t < configs.size(); ++t)
    EXPECT_EQ(after.searches[0].trials[t].candidate().config(), configs.at(t));
}

TEST(Recording, IsChainedUnlessItSaysOtherwise) {
  Recording recording = parse_recording(kRecording, "test");
  EXPECT_EQ(recording.searches[0].result.timing_method(), v1::TIMING_METHOD_CHAINED);
  recording.searches[0].result.set_timing_method(v1::TIMING_METHOD_INTERLEAVED);
  for (const std::string& text : {format_recording(recording), format_winners(recording)}) {
    const Recording after = parse_recording(text, "written");
    EXPECT_EQ(after.searches.at(0).result.timing_method(), v1::TIMING_METHOD_INTERLEAVED);
    EXPECT_EQ(after.searches.at(1).result.timing_method(), v1::TIMING_METHOD_CHAINED);
  }
}

TEST(Recording, KeepsAReasonOnOneLine) {
  Recording recording = parse_recording(kRecording, "test");
  recording.searches[0].trials[1].mutable_failure()->set_reason("first\nok 0 1,1 1");
  EXPECT_EQ(parse_recording(format_recording(recording), "written").searches[0].trials.size(), 3);
}

TEST(Recording, WinnersSurviveARoundTripToFiveDigits) {
  Recording recording = parse_recording(kRecording, "test");
  v1::Result& result = recording.searches[0].result;
  result.set_tried(3);
  result.set_tie(true);
  v1::Trial& own = *result.mutable_own() = recording.searches[0].trials[0];
  own.set_launch_digest("feed");
  own.set_finalist(true);
  own.mutable_resources()->set_registers(168);
  own.mutable_timing()->clear_samples_us();
  own.mutable_timing()->set_median_us(11.23456);
  own.mutable_timing()->set_low_us(10.5);
  own.mutable_timing()->set_high_us(12.5);

  const Recording winners = parse_recording(format_winners(recording), "written");
  own.mutable_timing()->set_median_us(11.235);
  EXPECT_EQ(winners.searches[0].result.DebugString(), result.DebugString());
  EXPECT_TRUE(winners.searches[0].trials.empty());
}

TEST(Recording, NamesTheLineOfAMistake) {
  for (const auto& [line, words] :
       std::initializer_list<std::pair<const char*, const char*>>{{"ok 7 64,4 1", "not declared"},
                                                                  {"ok 0 64 1", "do not line up"},
                                                                  {"ok 0 64,4", "ends too soon"},
                                                                  {"ok 0 64,4 fast", "'fast' is not a number"},
                                                                  {"ok 0 64,4 nan", "not a time"},
                                                                  {"failed 0 64,4 bored why", "unknown kind"},
                                                                  {"format 2", "newer format"},
                                                                  {"timing warm", "neither chained"},
                                                                  {"colour red", "unknown statement"}}) {
    const auto parse = [text = std::string(kRecording) + line] { parse_recording(text, "x.recording"); };
    EXPECT_THAT(parse, throws_error(Code::kInvalidArgument, "x.recording:19:"));
    EXPECT_THAT(parse, throws_error(Code::kInvalidArgument, words));
  }
  EXPECT_THAT([] { parse_recording("", "x"); }, throws_error(Code::kInvalidArgument, "no device"));
}

TEST(ReplayBench, PlaysWhatWasRecordedAndNothingElse) {
  const auto recording = std::make_shared<const Recording>(parse_recording(kRecording, "test"));
  const std::unique_ptr<Bench> bench = make_replay_bench(recording);
  EXPECT_EQ(bench->device().name(), "replay:h100-sxm");

  const BenchCandidates offer = bench->open(parse_problem("gemm k=64 n=64 m=16 b=col dtype=bfloat16"));
  EXPECT_TRUE(offer.closed);
  ASSERT_EQ(offer.candidates.size(), 3);
  EXPECT_EQ(bench->conditions().power_limit_w(), 700);
  const CompiledCandidate good = compiled_of(offer.candidates[0]);
  bench->check(good);
  EXPECT_THAT((std::array{bench->sample(good), bench->sample(good), bench->sample(good), bench->sample(good)}),
              ElementsAre(10.5, 11.5, 12.5, 10.5));
  EXPECT_THAT([&] { bench->check(compiled_of(offer.candidates[1])); },
              testing::Throws<CandidateFailure>(testing::Property(&CandidateFailure::kind, v1::Failure::KIND_WRONG)));

  bench->open(recording->searches[1].problem);
  EXPECT_EQ(bench->sample(good), 170);
  EXPECT_THAT([&] { bench->sample(compiled_of(offer.candidates[2])); }, throws_error(Code::kFailedPrecondition));
  EXPECT_THAT([&] { bench->open(parse_problem("gemm m=1 n=8 k=8 dtype=f16")); },
              throws_error(Code::kFailedPrecondition, "does not hold"));
}

TEST(ReplayBench, PlaysAFamilyWhoseParametersHaveChanged) {
  Recording recording = parse_recording(kRecording, "test");
  recording.device = test::built_in("h100");
  const v1::Problem problem = recording.searches[1].problem;
  v1::Candidate& recorded = *recording.searches[1].trials[0].mutable_candidate();
  recorded.set_family("hopper_gemm");
  recorded.set_config("tile_m=64,retired=1");
  const v1::Candidate today = kernels::complete(problem, recording.device, "hopper_gemm", "tile_m=64");

  const std::unique_ptr<Bench> bench = make_replay_bench(std::make_shared<const Recording>(recording));
  EXPECT_EQ(bench->open(problem).candidates.at(0).config(), today.config());
  EXPECT_EQ(bench->sample(compiled_of(today)), 170);
}

TEST(ReplayBench, FindsTheNearestProblemByRatio) {
  const Recording recording = parse_recording(kRecording, "test");
  EXPECT_EQ(nearest_search(recording, parse_problem("gemm m=1024 n=1024 k=1024 dtype=bf16")), &recording.searches[1]);
  EXPECT_EQ(nearest_search(recording, parse_problem("gemm m=1 n=128 k=128 dtype=f16")), &recording.searches[0]);
}

TEST(ReplayBench, TheNearestProblemHasTheSameOperationAndPass) {
  const v1::Problem gradient = parse_problem("conv pass=dgrad n=8 c=64 k=64 size=28x28 filter=1 dtype=f16");
  EXPECT_EQ(nearest_search(parse_recording(kRecording, "test"), gradient), nullptr);
  const Recording recording = parse_recording(std::string(kRecording) +
                                                  "problem conv n=8 c=64 k=64 size=28x28 filter=1x1 dtype=f16\n"
                                                  "ok 0 64,4 5\n"
                                                  "problem conv pass=dgrad n=1 c=8 k=8 size=7x7 filter=1x1 dtype=f16\n"
                                                  "ok 0 64,4 5\n",
                                              "test");
  EXPECT_EQ(nearest_search(recording, gradient), &recording.searches.at(3));
}

TEST(Archive, FindsRecordingsByNameAndNeverByPath) {
  const test::ScratchFolder folder;
  std::ofstream(folder / "frozen.recording") << kRecording;
  const std::array files{EmbeddedFile{"data/h100-sxm.recording", kRecording}, EmbeddedFile{"data/x.winners", ""}};
  Archive archive(files);
  archive.add_folder(folder.path());
  EXPECT_THAT(archive.names(), ElementsAre("frozen", "h100-sxm"));
  EXPECT_NE(archive.find("H100"), nullptr);
  EXPECT_NE(archive.find("frozen"), nullptr);
  EXPECT_EQ(archive.find((folder / "frozen").string()), nullptr);
  EXPECT_EQ(archive.find((folder / "frozen.recording").string()), nullptr);
  EXPECT_THAT([&] { archive.add_file(folder / "absent"); }, throws_error(Code::kInvalidArgument, "cannot read"));
}

TEST(Archive, EveryShippedFileParsesAndIsNamedAfterItsDevice) {
  for (const EmbeddedFile& file : shipped_measurements()) {
    const Archive archive({&file, 1});
    const Recording recording =
        file.path.ends_with(".winners") ? load_winners({&file, 1}).at(0) : *archive.find(archive.names().at(0));
    EXPECT_THAT(file.path, HasSubstr("/" + recording.device.name() + "."));
    EXPECT_FALSE(recording.searches.empty());
  }
}

}  // namespace
}  // namespace warptune::tuner
