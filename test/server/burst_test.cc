// Lookups of untuned problems take turns, and exact ones pass them.
#include <future>

#include "test/server/fixture.h"

namespace warptune::server {
namespace {

class BurstTest : public ServerFixture {};

TEST_F(BurstTest, GuessesWaitForATurnAndAnExactAnswerDoesNot) {
  machine.add_gpu("h100");
  v1::SubmitJobRequest job = job_of({kSmall});
  job.set_trials(2);
  run(job);

  // A lookup asks whether it is wanted just before it compiles, and so in its turn.
  const unsigned cores = std::thread::hardware_concurrency();
  std::promise<void> go;
  const std::shared_future<void> gone = go.get_future().share();
  std::atomic<unsigned> at_work = 0;
  std::vector<std::future<v1::LookupResponse>> burst(cores);
  const auto to_launch = [](const char* problem) {
    v1::LookupRequest request = lookup_of(problem);
    request.mutable_capabilities()->set_launcher_level(100);
    return request;
  };
  const Wanted hold = [&] {
    ++at_work;
    gone.wait();
    return true;
  };
  for (auto& each : burst)
    each = std::async(std::launch::async, [&] { return service().lookup(to_launch(kLarge), hold); });
  EXPECT_TRUE(eventually([&] { return at_work == cores; }));

  EXPECT_EQ(service().lookup(to_launch(kSmall)).source(), v1::LookupResponse::SOURCE_EXACT);
  EXPECT_THAT([&] { service().lookup(lookup_of(kLarge), [] { return false; }); },
              throws_error(Code::kCancelled, "waited for its turn"));
  burst.push_back(std::async(std::launch::async, [&] { return service().lookup(to_launch(kLarge)); }));
  go.set_value();
  for (auto& each : burst) EXPECT_TRUE(each.get().has_launch());
}

TEST_F(BurstTest, AGuessThatWaitsForTheCompilerHoldsNoTurn) {
  machine.compiler_hangs = true;
  service();
  std::atomic<bool> is_wanted = true;
  v1::LookupRequest request = lookup_of(kLarge, "h100");
  request.mutable_capabilities()->set_launcher_level(100);
  std::vector<std::future<v1::LookupResponse>> burst(std::thread::hardware_concurrency() + 1);
  for (auto& each : burst)
    each = std::async(std::launch::async, [&] { return service().lookup(request, [&] { return is_wanted.load(); }); });
  EXPECT_TRUE(eventually([&] { return machine.compiles >= std::ssize(burst); }));
  EXPECT_EQ(service().lookup(lookup_of(kSmall, "h100")).source(), v1::LookupResponse::SOURCE_DEFAULT);
  is_wanted = false;
}

}  // namespace
}  // namespace warptune::server
