#include "server/results/shipping.h"

#include <fstream>
#include <sstream>

#include "test/server/fixture.h"

namespace warptune::server {
namespace {

/// Tunes on a GPU, and then moves to a host that has no GPU and an empty database, but what was shipped from the first.
class ShippingTest : public ServerFixture {
 protected:
  void SetUp() override {
    machine.add_gpu("h100");
    tuned = run(job_of({kSmall})).results().at(0);
    for (const auto& path : write_shipped(options.database, "", folder / "data")) {
      files[path] = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
    }
    stop();
    options.database = folder / "empty.db";
    machine.gpus.clear();
    for (const auto& [path, text] : files) machine.shipped.push_back({path, text});
  }
  void TearDown() override { stop(); }

  v1::Result tuned;
  std::map<std::string, std::string> files;
};

TEST_F(ShippingTest, TheWinnerIsServed) {
  const v1::LookupResponse answer = service().lookup(lookup_of(kSmall));
  EXPECT_EQ(answer.config(), tuned.own().candidate().config());
  EXPECT_NEAR(answer.time_us(), tuned.own().timing().median_us(), 1e-3);
  EXPECT_TRUE(answer.shipped() && answer.checked() && answer.device_assumed());
  EXPECT_FALSE(answer.stale());
}

TEST_F(ShippingTest, AReplayFindsTheSameWinnerAndIsFiledApart) {
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_replay("h100");
  const v1::Result replayed = run(request).results().at(0);
  EXPECT_EQ(replayed.device(), "replay:h100-sxm");
  EXPECT_NEAR(replayed.own().timing().median_us(), tuned.own().timing().median_us(), 1e-3);
  EXPECT_TRUE(service().lookup(lookup_of(kSmall)).shipped());
  EXPECT_FALSE(service().lookup(lookup_of(kSmall, "replay:h100-sxm")).shipped());
  EXPECT_THAT([&] { write_shipped(options.database, "replay:h100-sxm", folder / "again"); },
              throws_error(Code::kFailedPrecondition, "a real GPU"));

  request.set_device("h200");
  EXPECT_THAT([&] { service().submit_job(request); }, throws_error(Code::kInvalidArgument, "is of h100-sxm"));
}

TEST_F(ShippingTest, WhatCannotBeRunOrReplayedNamesTheRemedy) {
  EXPECT_THAT(run(job_of({kSmall})).status().message(),
              testing::AllOf(HasSubstr("driver is not installed"), HasSubstr("--replay h100-sxm")));
  v1::SubmitJobRequest request = job_of({kLarge});
  EXPECT_THAT(run(request).status().message(), HasSubstr(tuned.problem()));
  request.set_replay("h100");
  const v1::Job job = run(request);
  EXPECT_THAT(job.status().message(), testing::AllOf(HasSubstr("does not hold"), HasSubstr(tuned.problem())));
  EXPECT_FALSE(job.errors().at(0).compiled().empty());
}

TEST_F(ShippingTest, OnlyTheServersOwnOptionMayBeAPath) {
  machine.shipped.clear();
  options.replay = folder / "data/h100-sxm.recording";
  v1::SubmitJobRequest request = job_of({kSmall});
  EXPECT_EQ(run(request).results().at(0).device(), "replay:h100-sxm");
  EXPECT_EQ(service().lookup(lookup_of(kSmall, "h200")).device(), built_in("h200").name());
  request.set_replay(options.replay);
  EXPECT_THAT([&] { service().submit_job(request); }, throws_error(Code::kNotFound));
}

}  // namespace
}  // namespace warptune::server
