// Users' own kernels, through the service.
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

TEST_F(CustomTest, AHugeSourceIsRefusedBeforeAJobExists) {
  const v1::SubmitJobRequest request = kernel_job(std::string((16 << 20) + 1, ' '));
  EXPECT_THAT([&] { run(request); }, throws_error(Code::kInvalidArgument, "k.cu is larger than 16 MiB"));
}

TEST_F(CustomTest, ALookupNeverServesAnotherRevision) {
  const v1::Result old = tuned(kernel_job("old"));
  EXPECT_EQ(service().lookup(lookup_of("custom kernel=k n=1000")).revision(), old.own().revision());
  EXPECT_THAT([&] { answer_for(kernel_job("new")); }, throws_error(Code::kNotFound, "not been tuned at revision"));

  machine.is_defective = [](auto&) { return true; };
  EXPECT_EQ(run(kernel_job("new")).state(), v1::Job::STATE_FAILED);
  EXPECT_THAT([&] { service().lookup(lookup_of("custom kernel=k n=1000")); },
              throws_error(Code::kNotFound, "has no result"));
  EXPECT_TRUE(service().list_results({}).results(0).stale());
  EXPECT_EQ(answer_for(kernel_job("old")).revision(), old.own().revision());
}

TEST_F(CustomTest, OtherSizesBorrowUncheckedAndTheSourcesOutliveTheCache) {
  const v1::Result result = tuned(kernel_job("source"));
  const std::string key = service().put_artifact("source").key();
  stop();
  std::filesystem::remove_all(options.cubin_cache);
  const v1::LookupResponse answer = service().lookup(lookup_of("custom kernel=k n=3"));
  EXPECT_EQ(answer.source(), v1::LookupResponse::SOURCE_NEAREST);
  EXPECT_EQ(answer.config(), result.own().candidate().config());
  EXPECT_FALSE(answer.checked());
  EXPECT_EQ(jit::CubinCache(options.cubin_cache).artifacts().find(key), "source");
}

TEST_F(CustomTest, ANewRevisionAndNewSizesStartFromTheWinner) {
  const std::string winner = tuned(kernel_job("old", 30)).own().candidate().config();
  ASSERT_NE(winner, "P0=1");
  for (const v1::SubmitJobRequest& request : {kernel_job("new", 30), kernel_job("new", 30, 1, "2000")}) {
    EXPECT_EQ(tuned(request).tried(), 30);
    EXPECT_EQ(checked.front(), winner);
  }
}

TEST_F(CustomTest, TuningAgainMeasuresOnlyWhatIsNew) {
  const std::string winner = tuned(kernel_job("source", 6)).own().candidate().config();
  EXPECT_EQ(tuned(kernel_job("source", 6)).own().candidate().config(), winner);
  EXPECT_THAT(checked, testing::IsEmpty());
  EXPECT_EQ(trials_of(tuned(kernel_job("source", 8))).size(), 8);
  EXPECT_THAT(checked, testing::UnorderedElementsAre(winner, "P0=7", "P0=8"));
  v1::SubmitJobRequest fresh = kernel_job("source", 8);
  fresh.set_fresh(true);
  EXPECT_EQ(tuned(fresh).tried(), 8);
}

TEST_F(CustomTest, ANarrowerSpecRulesTheWinnerOutForAWhile) {
  const std::string winner = tuned(kernel_job("source", 30)).own().candidate().config();
  EXPECT_THAT([&] { answer_for(kernel_job("source", 1)); }, throws_error(Code::kNotFound));
  EXPECT_EQ(tuned(kernel_job("source", 1)).own().candidate().config(), "P0=1");
  EXPECT_EQ(tuned(kernel_job("source", 30)).own().candidate().config(), winner);
}

