#include <cmath>

#include "test/library_candidate.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

using Verdicts = v1::ImportResultsResponse;

class ImportingTest : public ServerFixture {
 protected:
  ImportingTest() {
    const v1::Problem problem = parse_problem(kSmall);
    const v1::Device h100 = built_in("h100");
    result.set_problem(kSmall);
    result.set_device("H100");
    result.set_measured_unix_ms(1000);
    v1::Trial& own = *result.mutable_own();
    *own.mutable_candidate() = kernels::candidates(problem, h100).at(2);
    own.set_revision(kernels::revision_of(own.candidate()));
    own.set_launch_digest(kernels::digest_of(kernels::make_plan(problem, h100, own.candidate()).launch));
    own.mutable_timing()->set_median_us(7);
  }

  Verdicts::Entry send(const v1::Result& sent, bool replace = false) {
    v1::ImportResultsRequest request;
    *request.add_results() = sent;
    request.set_replace(replace);
    return service().import_results(request).entries().at(0);
  }

  [[nodiscard]] v1::Result timed(double us, int64_t unix_ms) const {
    v1::Result other = result;
    other.mutable_own()->mutable_timing()->set_median_us(us);
    other.set_measured_unix_ms(unix_ms);
    return other;
  }

  v1::LookupResponse ask() { return service().lookup(question_of(kSmall, "h100")); }

  v1::Result result;
};

TEST_F(ImportingTest, AResultIsServedButNeverAsChecked) {
  *result.mutable_library()->mutable_candidate() = test::library_candidate(1);
  result.mutable_library()->mutable_timing()->set_median_us(8);
  EXPECT_EQ(send(result).verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(ask().source(), v1::LookupResponse::SOURCE_EXACT);
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_FALSE(ask().checked());
  EXPECT_EQ(send(result, /*replace=*/true).verdict(), Verdicts::VERDICT_UNCHANGED);
  EXPECT_EQ(service().list_results({}).results().at(0).id(), 1);
}

TEST_F(ImportingTest, ANewerOrBetterResultStaysUnlessItIsToBeReplaced) {
  send(result);
  EXPECT_THAT(send(timed(6, 999)).reason(), HasSubstr("is newer:"));
  EXPECT_THAT(send(timed(8, 1001)).reason(), HasSubstr("is better:"));
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_EQ(send(timed(6, 1001)).verdict(), Verdicts::VERDICT_REPLACED);
  EXPECT_EQ(send(timed(9, 1), /*replace=*/true).verdict(), Verdicts::VERDICT_REPLACED);
  EXPECT_EQ(ask().time_us(), 9);
}

TEST_F(ImportingTest, AnOlderRevisionMayLackAParameterAndIsStale) {
  std::string& config = *result.mutable_own()->mutable_candidate()->mutable_config();
  config.resize(config.rfind(','));
  result.mutable_own()->set_revision("older");
  EXPECT_EQ(send(result).verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(ask().time_us(), 7);
  EXPECT_TRUE(ask().stale());
}

TEST_F(ImportingTest, EachInvalidResultIsRefusedWithItsReason) {
  v1::ImportResultsRequest request;
  std::vector<std::string> reasons;
  const auto add = [&](const char* reason) -> v1::Result& {
    reasons.emplace_back(reason);
    return *request.add_results() = result;
  };
  add("m=").set_problem("gemm n=1 k=1 dtype=f16");
  add("needs its code").set_problem("custom kernel=scale n=4");
  add("does not fit").set_problem("gemm m=16 n=256 k=256 dtype=f64");
  add("unknown device").set_device("h999");
  add("no device").clear_device();
  add("no configuration").clear_own();
  add("leaves").mutable_own()->mutable_candidate()->set_config("tile_m=64");
  add("unknown kernel family").mutable_own()->mutable_candidate()->set_family("cublaslt");
  add("no library").mutable_library()->CopyFrom(result.own());
  add("not above 0").mutable_own()->mutable_timing()->set_median_us(NAN);
  add("interval").mutable_own()->mutable_timing()->set_low_us(8);
  add("future").set_measured_unix_ms(INT64_MAX);
  *request.add_results() = result;

  const Verdicts response = service().import_results(request);
  for (int n = 0; n < std::ssize(reasons); ++n) {
    EXPECT_EQ(response.entries(n).verdict(), Verdicts::VERDICT_REFUSED) << reasons[n];
    EXPECT_THAT(response.entries(n).reason(), HasSubstr(reasons[n]));
  }
  EXPECT_EQ(response.entries().rbegin()->verdict(), Verdicts::VERDICT_ADDED);
  EXPECT_EQ(service().list_results({}).results_size(), 1);
}

}  // namespace
}  // namespace warptune::server
