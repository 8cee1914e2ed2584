#include "server/jobs/scheduler.h"

#include <gmock/gmock.h>

namespace warptune::server {
namespace {

using testing::ElementsAre;

bool any_job(int64_t /*job*/) { return true; }

std::vector<int64_t> jobs_in_turn(JobScheduler& scheduler) {
  std::vector<int64_t> jobs;
  while (const auto turn = scheduler.take(any_job)) {
    jobs.push_back(turn->job);
    scheduler.finish(*turn);
  }
  return jobs;
}

TEST(JobScheduler, GoesByPriorityThenClientThenJob) {
  JobScheduler scheduler;
  scheduler.add(1, "greedy", 0, {"", ""});
  scheduler.add(2, "greedy", 0, {"", ""});
  scheduler.add(3, "modest", 0, {"", ""});
  scheduler.add(4, "patient", -1, {""});
  scheduler.add(5, "urgent", 1, {"", ""});
  EXPECT_THAT(jobs_in_turn(scheduler), ElementsAre(5, 5, 1, 3, 2, 3, 1, 2, 4));
}

TEST(JobScheduler, NewcomersCannotStarveASweep) {
  JobScheduler scheduler;
  scheduler.add(1, "sweep", 0, std::vector<std::string>(100));
  int sweeps_turns = 0;
  for (int64_t job = 2; job < 12; ++job) {
    const JobScheduler::Step turn = scheduler.take(any_job).value();
    scheduler.finish(turn);
    scheduler.add(job, std::to_string(job), 0, {""});
    sweeps_turns += turn.job == 1 ? 1 : 0;
  }
  EXPECT_GE(sweeps_turns, 4);
}

TEST(JobScheduler, NeverHasOneKeyOutTwice) {
  JobScheduler scheduler;
  scheduler.add(1, "", 0, {"a"});
  scheduler.add(2, "", 0, {"a", "b"});
  scheduler.add(3, "", 0, {"a"});
  const JobScheduler::Step first = scheduler.take(any_job).value();
  EXPECT_EQ(scheduler.take(any_job), (JobScheduler::Step{2, 1}));
  EXPECT_EQ(scheduler.take(any_job), std::nullopt);
  scheduler.remove(3);
  EXPECT_THAT(scheduler.equal_to(first), ElementsAre(JobScheduler::Step{2, 0}));
  scheduler.stop_waiting({2, 0});
  EXPECT_FALSE(scheduler.has_waiting(2));
}

}  // namespace
}  // namespace warptune::server