TEST_F(CustomTest, AVariantIsNotTakenForOneThatHasMoreKeys) {
  v1::Problem problem = normalize(kernel_job("source").problems(0));
  v1::Kernel& kernel = *problem.mutable_custom()->mutable_definition();
  kernel.set_compiler(v1::Kernel::COMPILER_TRITON);
  for (const char* config : {"B=1,S=7", "B=1"}) kernel.add_variants()->set_config(config);
  EXPECT_EQ(kernels::complete(problem, built_in("h100"), "", "B=1").config(), "B=1");
}

TEST_F(CustomTest, ABillionPointsAreSampledWithinTheirConstraints) {
  for (const char* strategy : {"guided", "random", "exhaustive"}) {
    v1::SubmitJobRequest request = kernel_job(strategy, 10, 9);
    request.mutable_problems(0)->mutable_custom()->mutable_definition()->add_constraints("P0 == 9 and P8 == 3");
    request.set_strategy(strategy);
    request.set_trials(20);
    EXPECT_EQ(tuned(request).tried(), 20);
    EXPECT_THAT(checked, testing::Each(testing::EndsWith("P8=3")));
    v1::ListCandidatesRequest listing;
    *listing.mutable_problem() = request.problems(0);
    EXPECT_TRUE(service().list_candidates(listing).total_is_bound());
  }
}

TEST_F(CustomTest, OnlyOneThatPassesBecomesTheReference) {
  machine.check = [](auto&, const v1::Candidate& candidate) {
    if (candidate.config() == "P0=1") throw tuner::CandidateFailure(v1::Failure::KIND_WRONG, "half is unwritten");
  };
  v1::SubmitJobRequest request = kernel_job("source");
  request.set_strategy("exhaustive");
  EXPECT_EQ(tuned(request).reference(), "majority");
  EXPECT_THAT(machine.adopted, testing::ElementsAre("P0=1", "P0=2"));
}

TEST_F(CustomTest, StoppingKeepsTheBestSoFar) {
  std::atomic<int> checks = 0;
  machine.check = [&](auto&, auto&) { ++checks; };
  const int64_t id = service().submit_job(kernel_job("source", 10, 9)).id();
  ASSERT_TRUE(eventually([&] { return checks > 3; }));
  service().cancel_job(id);
  const v1::Job job = wait(id);
  EXPECT_EQ(job.state(), v1::Job::STATE_CANCELLED);
  ASSERT_EQ(job.results_size(), 1);
  EXPECT_TRUE(job.results(0).cut_short());
  EXPECT_EQ(service().lookup(lookup_of("custom kernel=k n=1000")).config(), job.results(0).own().candidate().config());
}

TEST_F(CustomTest, EnergyChoosesAnotherWinner) {
  v1::SubmitJobRequest request = kernel_job("source");
  request.set_objective(v1::OBJECTIVE_ENERGY);
  const v1::Result result = tuned(request);
  for (const v1::Trial& trial : trials_of(result))
    EXPECT_LE(trial.timing().median_us(), result.own().timing().median_us());
  EXPECT_DOUBLE_EQ(result.own().joules(), 1 / result.own().timing().median_us());
}

TEST_F(CustomTest, ABenchComparesRevisionsAndChangesNoAnswer) {
  const v1::Result old = tuned(kernel_job("old"));
  v1::SubmitJobRequest request = kernel_job("old");
  request.set_kind(v1::JOB_KIND_BENCH);
  request.set_against("last");
  EXPECT_THAT([&] { run(request); }, throws_error(Code::kNotFound, "from another revision"));
  *request.mutable_problems() = kernel_job("new").problems();
  const v1::Result result = tuned(request);
  EXPECT_EQ(result.against().earlier().revision(), old.own().revision());
  EXPECT_DOUBLE_EQ(result.against().speedup(),
                   result.against().earlier().timing().median_us() / result.own().timing().median_us());
  EXPECT_EQ(service().lookup(lookup_of("custom kernel=k n=1000")).revision(), old.own().revision());
}

}  // namespace
}  // namespace warptune::server
