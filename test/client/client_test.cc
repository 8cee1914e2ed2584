// The C++ interface, through libwarptune and an embedded server.
#include "warptune/client.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <thread>
#include <vector>

#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

using test::throws_error;

constexpr const char* kLinear = "gemm m=200 n=264 k=512 dtype=bf16 b=col";

Tensor bf16_at(uintptr_t address, Dims shape, Dims strides = {}) {
  return {.data = reinterpret_cast<void*>(address), .dtype = DataType::kBf16, .shape = shape, .strides = strides};
}

class ClientTest : public testing::Test {
 protected:
  static Client make_client() {
    static const test::ScratchFolder folder;
    setenv("WARPTUNE_CACHE", (folder / "cache").c_str(), 1);
    setenv("WARPTUNE_NO_SHIPPED", "1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    unsetenv("WARPTUNE_SERVER");
    return Client({.db = folder / "results.db", .device = "h100"});
  }

  const Client client = make_client();
};

TEST_F(ClientTest, ALookupDescribesItsLaunch) {
  const LaunchInfo info = client.lookup(kLinear).info();
  EXPECT_EQ(info.device, "h100-sxm");
  EXPECT_EQ(info.source, Source::kDefault);
  EXPECT_EQ(info.time_us, std::nullopt);
  EXPECT_GT(info.predicted_us, 0);
  ASSERT_EQ(info.signature.tensors.size(), 3);
  EXPECT_EQ(info.signature.tensors[1].name, "b");
  EXPECT_EQ(info.signature.tensors[1].dtype, DataType::kBf16);
  EXPECT_EQ(info.signature.tensors[1].strides, Dims({1, 512}));
}

TEST_F(ClientTest, ASweepIsPreparedForTheDeviceThatItNames) {
  const LookupOptions options{.device = "h200"};
  client.prepare("elementwise shape=sweep:4096,8192 dtype=f32 expr=x+y", options);
  EXPECT_EQ(client.lookup("elementwise shape=8192 dtype=f32 expr=x+y", options).info().device, "h200-sxm");
  EXPECT_THROW(client.prepare("gemm m=1..0 n=8 k=8 dtype=f16"), Error);
}

TEST_F(ClientTest, AllThreadsAndSpellingsShareOneAnswerUntilRefresh) {
  std::vector<const LaunchInfo*> answers(4);
  {
    std::vector<std::jthread> threads;
    for (const LaunchInfo*& answer : answers) threads.emplace_back([&] { answer = &client.lookup(kLinear).info(); });
  }
  const Launch respelt = client.lookup("GEMM k=512 n=264 m=200 dtype=bfloat16 b=col");
  EXPECT_THAT(answers, testing::Each(&respelt.info()));
  client.refresh();
  EXPECT_NE(&client.lookup(kLinear).info(), &respelt.info());
}

TEST_F(ClientTest, ALaunchChecksItsArguments) {
  const Launch launch = client.lookup(kLinear);
  const Tensor a = bf16_at(1ULL << 40, {200, 512});
  const Tensor b = bf16_at(2ULL << 40, {512, 264}, {1, 512});
  const Tensor d = bf16_at(3ULL << 40, {200, 264});
  const auto with = [&](const std::vector<Argument>& arguments) { return [=] { launch(arguments); }; };
  const auto refused = [](const char* words) { return throws_error(Code::kInvalidArgument, words); };

  EXPECT_THAT(with({{"a", a}, {"b", b}}), refused("d is missing"));
  EXPECT_THAT(with({{"a", a}, {"a", a}, {"b", b}, {"d", d}}), refused("given twice"));
  EXPECT_THAT(with({{"a", a}, {"b", b}, {"d", d}, {"alpha", 2.0}}), refused("unknown argument alpha"));
  EXPECT_THAT(with({{"a", d}, {"b", b}, {"d", a}}), refused("a has shape [200, 264]"));
  EXPECT_THAT(with({{"a", Tensor{.shape = a.shape}}, {"b", b}, {"d", d}}), refused("no type"));
  EXPECT_THAT(with({{"a", a}, {"b", bf16_at(2ULL << 40, b.shape, {1})}, {"d", d}}), refused("b has strides [1]"));
  EXPECT_THAT(with({{"d", d}, {"b", b}, {"a", bf16_at(0, a.shape)}}), refused("null"));
}

TEST_F(ClientTest, AJobThatCannotRunThrowsFromWait) {
  EXPECT_THAT([&] { return client.tune("gemm m=1"); }, throws_error(Code::kInvalidArgument));
  const Job job = client.tune(kLinear);
  EXPECT_THAT([&] { job.wait(); }, throws_error(Code::kFailedPrecondition, "no h100-sxm"));
  EXPECT_TRUE(job.wait_for({}));
  EXPECT_THAT(job.results(), testing::IsEmpty());
}

}  // namespace
}  // namespace warptune
