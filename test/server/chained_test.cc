// New searches of problems whose results were timed back to back.
#include "server/results/replacement.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class ChainedTest : public CustomTest {
 protected:
  /// Moves to a database in which this search is chained, and was twice as fast.
  v1::Result make_chained(v1::Result result) {
    std::vector<v1::Trial> trials = trials_of(result);
    stop();
    const auto halve = [](v1::Trial& trial) {
      v1::Timing& timing = *trial.mutable_timing();
      timing.set_median_us(timing.median_us() / 2);
      timing.set_low_us(timing.low_us() / 2);
      timing.set_high_us(timing.high_us() / 2);
    };
    std::ranges::for_each(trials, halve);
    halve(*result.mutable_own());
    result.clear_timing_method();
    options.database = folder / "chained.db";
    Store(options.database).searches.add(result, trials, Outcome::kTuned);
    return result;
  }

  v1::Result current() { return service().list_results({}).results().at(0); }
};

TEST_F(ChainedTest, ASearchMeasuresAllAgainAndReplacesIt) {
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_strategy("random");
  request.set_trials(6);
  const v1::Result first = tuned(request);
  EXPECT_EQ(first.timing_method(), kTimingMethod);
  const std::vector<std::string> tried_first = checked;
  make_chained(first);
  EXPECT_TRUE(current().stale());

  const v1::Result again = tuned(request);
  EXPECT_THAT(checked, testing::UnorderedElementsAreArray(tried_first));
  EXPECT_EQ(current().id(), again.id());
  EXPECT_FALSE(current().stale());
}

TEST_F(ChainedTest, ACustomKernelsTrialsAreNeitherSkippedNorListed) {
  make_chained(tuned(kernel_job("source", 8)));
  const v1::Result narrow = tuned(kernel_job("source", 4));
  EXPECT_EQ(narrow.tried(), 4);
  EXPECT_EQ(trials_of(narrow).size(), 4);
  tuned(kernel_job("source", 8));
  EXPECT_THAT(checked, testing::IsSupersetOf({"P0=5", "P0=6", "P0=7", "P0=8"}));
}

TEST_F(ChainedTest, AStoppedSearchReplacesItOnceItHasTimedItsKernel) {
  const v1::Result result = tuned(job_of({kSmall})), chained = make_chained(result);
  const auto reason_after = [&](const std::vector<v1::Trial>& trials) {
    return reason_to_keep(chained, {Challenger::Origin::kStoppedSearch, result, trials}, service().store(),
                          service().results());
  };
  EXPECT_EQ(reason_after({result.own()}), "");
  EXPECT_EQ(reason_after({}), "unchallenged");
}

}  // namespace
}  // namespace warptune::server
