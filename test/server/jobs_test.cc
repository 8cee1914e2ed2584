#include <cmath>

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

  v1::Job get(int64_t id) { return service().get_job(with_id<v1::GetJobRequest>(id)); }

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
  const v1::LookupResponse answer = service().lookup(question_of(kLarge));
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
  const int64_t queued = service().submit_job(job_of({kSmall})).id();
  ASSERT_TRUE(eventually([&] { return waiting > 0; }));
  EXPECT_EQ(get(running).state(), v1::Job::STATE_RUNNING);
  EXPECT_EQ(get(running).progress().problem(), parse_problem(kLarge).text());
  EXPECT_EQ(service().list_jobs({}).jobs(0).state(), v1::Job::STATE_QUEUED);
  EXPECT_EQ(service().list_jobs({}).jobs(1).finished_count(), 1);
  EXPECT_EQ(service().lookup(question_of(kSmall)).source(), v1::LookupResponse::SOURCE_EXACT);

  EXPECT_EQ(service().cancel_job(with_id<v1::CancelJobRequest>(queued)).state(), v1::Job::STATE_CANCELLED);
  service().cancel_job(with_id<v1::CancelJobRequest>(running));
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

TEST_F(JobsTest, AJobThatAnEarlierServerLeftUnfinishedHasFailed) {
  v1::Job queued;
  queued.set_state(v1::Job::STATE_QUEUED);
  const int64_t id = Store(options.database).add_job(queued);
  EXPECT_EQ(wait(id).state(), v1::Job::STATE_FAILED);
  EXPECT_THAT(get(id).status().message(), HasSubstr("the server ended"));
  EXPECT_GT(service().submit_job(job_of({kSmall})).id(), id);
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
