#include <google/protobuf/empty.pb.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/client_unary_call.h>
#include <sys/file.h>

#include <fstream>
#include <future>

#include "core/base/paths.h"
#include "server/api/rpc_server.h"
#include "server/main/ownership.h"
#include "server/main/serve.h"
#include "test/server/fixture.h"
#include "warptune/v1/tuner.grpc.pb.h"

namespace warptune::server {
namespace {

using Stub = v1::Tuner::Stub;

std::shared_ptr<grpc::Channel> channel_to(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

/// serve() on a thread of its own.
class ServerThread {
 public:
  ServerThread(const Options& options, const Host& host)
      : done_(std::async(
            std::launch::async, serve, options, host, [this] { return interrupted_.load(); }, OpenFront())) {}
  ~ServerThread() { interrupted_ = true; }

  [[nodiscard]] bool ended() const { return done_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

  /// Throws what serve() threw.
  void join() { done_.get(); }

 private:
  std::atomic<bool> interrupted_ = false;
  std::future<void> done_;
};

class RpcTest : public ServerFixture {
 protected:
  RpcTest() { machine.add_gpu("h100"); }

  template <class Request, class Response>
  grpc::Status call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                    const Request& request, std::type_identity_t<Response>* response = nullptr) {
    grpc::ClientContext context;
    Response ignored;
    return (Stub(channel_to(address)).*method)(&context, request, response != nullptr ? response : &ignored);
  }

  bool answers() {
    return eventually([&] { return call(&Stub::ListJobs, {}).ok(); });
  }

  std::vector<v1::Job> watch(int64_t id) {
    grpc::ClientContext context;
    Stub stub(channel_to(address));
    const auto stream = stub.WatchJob(&context, with_id<v1::WatchJobRequest>(id));
    std::vector<v1::Job> updates;
    for (v1::Job job; stream->Read(&job);) updates.push_back(job);
    EXPECT_TRUE(stream->Finish().ok());
    return updates;
  }

  [[nodiscard]] Options embedded() const {
    Options copy = options;
    copy.embedded = true;
    return copy;
  }

  std::string address = "unix:" + socket_path(options.database).string();
};

TEST_F(RpcTest, AJobItsWinnerAndItsCubinOutliveTheServer) {
  v1::Job job;
  v1::LookupRequest query = lookup_of(kSmall);
  query.mutable_capabilities()->set_launcher_level(1000);
  v1::LookupResponse answer;
  {
    const ServerThread server(options, host());
    ASSERT_TRUE(answers());
    ASSERT_TRUE(call(&Stub::SubmitJob, job_of({kSmall}), &job).ok());
    std::vector<v1::Job> updates = watch(job.id());
    job = updates.back();
    updates.pop_back();
    for (const v1::Job& update : updates) EXPECT_TRUE(update.results().empty());
    ASSERT_TRUE(call(&Stub::Lookup, query, &answer).ok());
    EXPECT_EQ(answer.config(), job.results().at(0).own().candidate().config());
  }
  EXPECT_FALSE(std::filesystem::exists(socket_path(options.database)));

  const ServerThread server(options, host());
  ASSERT_TRUE(answers());
  EXPECT_EQ(watch(job.id()).at(0).DebugString(), job.DebugString());
  v1::GetArtifactRequest artifact;
  artifact.set_key(answer.launch().steps().at(0).kernel().cubin());
  grpc::ClientContext context;
  Stub stub(channel_to(address));
  const auto stream = stub.GetArtifact(&context, artifact);
  std::string image;
  for (v1::ArtifactChunk chunk; stream->Read(&chunk);) image += chunk.data();
  EXPECT_TRUE(stream->Finish().ok());
  EXPECT_TRUE(image == FakeCompiler::image_of(artifact.key()));
}

TEST_F(RpcTest, OnlyThePrivateSocketMayNameALibrarysFile) {
  std::vector<std::string> loaded;
  machine.load = [&](const std::vector<std::string>& files) { loaded = files; };
  v1::SubmitJobRequest request = job_of({kSmall});
  v1::Library& library = *request.add_libraries();
  library.set_family("cublaslt");
  library.set_file(folder / "libcublasLt.so.13");
  std::ofstream(library.file()) << "code";

  Activity activity;
  const Gate gate;
  const RpcServer server(current_service(), gate, activity, folder / "socket", "127.0.0.1:0");
  v1::Job job;
  address = server.address();
  ASSERT_TRUE(call(&Stub::SubmitJob, request, &job).ok());
  EXPECT_THAT(wait(job.id()).warning(), HasSubstr("the server has none"));
  EXPECT_THAT(loaded, testing::IsEmpty());

  address = "unix:" + (folder / "socket").string();
  ASSERT_TRUE(call(&Stub::SubmitJob, request, &job).ok());
  EXPECT_EQ(wait(job.id()).warning(), "");
  EXPECT_THAT(loaded, testing::ElementsAre(library.file()));
}

TEST_F(RpcTest, ErrorsArriveAsStatusCodesOnAPortThatIsNotShared) {
  Activity activity;
  const Gate gate;
  const RpcServer server(current_service(), gate, activity, folder / "socket", "127.0.0.1:0");
  address = server.address();
  EXPECT_EQ(call(&Stub::Lookup, lookup_of("gemm m=1")).error_code(), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(call(&Stub::GetJob, with_id<v1::GetJobRequest>(7)).error_code(), grpc::NOT_FOUND);
  EXPECT_EQ(call(&Stub::CancelJob, with_id<v1::CancelJobRequest>(7)).error_code(), grpc::NOT_FOUND);
  EXPECT_EQ(call(&Stub::SubmitJob, job_of({"gemm m=400000 n=400000 k=64 dtype=bf16"})).error_code(),
            grpc::RESOURCE_EXHAUSTED);
  v1::ListJobsRequest bad_page;
  bad_page.set_page_token("second");
  EXPECT_EQ(call(&Stub::ListJobs, bad_page).error_code(), grpc::INVALID_ARGUMENT);

  const grpc::Status long_message = call(&Stub::Lookup, lookup_of(kSmall, std::string(100'000, 'x')));
  EXPECT_EQ(long_message.error_code(), grpc::NOT_FOUND);
  EXPECT_THAT(long_message.error_message(), HasSubstr("h100-sxm"));

  EXPECT_THAT([&] { RpcServer(current_service(), gate, activity, folder / "other", address); },
              throws_error(Code::kFailedPrecondition, "in use"));
}

TEST_F(RpcTest, CandidatesComeInPages) {
  const std::vector<v1::Candidate> all = kernels::candidates(parse_problem(kSmall), built_in("h100"));
  v1::ListCandidatesRequest request;
  request.mutable_problem()->set_text(kSmall);
  request.set_page_size(2);
  request.set_page_token(service().list_candidates(request).next_page_token());
  const v1::ListCandidatesResponse second = service().list_candidates(request);
  EXPECT_EQ(second.total(), all.size());
  EXPECT_EQ(second.candidates().at(0).config(), all.at(2).config());
}

TEST_F(RpcTest, IsHealthy) {
  const ServerThread server(options, host());
  ASSERT_TRUE(answers());
  // gRPC installs no stub for its health service, so messages with the same fields stand in for its own.
  v1::GetArtifactRequest service_name;
  service_name.set_key("warptune.v1.Tuner");
  v1::Status health;
  grpc::ClientContext context;
  const grpc::internal::RpcMethod check("/grpc.health.v1.Health/Check", grpc::internal::RpcMethod::NORMAL_RPC);
  ASSERT_TRUE(
      grpc::internal::BlockingUnaryCall(channel_to(address).get(), check, &context, service_name, &health).ok());
  constexpr int kServing = 1;
  EXPECT_EQ(health.code(), kServing);
}

TEST_F(RpcTest, ReflectionDescribesEachService) {
  using Raw = google::protobuf::Empty;
  constexpr int kFileContainingSymbol = 4;
  const ServerThread server(options, host());
  ASSERT_TRUE(answers());
  const auto channel = channel_to(address);
  const grpc::internal::RpcMethod ask("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                                      grpc::internal::RpcMethod::BIDI_STREAMING);
  for (const auto& [service, message] :
       {std::pair("warptune.v1.Tuner", "LookupRequest"), std::pair("grpc.health.v1.Health", "HealthCheckRequest")}) {
    grpc::ClientContext context;
    const std::unique_ptr<grpc::ClientReaderWriter<Raw, Raw>> stream(
        grpc::internal::ClientReaderWriterFactory<Raw, Raw>::Create(channel.get(), ask, &context));
    Raw request, reply;
    Raw::GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(kFileContainingSymbol, service);
    ASSERT_TRUE(stream->Write(request) && stream->Read(&reply));
    EXPECT_THAT(reply.SerializeAsString(), HasSubstr(message));
  }
}

TEST_F(RpcTest, ADatabaseHasOneOwner) {
  const ServerThread owner(options, host());
  ASSERT_TRUE(answers());
  EXPECT_THAT([&] { ServerThread(options, host()).join(); },
              throws_error(Code::kFailedPrecondition, "owned by another server"));
  EXPECT_NO_THROW(ServerThread(embedded(), host()).join());
  EXPECT_TRUE(call(&Stub::ListJobs, {}).ok());
}

TEST_F(RpcTest, AnEmbeddedServerWaitsOutAnOwnerThatIsLeavingAndEndsWhenIdle) {
  std::optional<Ownership> leaving(std::in_place, options.database, true);
  ASSERT_TRUE(leaving->acquire([] { return false; }));
  const ServerThread server(embedded(), host());
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  leaving.reset();
  ASSERT_TRUE(answers());
  EXPECT_TRUE(eventually([&] { return server.ended(); }));
}

TEST_F(RpcTest, AnEmbeddedServerGivesWayOnceItsJobHasEnded) {
  std::atomic<bool> held = true;
  machine.check = [&](const v1::Problem&, const v1::Candidate&) { eventually([&] { return !held; }); };
  const ServerThread first(embedded(), host());
  ASSERT_TRUE(answers());
  v1::Job job;
  ASSERT_TRUE(call(&Stub::SubmitJob, job_of({kSmall}), &job).ok());

  const ServerThread successor(options, host());
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_FALSE(first.ended() || successor.ended());
  held = false;
  // These calls would keep it alive for ever, were nobody waiting.
  EXPECT_TRUE(eventually([&] { return call(&Stub::ListJobs, {}).ok() && first.ended(); }));
  EXPECT_EQ(watch(job.id()).back().state(), v1::Job::STATE_DONE);
}

TEST_F(RpcTest, TheNextServerFinishesTheJobsOfOneThatWasStopped) {
  machine.check = [](auto&, auto&) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); };
  {
    const ServerThread server(options, host());
    ASSERT_TRUE(answers());
    for (int i = 0; i < 2; ++i) ASSERT_TRUE(call(&Stub::SubmitJob, job_of({kSmall})).ok());
  }
  machine.check = [](auto&, auto&) {};
  for (const int64_t id : {1, 2}) {
    EXPECT_EQ(wait(id).state(), v1::Job::STATE_DONE);
    EXPECT_EQ(wait(id).resumed_count(), 1);
  }
}

TEST_F(RpcTest, ALookupEndsWithItsCall) {
  machine.compiler_hangs = true;
  const ServerThread server(options, host());
  ASSERT_TRUE(answers());
  v1::LookupRequest query = lookup_of(kSmall);
  query.mutable_capabilities()->set_launcher_level(1000);
  grpc::ClientContext context;
  v1::LookupResponse answer;
  auto status =
      std::async(std::launch::async, [&] { return Stub(channel_to(address)).Lookup(&context, query, &answer); });
  EXPECT_TRUE(eventually([&] { return machine.compiles > 0; }));
  EXPECT_FALSE(machine.hung_compiles_are_abandoned());
  context.TryCancel();
  EXPECT_EQ(status.get().error_code(), grpc::CANCELLED);
  EXPECT_TRUE(eventually([&] { return machine.hung_compiles_are_abandoned(); }));
}

TEST_F(RpcTest, TheServerStopsWhileALookupAndAJobWaitForTheCompiler) {
  machine.gpus.clear();
  machine.compiler_hangs = true;
  v1::LookupRequest query = lookup_of(kSmall);
  query.mutable_capabilities()->set_launcher_level(1000);
  std::future<grpc::Status> status;
  {
    const ServerThread server(options, host());
    ASSERT_TRUE(answers());
    status = std::async(std::launch::async, [&] { return call(&Stub::Lookup, query); });
    ASSERT_TRUE(eventually([&] { return machine.compiles == 1; }));
    ASSERT_TRUE(call(&Stub::SubmitJob, job_of({kLarge})).ok());
    ASSERT_TRUE(eventually([&] { return machine.compiles > 1; }));
  }
  const grpc::Status ended = status.get();
  EXPECT_EQ(ended.error_code(), grpc::UNAVAILABLE);
  EXPECT_THAT(ended.error_message(), HasSubstr("shutting down"));
  EXPECT_EQ(Store(options.database).jobs.unfinished().size(), 1);
}

TEST_F(RpcTest, ALockFileThatWasTakenAwayGivesNoSecondOwner) {
  std::optional<Ownership> failing(std::in_place, options.database, false);
  ASSERT_TRUE(failing->acquire([] { return false; }));
  Ownership waiting(options.database, false);
  failing.reset();
  ASSERT_FALSE(std::filesystem::exists(lock_path(options.database)));
  ASSERT_TRUE(waiting.acquire([] { return false; }));
  EXPECT_FALSE(LockFile(lock_path(options.database)).try_lock(LOCK_EX));
}

}  // namespace
}  // namespace warptune::server
