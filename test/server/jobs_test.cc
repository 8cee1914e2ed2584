#include <cmath>
#include <set>

#include "test/server/fixture.h"

namespace warptune::server {
namespace {

class JobsTest : public ServerFixture {
 protected:
  JobsTest() { machine.add_gpu("h100"); }
  ~JobsTest() override {
    held = false;
    stop();
  }

  /// Searches of the large problem stand still at their first check for as long as `held` is true.
  void hold_large_problem() {
    held = true;
    machine.check = [this](const v1::Problem& problem, const v1::Candidate&) {
      if (problem.text() != parse_problem(kLarge).text()) return;
      ++waiting;
      eventually([this] { return !held; });
    };
  }

  v1::Job get(int64_t id) { return service().get_job(id); }

  std::atomic<bool> held = false;
  std::atomic<int> waiting = 0;
};

int code_of(Code code) { return static_cast<int>(code); }

TEST_F(JobsTest, ATunedProblemIsStoredAndServedAfterARestart) {
  const v1::Job job = run(job_of({kSmall, kLarge}));
  ASSERT_EQ(job.state(), v1::Job::STATE_DONE) << job.status().message();
  EXPECT_EQ(job.finished_count(), 2);
  ASSERT_EQ(job.results_size(), 2);
  const v1::Result& result = job.results(1);
  EXPECT_EQ(result.problem(), parse_problem(kLarge).text());

  stop();
  EXPECT_EQ(get(job.id()).DebugString(), job.DebugString());
  const v1::LookupResponse answer = service().lookup(lookup_of(kLarge));
  EXPECT_EQ(answer.config(), result.own().candidate().config());
  EXPECT_EQ(answer.time_us(), result.own().timing().median_us());
  EXPECT_TRUE(answer.checked());
  EXPECT_FALSE(answer.stale());
  EXPECT_EQ(machine.probes, 1);
  EXPECT_EQ(machine.benches_made, 1);

  v1::ListTrialsRequest trials;
  trials.set_result_id(result.id());
  EXPECT_EQ(service().list_trials(trials).trials_size(), result.tried());
}

TEST_F(JobsTest, TuningAgainSearchesAgainAndTriesTheEarlierWinner) {
  std::vector<std::string> checked;
  machine.check = [&](const v1::Problem&, const v1::Candidate& candidate) { checked.push_back(candidate.config()); };
  const v1::Result first = run(job_of({kSmall})).results().at(0);
  checked.clear();
  const v1::Result second = run(job_of({kSmall})).results().at(0);
  EXPECT_EQ(checked.at(0), first.own().candidate().config());
  EXPECT_EQ(service().list_results({}).results().at(0).id(), second.id());
}

TEST_F(JobsTest, BadRequestsMakeNoJob) {
  const auto refused = [&](Code code, const std::string& words,
                           const std::function<void(v1::SubmitJobRequest&)>& spoil) {
    v1::SubmitJobRequest request = job_of({kSmall});
    spoil(request);
    EXPECT_THAT([&] { service().submit_job(request); }, throws_error(code, words));
  };
  refused(Code::kInvalidArgument, "no problems", [](auto& r) { r.clear_problems(); });
  refused(Code::kInvalidArgument, "problem 2 of 2", [](auto& r) { r.add_problems()->set_text("gemm m=-1"); });
  refused(Code::kInvalidArgument, "lucky", [](auto& r) { r.set_strategy("lucky"); });
  refused(Code::kInvalidArgument, "budget", [](auto& r) { r.set_budget_seconds(-1); });
  refused(Code::kInvalidArgument, "budget", [](auto& r) { r.set_budget_seconds(std::nan("")); });
  refused(Code::kInvalidArgument, "takes no config", [](auto& r) { r.set_config("x=1"); });
  refused(Code::kInvalidArgument, "colour", [](auto& r) {
    r.set_kind(v1::JOB_KIND_BENCH);
    r.set_config("colour=1");
  });
  refused(Code::kNotFound, "h100-sxm", [](auto& r) { r.set_device("h999"); });
  refused(Code::kNotFound, "no recording", [](auto& r) { r.set_replay("h100"); });
  refused(Code::kResourceExhausted, "GiB",
          [](auto& r) { r.mutable_problems(0)->set_text("gemm m=400000 n=400000 k=64 dtype=bf16 b=col"); });
  EXPECT_TRUE(service().list_jobs({}).jobs().empty());
}

TEST_F(JobsTest, ABenchJobChangesNoWinner) {
  const v1::Result tuned = run(job_of({kSmall})).results().at(0);
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_kind(v1::JOB_KIND_BENCH);
  const v1::Result benched = run(request).results().at(0);
  EXPECT_EQ(benched.own().candidate().config(), tuned.own().candidate().config());
  EXPECT_EQ(benched.tried(), 1);
  EXPECT_EQ(service().list_results({}).results().at(0).id(), tuned.id());
}

TEST_F(JobsTest, AProblemWhereNothingPassesFailsAlone) {
  machine.check = [](const v1::Problem& problem, const v1::Candidate&) {
    if (problem.gemm().m() == 16) throw tuner::CandidateFailure(v1::Failure::KIND_LAUNCH, "too many threads");
  };
  const v1::Job job = run(job_of({kSmall, kLarge}));
  EXPECT_EQ(job.state(), v1::Job::STATE_FAILED);
  EXPECT_EQ(job.status().code(), code_of(Code::kFailedPrecondition));
  EXPECT_THAT(job.status().message(), HasSubstr("1 of 2"));
  EXPECT_THAT(job.errors().at(0).status().message(), HasSubstr("too many threads"));
  EXPECT_EQ(job.results_size(), 1);

  v1::ListTrialsRequest trials;
  trials.set_result_id(1);
  EXPECT_EQ(service().list_trials(trials).trials().at(0).failure().kind(), v1::Failure::KIND_LAUNCH);
}

TEST_F(JobsTest, ALostDeviceEndsTheJobAndTheNextGetsANewWorker) {
  machine.check = [](const v1::Problem& problem, const v1::Candidate&) {
    if (problem.gemm().m() == 16) fail(Code::kUnavailable, "the GPU has fallen off the bus");
  };
  const v1::Job job = run(job_of({kSmall, kLarge}));
  EXPECT_EQ(job.status().code(), code_of(Code::kUnavailable));
  EXPECT_EQ(job.finished_count(), 0);
  EXPECT_EQ(run(job_of({kLarge})).state(), v1::Job::STATE_DONE);
  EXPECT_EQ(machine.benches_made, 2);
}

TEST_F(JobsTest, CancellingKeepsWhatIsFinishedAndReplacesNothingWithHalfASearch) {
  const int64_t earlier = run(job_of({kLarge})).results().at(0).id();
  hold_large_problem();
  const int64_t running = service().submit_job(job_of({kSmall, kLarge})).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  const int64_t queued = service().submit_job(job_of({kSmall})).id();
  EXPECT_EQ(get(running).state(), v1::Job::STATE_RUNNING);
  EXPECT_EQ(get(running).progress().problem(), parse_problem(kLarge).text());
  EXPECT_EQ(service().list_jobs({}).jobs(0).state(), v1::Job::STATE_QUEUED);
  EXPECT_EQ(service().list_jobs({}).jobs(1).finished_count(), 1);
  EXPECT_EQ(service().lookup(lookup_of(kSmall)).source(), v1::LookupResponse::SOURCE_EXACT);

  EXPECT_EQ(service().cancel_job(queued).state(), v1::Job::STATE_CANCELLED);
  service().cancel_job(running);
  held = false;
  const v1::Job job = wait(running);
  EXPECT_EQ(job.state(), v1::Job::STATE_CANCELLED);
  EXPECT_EQ(job.results_size(), 1);
  EXPECT_EQ(service().list_results({}).results().at(0).id(), earlier);
}

TEST_F(JobsTest, TwoGpusRunTwoJobsAtOnce) {
  machine.add_gpu("h100");
  hold_large_problem();
  service().submit_job(job_of({kLarge}));
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  EXPECT_EQ(run(job_of({kSmall})).state(), v1::Job::STATE_DONE);
}

TEST_F(JobsTest, TheWorkerEndsWhenIdle) {
  options.worker_linger = std::chrono::milliseconds(20);
  run(job_of({kSmall}));
  EXPECT_TRUE(eventually([&] { return machine.benches_alive == 0; }));
  EXPECT_EQ(run(job_of({kSmall})).state(), v1::Job::STATE_DONE);
}

TEST_F(JobsTest, APreparedWorkerServesTheNextJob) {
  service().prepare_device({});
  ASSERT_TRUE(eventually([&] { return machine.benches_alive == 1; }));
  EXPECT_EQ(run(job_of({kSmall})).state(), v1::Job::STATE_DONE);
  EXPECT_EQ(machine.benches_made, 1);
}

TEST_F(JobsTest, TwoGpusShareOneJob) {
  machine.add_gpu("h100");
  hold_large_problem();
  const int64_t id = service().submit_job(job_of({kLarge, kSmall})).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0 && get(id).finished_count() == 1; }));
  held = false;
  EXPECT_EQ(wait(id).results().at(0).problem(), kLarge);
}

