#include "server/jobs/schedule.h"

#include <gmock/gmock.h>

namespace warptune::server {
namespace {

using testing::ElementsAre;

bool any_job(int64_t /*job*/) { return true; }

std::vector<int64_t> jobs_in_turn(Schedule& schedule) {
  std::vector<int64_t> jobs;
  while (const auto turn = schedule.take(any_job)) {
    jobs.push_back(turn->job);
    schedule.finish(*turn);
  }
  return jobs;
}

TEST(Schedule, GoesByPriorityThenClientThenJob) {
  Schedule schedule;
  schedule.add(1, "greedy", 0, {"", ""});
  schedule.add(2, "greedy", 0, {"", ""});
  schedule.add(3, "modest", 0, {"", ""});
  schedule.add(4, "patient", -1, {""});
  schedule.add(5, "urgent", 1, {"", ""});
  EXPECT_THAT(jobs_in_turn(schedule), ElementsAre(5, 5, 1, 3, 2, 3, 1, 2, 4));
}

TEST(Schedule, NewcomersCannotStarveASweep) {
  Schedule schedule;
  schedule.add(1, "sweep", 0, std::vector<std::string>(100));
  int sweeps_turns = 0;
  for (int64_t job = 2; job < 12; ++job) {
    const Schedule::Turn turn = schedule.take(any_job).value();
    schedule.finish(turn);
    schedule.add(job, std::to_string(job), 0, {""});
    sweeps_turns += turn.job == 1 ? 1 : 0;
  }
  EXPECT_GE(sweeps_turns, 4);
}

TEST(Schedule, NeverHasOneKeyOutTwice) {
  Schedule schedule;
  schedule.add(1, "", 0, {"a"});
  schedule.add(2, "", 0, {"a", "b"});
  schedule.add(3, "", 0, {"a"});
  const Schedule::Turn first = schedule.take(any_job).value();
  EXPECT_EQ(schedule.take(any_job), (Schedule::Turn{2, 1}));
  EXPECT_EQ(schedule.take(any_job), std::nullopt);
  schedule.remove(3);
  EXPECT_THAT(schedule.take_equal(first), ElementsAre(Schedule::Turn{2, 0}));
  EXPECT_FALSE(schedule.has_waiting(2));
}

}  // namespace
}  // namespace warptune::server
