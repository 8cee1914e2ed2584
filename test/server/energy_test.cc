// The objective is part of a problem's key.
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class EnergyTest : public CustomTest {
 protected:
  static std::string for_energy(const std::string& line) { return line + " objective=energy"; }
  v1::LookupResponse ask(const std::string& line) { return service().lookup(lookup_of(line.c_str())); }
};

TEST(Objective, EverySpellingGivesOneKey) {
  for (const std::string line : {kSmall, "custom kernel=k n=1 z=2"}) {
    const v1::Problem thrifty = parse_problem(line + " objective=Energy name=x");
    EXPECT_EQ(thrifty.text(), line + " objective=energy");
    EXPECT_EQ(parse_problem(line + " objective=time").text(), line);
    v1::Problem typed = thrifty;
    EXPECT_EQ(normalize(typed).text(), thrifty.text());
    typed.clear_text();
    EXPECT_EQ(normalize(typed).text(), thrifty.text());
    typed.set_text(line);
    EXPECT_EQ(normalize(typed).text(), thrifty.text());
  }
  EXPECT_THAT([] { parse_problem(std::string(kSmall) + " objective=fame"); },
              throws_error(Code::kInvalidArgument, "use time or energy"));
}

TEST_F(EnergyTest, TheFastestResultStaysWhatOthersGet) {
  v1::SubmitJobRequest built_in_job = job_of({kSmall});
  built_in_job.set_trials(6);
  for (v1::SubmitJobRequest request : {built_in_job, job_with_reference("source")}) {
    const v1::Result fastest = tuned(request);
    request.set_objective(v1::OBJECTIVE_ENERGY);
    const v1::Result thriftiest = tuned(request);
    ASSERT_NE(thriftiest.own().candidate().config(), fastest.own().candidate().config());
    EXPECT_EQ(thriftiest.problem(), for_energy(fastest.problem()));
    for (const v1::Result& result : {fastest, thriftiest}) {
      EXPECT_EQ(ask(result.problem()).config(), result.own().candidate().config());
      EXPECT_TRUE(ask(result.problem()).checked());
    }
  }
}

TEST_F(EnergyTest, ALineSetsItsOwnObjectiveAndLendsNothingToTheFastest) {
  v1::SubmitJobRequest request = job_of({for_energy(kSmall).c_str()});
  request.set_trials(3);
  EXPECT_TRUE(tuned(request).own().has_joules());
  EXPECT_EQ(ask(kSmall).source(), v1::LookupResponse::SOURCE_DEFAULT);
  tuned(kernel_job("source", 6, 1, "1000 objective=energy"));
  EXPECT_THAT([&] { ask("custom kernel=k n=1000"); }, throws_error(Code::kNotFound));
}

TEST_F(EnergyTest, AnImportWithJoulesGoesToTheEnergyKey) {
  v1::SubmitJobRequest job = job_of({kSmall});
  job.set_trials(2);
  v1::ImportResultsRequest request;
  request.set_replace(true);
  (*request.add_results() = tuned(job)).mutable_own()->set_joules(0.003);
  EXPECT_EQ(service().import_results(request).entries(0).verdict(), v1::ImportResultsResponse::VERDICT_ADDED);
  EXPECT_TRUE(ask(kSmall).checked());
  EXPECT_TRUE(ask(for_energy(kSmall)).imported());
}

}  // namespace
}  // namespace warptune::server