TEST_F(JobsTest, OneProblemDoesNotWaitBehindASweep) {
  hold_large_problem();
  const int64_t sweep = service().submit_job(job_of({kLarge, "gemm m=1 n=64 k=64 dtype=f16"})).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  const int64_t single = service().submit_job(job_of({kSmall})).id();
  v1::SubmitJobRequest urgent = job_of({"gemm m=2 n=64 k=64 dtype=f16"});
  urgent.set_priority(1);
  const int64_t last = service().submit_job(urgent).id();
  held = false;
  EXPECT_EQ(wait(last).results().at(0).id(), 2);
  EXPECT_EQ(wait(single).results().at(0).id(), 3);
  EXPECT_EQ(wait(sweep).results().at(1).id(), 4);
}

TEST_F(JobsTest, ClientsThatAskForOneProblemAtOnceShareItsSearch) {
  machine.add_gpu("h100");
  hold_large_problem();
  v1::SubmitJobRequest request = job_of({kLarge});
  const int64_t first = service().submit_job(request).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  request.mutable_problems(0)->set_name("theirs");
  const int64_t second = service().submit_job(request).id();
  request.set_seed(7);
  const int64_t unlike = service().submit_job(request).id();
  held = false;
  const v1::Job shared = wait(second);
  EXPECT_EQ(shared.finished_count(), 1);
  EXPECT_EQ(shared.results().at(0).id(), wait(first).results().at(0).id());
  EXPECT_EQ(shared.results(0).name(), "theirs");
  EXPECT_NE(wait(unlike).results().at(0).id(), shared.results(0).id());
}

