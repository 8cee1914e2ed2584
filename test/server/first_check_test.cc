// The check of a family's first untuned answer on an architecture.
#include <future>

#include "kernels/catalog/own_families.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class FirstCheckTest : public ServerFixture {
 protected:
  FirstCheckTest() {
    machine.add_gpu("a100");
    machine.check = [this](auto&, auto&) { ++checks; };
  }

  v1::LookupResponse launch_of(const char* problem, const std::string& device = "a100") {
    return service().lookup(launch_lookup_of(problem, device));
  }

  std::atomic<int> checks = 0;
};

TEST_F(FirstCheckTest, HappensOnceForEachFamilyAndOutlivesTheServer) {
  machine.libraries = {v1::Candidate()};
  machine.libraries[0].set_family("cublaslt");
  const v1::LookupResponse first = launch_of(kSmall);
  EXPECT_EQ(first.source(), v1::LookupResponse::SOURCE_DEFAULT);
  EXPECT_TRUE(first.checked());
  EXPECT_EQ(checks, 1);
  stop();
  EXPECT_TRUE(launch_of(kSmall).checked());
  EXPECT_FALSE(launch_of("gemm m=16 n=264 k=256 dtype=bf16 b=col").checked());
  EXPECT_EQ(checks, 1);
  EXPECT_TRUE(launch_of("conv n=8 c=64 k=64 size=28x28 filter=3 dtype=f16").checked());
  EXPECT_EQ(checks, 2);
  EXPECT_TRUE(service().list_results({}).results().empty());
  EXPECT_TRUE(service().list_jobs({}).jobs().empty());
}

TEST_F(FirstCheckTest, AMixtureNeedsOneThoughItsProductsHavePassed) {
  const v1::LookupResponse product = launch_of("grouped m=8 n=7 k=7 experts=2 dtype=f16");
  EXPECT_TRUE(launch_of("moe tokens=4 experts=2 top=2 hidden=7 inner=7 dtype=f16").checked());
  EXPECT_TRUE(product.checked());
  EXPECT_EQ(checks, 2);
}

TEST_F(FirstCheckTest, ATunedFamilyNeedsNoneButAnImportedOneDoes) {
  v1::ImportResultsRequest import;
  *import.add_results() = run(job_of({kSmall})).results(0);
  *import.add_trials()->add_trials() = import.results(0).own();
  stop();
  checks = 0;
  launch_of(kLarge);
  EXPECT_EQ(checks, 0);

  stop();
  options.database = folder / "other.db";
  ASSERT_EQ(service().import_results(import).entries(0).verdict(), v1::ImportResultsResponse::VERDICT_ADDED);
  EXPECT_EQ(launch_of(kSmall).source(), v1::LookupResponse::SOURCE_EXACT);
  EXPECT_EQ(checks, 0);
  EXPECT_TRUE(launch_of("gemm m=32 n=256 k=256 dtype=bf16 b=col").checked());
}

TEST_F(FirstCheckTest, AFailureIsStoredAndAnotherKernelIsServed) {
  const std::vector<v1::Candidate> ranked = kernels::candidates(parse_problem(kSmall), built_in("a100"));
  machine.check = [&](auto&, const v1::Candidate& candidate) {
    ++checks;
    if (candidate.config() == ranked[0].config()) throw tuner::CandidateFailure(v1::Failure::KIND_LAUNCH, "refused");
  };
  machine.audit = [&](auto&, const v1::Candidate& candidate) {
    if (candidate.config() == ranked[1].config()) throw tuner::CandidateFailure(v1::Failure::KIND_WRONG, "a race");
  };
  for (int run = 0; run < 2; ++run, stop()) {
    const v1::LookupResponse answer = launch_of(kSmall);
    EXPECT_EQ(answer.config(), ranked[2].config());
    EXPECT_TRUE(answer.checked());
    EXPECT_EQ(checks, 3);
  }
}

TEST_F(FirstCheckTest, AFamilyThatAlwaysFailsIsNeverServed) {
  machine.check = [&](auto&, auto&) {
    ++checks;
    throw tuner::CandidateFailure(v1::Failure::KIND_WRONG, "d[0,0] is nan");
  };
  for (int lookups = 0; lookups < 2; ++lookups)
    EXPECT_THAT([&] { launch_of(kLarge); }, throws_error(Code::kFailedPrecondition, "d[0,0] is nan"));
  EXPECT_EQ(checks, 16);
}

