// What the server stores and serves after audits and majority votes.
#include "server/store/rows.h"
#include "test/library_candidate.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class AuditTest : public CustomTest {
 protected:
  using Hook = std::function<void(const v1::Problem&, const v1::Candidate&)>;

  /// An empty `config` stands for all.
  static Hook failing(const std::string& config, v1::Failure::Kind kind = v1::Failure::KIND_WRONG) {
    return [=](auto&, const v1::Candidate& candidate) {
      if (config.empty() || candidate.config() == config) throw tuner::CandidateFailure(kind, "launch 93 went wrong");
    };
  }

  static v1::SubmitJobRequest as_bench(v1::SubmitJobRequest request) {
    request.set_kind(v1::JOB_KIND_BENCH);
    return request;
  }

  /// Makes a copy of the result current that is as the release would have stored it.
  void store_unaudited(v1::Result result, const std::vector<v1::Trial>& trials) {
    stop();
    result.mutable_own()->clear_audited_launches();
    Store(options.database).searches.add(result, trials, Outcome::kTuned);
  }

  /// Loses the GPU in an audit, and resumes the job from the trials that were on disk, as after a kill.
  v1::Job run_through_a_crash(const v1::SubmitJobRequest& request, const std::function<bool()>& is_time) {
    const Hook usual = machine.audit;
    machine.audit = [&](const v1::Problem& problem, const v1::Candidate& candidate) {
      if (is_time()) fail(Code::kUnavailable, "the GPU is lost");
      usual(problem, candidate);
    };
    v1::Job job = run(request);
    EXPECT_EQ(job.status().message(), "the GPU is lost");
    stop();
    machine.audit = usual;
    job.set_state(v1::Job::STATE_RUNNING);
    job.clear_status();
    sql::Connection db(options.database, sql::Connection::Access::kWrite);
    insert_row(db, "job_requests", "INSERT INTO job_requests VALUES (?, ?, 0)", job.id(), request);
    Store(options.database).jobs.put(job, /*has_ended=*/false);
    return wait(job.id());
  }
};

TEST_F(AuditTest, OnlyAReferenceMakesAnAnswerChecked) {
  v1::SubmitJobRequest ignored = kernel_job("ignored");
  definition_in(ignored).mutable_buffers(0)->set_is_unchecked(true);
  for (const auto& [request, reference] : {std::pair(kernel_job("voted"), "majority"), std::pair(ignored, "none"),
                                           std::pair(job_with_reference("sound"), "data")}) {
    const v1::Result result = tuned(request);
    EXPECT_EQ(result.reference(), reference);
    EXPECT_EQ(result.own().audited_launches(), kAuditedLaunches);
    EXPECT_EQ(answer_for(request).source(), v1::LookupResponse::SOURCE_EXACT);
    EXPECT_EQ(answer_for(request).checked(), result.reference() == "data");
  }
  v1::Result released = tuned(kernel_job("voted"));
  released.set_reference("first");
  store_unaudited(released, {});
  EXPECT_FALSE(answer_for(kernel_job("voted")).checked());
}

TEST_F(AuditTest, WithNoMajorityTheJobSaysSoAndStoresNoWinner) {
  machine.output = [](const v1::Candidate& candidate) { return candidate.config().back() % 2; };
  const v1::Job job = run(kernel_job("source", 4));
  EXPECT_THAT(job.status().message(), testing::StartsWith("the outputs of 4 configurations have no majority"));
  EXPECT_THAT(job.status().message(), testing::EndsWith("check=False"));
  EXPECT_TRUE(service().list_results({}).results().empty());
  EXPECT_THAT([&] { answer_for(kernel_job("source", 4)); }, throws_error(Code::kNotFound));
}

TEST_F(AuditTest, AnUnauditedResultAndItsTrialsAreMeasuredAgain) {
  const v1::Result result = tuned(job_with_reference("source"));
  store_unaudited(result, trials_of(result));
  v1::SubmitJobRequest brief = job_with_reference("source");
  brief.set_trials(2);
  EXPECT_EQ(tuned(brief).tried(), 2);
  EXPECT_EQ(tuned(job_with_reference("source")).tried(), 5);
  EXPECT_EQ(tuned(job_with_reference("source")).tried(), 0);
}

TEST_F(AuditTest, ACustomWinnerThatFailsLaterIsServedForNoSize) {
  for (const auto kind : {v1::Failure::KIND_WRONG, v1::Failure::KIND_CRASH, v1::Failure::KIND_TIMEOUT}) {
    const std::string source = v1::Failure::Kind_Name(kind);
    machine.audit = [](auto&, auto&) {};
    tuned(kernel_job(source, 1, 1, "1000"));
    v1::SubmitJobRequest again = kernel_job(source, 1);
    again.set_fresh(true);
    machine.audit = failing("", kind);
    EXPECT_EQ(run(kind == v1::Failure::KIND_CRASH ? again : as_bench(again)).state(), v1::Job::STATE_FAILED);
    for (const char* n : {"1000", "2000"})
      EXPECT_THAT([&] { answer_for(kernel_job(source, 1, 1, n)); }, throws_error(Code::kNotFound, "launch 93"));
    EXPECT_EQ(run(kernel_job(source, 1)).state(), v1::Job::STATE_FAILED);
  }
}