TEST_F(JobsTest, CancellingASharedSearchLeavesItToTheOthers) {
  hold_large_problem();
  const int64_t first = service().submit_job(job_of({kLarge})).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  const int64_t second = service().submit_job(job_of({kLarge})).id();
  service().cancel_job(first);
  held = false;
  EXPECT_EQ(wait(first).state(), v1::Job::STATE_CANCELLED);
  EXPECT_FALSE(wait(second).results().at(0).cut_short());
}

TEST_F(JobsTest, ARepeatedRequestGivesTheSameJob) {
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_request_id("nightly");
  const int64_t id = run(request).id();
  stop();
  EXPECT_EQ(service().submit_job(request).id(), id);
  request.set_seed(1);
  EXPECT_THAT([&] { service().submit_job(request); }, throws_error(Code::kAlreadyExists, "job 1"));
  request.set_client("another");
  EXPECT_GT(service().submit_job(request).id(), id);
}

TEST_F(JobsTest, AFullQueueRefusesUntilThereIsRoom) {
  options.most_jobs = 2;
  options.most_problems = 3;
  hold_large_problem();
  const auto is_refused = throws_error(Code::kResourceExhausted, "no room");
  service().submit_job(job_of({kLarge}));
  EXPECT_THAT([&] { service().submit_job(job_of({kSmall, kSmall, kSmall})); }, is_refused);
  const int64_t second = service().submit_job(job_of({kLarge})).id();
  EXPECT_THAT([&] { service().submit_job(job_of({kSmall})); }, is_refused);
  held = false;
  wait(second);
  ASSERT_TRUE(eventually([&] { return !service().busy(); }));
  EXPECT_EQ(run(job_of({kSmall, kSmall, kSmall})).results_size(), 3);
}