TEST_F(FirstCheckTest, NothingIsServedWhileTheGpuCannotCheck) {
  std::atomic<int> opened = 0;
  machine.open = [&](auto&) {
    if (++opened == 1) fail(Code::kResourceExhausted, "the GPU is full");
    if (opened == 2) fail(Code::kInternal, "the worker is lost");
  };
  EXPECT_THAT([&] { launch_of(kSmall); }, throws_error(Code::kResourceExhausted, "the GPU is full"));
  EXPECT_THAT([&] { launch_of(kSmall); }, throws_error(Code::kUnavailable, "the worker is lost"));
  EXPECT_TRUE(launch_of(kSmall).checked());
}

TEST_F(FirstCheckTest, ConcurrentLookupsShareOneAndCanGiveUp) {
  std::atomic<bool> held = true;
  machine.check = [&](auto&, auto&) {
    ++checks;
    eventually([&] { return !held; });
  };
  service();
  std::vector<std::future<bool>> answers(4);
  for (auto& answer : answers) answer = std::async(std::launch::async, [&] { return launch_of(kSmall).checked(); });
  ASSERT_TRUE(eventually([&] { return checks > 0; }));
  EXPECT_THAT(
      [&] {
        service().lookup(launch_lookup_of(kSmall, "a100"), [polls = std::make_shared<int>()] { return ++*polls < 4; });
      },
      throws_error(Code::kCancelled, "being checked"));
  held = false;
  for (auto& answer : answers) EXPECT_TRUE(answer.get());
  EXPECT_EQ(checks, 1);
}

TEST_F(FirstCheckTest, AnotherModelOfTheArchitectureStandsIn) {
  machine.gpus[0].device.set_name("a100-odd");
  EXPECT_FALSE(launch_of(kSmall).checked());
  EXPECT_EQ(checks, 1);
}

TEST_F(FirstCheckTest, ReadersReplicasAndOtherArchitecturesUseNoGpu) {
  service().lookup(lookup_of(kSmall, "a100"));
  v1::LookupRequest only_exact = launch_lookup_of(kSmall, "a100");
  only_exact.set_launch_only_if_exact(true);
  service().lookup(only_exact);
  stop();
  options.read_only = true;
  EXPECT_TRUE(launch_of(kSmall).has_launch());
  EXPECT_EQ(machine.probes, 0);

  for (options.read_only = false; const char* problem : {kSmall, kLarge}) {
    stop();
    EXPECT_FALSE(launch_of(problem, "h100").checked());
  }
  EXPECT_EQ(machine.probes, 1);
  EXPECT_EQ(machine.benches_made, 0);
}

// It fails after a change to a kernel, until the shipped data is recorded again on a GPU.
TEST_F(FirstCheckTest, EveryFamilyIsShippedAsPassingOnHopper) {
  for (const EmbeddedFile& file : shipped_measurements()) machine.shipped.push_back(file);
  const std::vector<tuner::Recording> winners = tuner::load_winners(machine.shipped);
  const Host hopper = host();
  Store store(options.database);
  Devices devices(options, hopper, store, winners);
  const Results results(store, devices, winners);
  FirstChecks first_checks(store, devices, results, *hopper.compiler,
                           [](auto&, const auto&) { return std::shared_future<void>(); });
  const auto is_due = [&](std::string_view family, const char* device) {
    v1::Candidate candidate;
    candidate.set_family(std::string(family));
    return first_checks.may_be_due({{}, built_in(device), candidate});
  };
  for (const kernels::OwnFamily& family : kernels::own_families()) {
    EXPECT_FALSE(is_due(family.name, "h200")) << family.name;
    EXPECT_TRUE(is_due(family.name, "a100")) << family.name;
  }
  EXPECT_FALSE(is_due("portable_gemm+portable_gemm", "h100"));
}

TEST_F(CustomTest, AFirstCheckInterruptsAnEndlessSearchWhichGoesOnUnharmed) {
  std::atomic<int> checks = 0;
  machine.check = [&](const v1::Problem& open, const v1::Candidate& candidate) {
    EXPECT_EQ(open.has_custom(), candidate.family() == "custom");
    ++checks;
  };
  v1::SubmitJobRequest endless = kernel_job("source", 10, 9);
  endless.set_strategy("random");
  endless.set_budget_seconds(1e5);
  const int64_t id = service().submit_job(endless).id();
  ASSERT_TRUE(eventually([&] { return checks > 3; }));
  EXPECT_TRUE(service().lookup(launch_lookup_of(kSmall, "h100")).checked());
  ASSERT_TRUE(eventually([&, then = checks.load()] { return checks > then + 3; }));
  service().cancel_job(id);
  EXPECT_EQ(wait(id).results().at(0).failed(), 0);
  EXPECT_EQ(machine.benches_made, 1);
}

}  // namespace
}  // namespace warptune::server