TEST_F(AuditTest, AnotherSizesWinnerDoesNotHideAFailure) {
  tuned(kernel_job("source", 1, 1, "2000"));
  const std::string winner = tuned(kernel_job("source", 30)).own().candidate().config();
  machine.check = failing(winner);
  run(as_bench(kernel_job("source", 30)));
  EXPECT_THAT([&] { answer_for(kernel_job("source", 30)); }, throws_error(Code::kNotFound, "launch 93"));
}

TEST_F(AuditTest, ABuiltInWinnerThatHangsLaterIsNeitherServedNorLent) {
  constexpr const char* kNear = "gemm m=16 n=256 k=512 dtype=bf16 b=col";
  const std::string winner = tuned(job_of({kSmall})).own().candidate().config();
  ASSERT_EQ(service().lookup(lookup_of(kNear)).neighbour().problem(), kSmall);
  machine.check = failing(winner, v1::Failure::KIND_TIMEOUT);
  run(as_bench(job_of({kSmall})));
  EXPECT_NE(service().lookup(lookup_of(kSmall)).config(), winner);
  EXPECT_FALSE(service().lookup(lookup_of(kNear)).has_neighbour());
}

TEST_F(AuditTest, EvenADisturbedSearchReplacesAWinnerThatItFailed) {
  machine.libraries = {test::library_candidate(1), test::library_candidate(2)};
  for (const bool is_library : {false, true}) {
    const char* problem = is_library ? kLarge : kSmall;
    machine.is_shared = false;
    const v1::Result held = tuned(job_of({problem}));
    machine.is_shared = true;
    machine.check = failing((is_library ? held.library() : held.own()).candidate().config());
    const int64_t id = tuned(job_of({problem})).id();
    EXPECT_EQ(service().store().searches.current_of(problem).at(0).id(), id);
  }
}

TEST_F(AuditTest, AnAuditsFailureOutlivesACrashOfTheSearch) {
  for (const bool has_reference : {false, true}) {
    const v1::SubmitJobRequest request = has_reference ? job_with_reference("source") : kernel_job("source");
    std::string racy;
    machine.audit = [&](auto&, const v1::Candidate& candidate) {
      if (!racy.empty()) return;
      racy = candidate.config();
      throw tuner::CandidateFailure(v1::Failure::KIND_WRONG, "a rare race");
    };
    const v1::Job job = run_through_a_crash(request, [&] { return !racy.empty(); });
    EXPECT_NE(job.results().at(0).own().candidate().config(), racy);
    EXPECT_NE(tuned(request).own().candidate().config(), racy);

    v1::SubmitJobRequest fresh = request;
    fresh.set_fresh(true);
    EXPECT_EQ(tuned(fresh).own().candidate().config(), racy);
  }
}

TEST_F(AuditTest, ThoseOutvotedBeforeACrashAreNotHeldToIt) {
  machine.output = [](const v1::Candidate& candidate) { return candidate.config() == "P0=1" ? 1 : 0; };
  v1::SubmitJobRequest request = kernel_job("source");
  request.set_strategy("exhaustive");
  const v1::Job job = run_through_a_crash(request, [] { return true; });
  for (const v1::Trial& trial : trials_of(job.results().at(0)))
    EXPECT_EQ(trial.has_failure(), trial.candidate().config() == "P0=1") << trial.candidate().config();
  v1::Candidate reinstated = job.results(0).own().candidate();
  reinstated.set_config("P0=2");
  EXPECT_FALSE(service().store().checks.has_failed(job.device(), reinstated, job.results(0).own().revision()));
}

TEST_F(AuditTest, AFreshSearchOwesNothingToTheStoredWinner) {
  ASSERT_NE(tuned(kernel_job("source", 30)).own().candidate().config(), "P0=1");
  v1::SubmitJobRequest fresh = kernel_job("source", 30);
  fresh.set_fresh(true);
  EXPECT_EQ(tuned(fresh).tried(), 30);
  EXPECT_EQ(checked.front(), "P0=1");
}

TEST_F(AuditTest, AnImportCannotClaimAnAudit) {
  v1::ImportResultsRequest request;
  v1::Result& claimed = *request.add_results() = tuned(job_of({kSmall}));
  ASSERT_EQ(claimed.own().audited_launches(), kAuditedLaunches);
  claimed.set_device("h200");
  claimed.set_audit_seconds(1);
  *request.add_trials()->add_trials() = claimed.own();
  service().import_results(request);
  const v1::Result imported = service().list_results({}).results().at(1);
  EXPECT_EQ(imported.own().audited_launches(), 0);
  EXPECT_EQ(imported.audit_seconds(), 0);
  EXPECT_EQ(trials_of(imported).at(0).audited_launches(), 0);
}

}  // namespace
}  // namespace warptune::server
