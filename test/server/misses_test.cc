#include "test/server/fixture.h"

namespace warptune::server {
namespace {

class MissesTest : public ServerFixture {
 protected:
  MissesTest() {
    machine.add_gpu("h100");
    options.miss_interval = std::chrono::milliseconds(5);
  }
  ~MissesTest() override {
    held = false;
    stop();
  }

  v1::LookupResponse ask_to_launch(const char* problem, const std::string& device = "") {
    v1::LookupRequest request = lookup_of(problem, device);
    request.mutable_capabilities()->set_launcher_level(1000);
    return service().lookup(request);
  }

  bool is_tuned(const char* problem) {
    return service().lookup(lookup_of(problem)).source() == v1::LookupResponse::SOURCE_EXACT;
  }

  std::vector<Miss> stored_misses() {
    stop();
    return Store(options.database).misses.most_frequent(10);
  }

  std::atomic<bool> held = false;
};

TEST_F(MissesTest, AreCountedAcrossRestartsUntilTheProblemIsTuned) {
  ask_to_launch(kSmall);
  ask_to_launch(kLarge);
  service().lookup(lookup_of(kSmall));
  stop();
  ask_to_launch(kLarge);
  EXPECT_TRUE(service().list_jobs({}).jobs().empty());
  const std::vector<Miss> misses = stored_misses();
  ASSERT_EQ(misses.size(), 2);
  EXPECT_EQ(misses[0].problem, kLarge);
  EXPECT_EQ(misses[0].device, "h100-sxm");
  EXPECT_EQ(misses[0].count, 2);
  EXPECT_EQ(misses[1].count, 1);
  EXPECT_GT(misses[1].last_unix_ms, 0);

  options.miss_interval = std::chrono::hours(1);
  ask_to_launch(kLarge);
  run(job_of({kLarge}));
  ask_to_launch(kLarge);
  EXPECT_THAT(stored_misses(), testing::ElementsAre(testing::Field(&Miss::problem, kSmall)));
}

TEST_F(MissesTest, AreTunedMostWantedFirstWhereThereIsAGpu) {
  for (int n = 0; n < 3; ++n) ask_to_launch(kSmall, "h200");
  for (const char* problem : {kSmall, kLarge, kLarge}) ask_to_launch(problem);
  stop();
  options.tune_misses = true;
  ASSERT_TRUE(eventually([&] { return is_tuned(kSmall); }));
  EXPECT_EQ(service().list_jobs({}).jobs_size(), 2);
  const v1::Job first = wait(1);
  EXPECT_TRUE(first.for_miss());
  EXPECT_EQ(first.results().at(0).problem(), kLarge);
}

TEST_F(MissesTest, GiveWayToAUsersJobAndComeBack) {
  ask_to_launch(kLarge);  // Its first check must not be held up.
  stop();
  std::atomic<int> waiting = 0;
  held = true;
  machine.check = [&](const v1::Problem&, const v1::Candidate&) {
    ++waiting;
    eventually([this] { return !held; });
  };
  options.tune_misses = true;
  ask_to_launch(kLarge);
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  const int64_t users = service().submit_job(job_of({kSmall})).id();
  held = false;
  EXPECT_TRUE(has_given_way(wait(1)));
  EXPECT_EQ(wait(users).state(), v1::Job::STATE_DONE);
  ASSERT_TRUE(eventually([&] { return is_tuned(kLarge); }));
  EXPECT_EQ(wait(users + 1).state(), v1::Job::STATE_DONE);
  stop();
}

}  // namespace
}  // namespace warptune::server
