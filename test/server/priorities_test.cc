#include "server/jobs/priorities.h"

#include "test/server/fixture.h"

namespace warptune::server {
namespace {

using Seconds = std::chrono::duration<double>;

TEST(ShareOf, FollowsTheWeightsAboveAFloorAndPassesOnWhatIsLeft) {
  const std::vector<double> weights = {90, 10, 1e-9};
  EXPECT_NEAR(share_of(Seconds(106), Seconds(0), weights, 0).count(), 92, 1e-6);
  EXPECT_NEAR(share_of(Seconds(106), Seconds(92), weights, 1).count(), 12, 1e-6);
  EXPECT_NEAR(share_of(Seconds(106), Seconds(4), weights, 1).count(), 100, 1e-6);
  EXPECT_NEAR(share_of(Seconds(106), Seconds(200), weights, 2).count(), 2, 1e-6);
  EXPECT_NEAR(share_of(Seconds(3), Seconds(0), weights, 0).count(), 0.5 + 1.5 * 0.9, 1e-6);
}

class PrioritiesTest : public ServerFixture {
 protected:
  PrioritiesTest() { machine.add_gpu("h100"); }
};

TEST_F(PrioritiesTest, TheHeaviestProblemIsTunedFirst) {
  v1::SubmitJobRequest request = job_of({kSmall, kLarge});
  request.set_total_budget_seconds(60);
  EXPECT_EQ(run(request).results().at(1).id(), 1);

  request = job_of({kLarge, kSmall});
  request.mutable_problems(1)->set_count(1000);
  EXPECT_EQ(run(request).results().at(1).id(), 3);
}

TEST_F(PrioritiesTest, ATotalBudgetExcludesAnotherBudget) {
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_total_budget_seconds(-1);
  EXPECT_THAT([&] { service().submit_job(request); }, throws_error(Code::kInvalidArgument, "out of range"));
  request.set_total_budget_seconds(10);
  request.set_budget_seconds(1);
  EXPECT_THAT([&] { service().submit_job(request); }, throws_error(Code::kInvalidArgument, "give only one"));
}

}  // namespace
}  // namespace warptune::server