TEST_F(JobsTest, ADisturbedResultIsMarkedAndReplacesNoCleanOne) {
  const int64_t clean = run(job_of({kSmall})).results().at(0).id();
  machine.is_shared = true;
  const v1::Job job = run(job_of({kSmall, kLarge}));
  EXPECT_TRUE(job.results().at(0).conditions().shared());
  const auto current = service().list_results({}).results();
  EXPECT_EQ(current.at(0).id(), clean);
  EXPECT_TRUE(current.at(1).conditions().shared());
}

TEST_F(JobsTest, AStoppedServersJobGoesOnWithTheCandidatesThatAreLeft) {
  std::atomic<int> checks = 0;
  std::set<std::string> checked;
  machine.check = [&](const v1::Problem&, const v1::Candidate& candidate) {
    checked.insert(tuner::identity_of(candidate));
    if (++checks == 60) eventually([this] { return !held; });
  };
  held = true;
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_strategy("exhaustive");
  request.set_trials(100);
  const int64_t id = service().submit_job(request).id();
  ASSERT_TRUE(eventually([&] { return get(id).progress().tried() == 59; }));
  const std::jthread release([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    held = false;
  });
  stop();
  const v1::Job job = wait(id);
  EXPECT_EQ(job.state(), v1::Job::STATE_DONE);
  EXPECT_EQ(job.resumed_count(), 1);
  EXPECT_EQ(checked.size(), 100);
  EXPECT_LE(checks, 108);
}

TEST_F(JobsTest, DrainingLetsTheSearchUnderWayEndAndStartsNoOther) {
  hold_large_problem();
  const int64_t id = service().submit_job(job_of({kLarge, kSmall})).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  std::thread closing([&] { service().close(std::chrono::minutes(1)); });
  EXPECT_TRUE(eventually([&] {
    try {
      service().submit_job({});
    } catch (const Error& error) {
      return error.code() == Code::kUnavailable;
    }
    return false;
  }));
  EXPECT_EQ(service().lookup(lookup_of(kSmall)).source(), v1::LookupResponse::SOURCE_DEFAULT);
  held = false;
  closing.join();
  EXPECT_EQ(get(id).results_size(), 1);
  EXPECT_THAT([&] { wait(id); }, throws_error(Code::kUnavailable, "not running"));
  stop();
  EXPECT_EQ(wait(id).finished_count(), 2);
  EXPECT_EQ(get(id).results().at(1).id(), 2);
}

TEST_F(JobsTest, ADeviceThatIsNotHereIsCompiledForAndNotTimed) {
  v1::SubmitJobRequest request = job_of({kSmall});
  request.set_device("h200");
  EXPECT_THAT(run(request).status().message(), HasSubstr("has only h100-sxm"));

  stop();
  options.gpus = {3};
  const v1::Job job = run(job_of({kSmall}));
  EXPECT_EQ(job.status().code(), code_of(Code::kFailedPrecondition));
  EXPECT_THAT(job.status().message(), HasSubstr("--gpus"));
  EXPECT_EQ(job.errors().at(0).compiled().at(0).resources().registers(), 96);
  EXPECT_FALSE(job.errors(0).compiled(0).has_timing());
  EXPECT_EQ(machine.benches_made, 0);
}

}  // namespace
}  // namespace warptune::server
