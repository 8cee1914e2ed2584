#include <grpcpp/create_channel.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <fstream>

#include "server/api/rpc_server.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

/// An RPC that is missing here fails the test.
const std::map<std::string, Role> kLeastRoles{{"SubmitJob", Role::kTune},
                                              {"WatchJob", Role::kRead},
                                              {"GetJob", Role::kRead},
                                              {"ListJobs", Role::kRead},
                                              {"CancelJob", Role::kTune},
                                              {"Lookup", Role::kRead},
                                              {"ListCandidates", Role::kRead},
                                              {"ShowCandidate", Role::kRead},
                                              {"GetArtifact", Role::kRead},
                                              {"PutArtifact", Role::kCustom},
                                              {"FindMissingArtifacts", Role::kCustom},
                                              {"PrepareDevice", Role::kTune},
                                              {"ListResults", Role::kRead},
                                              {"ImportResults", Role::kTune},
                                              {"RecordTimings", Role::kTune},
                                              {"ProposeConfigs", Role::kCustom},
                                              {"ForgetProblems", Role::kTune},
                                              {"PruneHistory", Role::kTune},
                                              {"ListTrials", Role::kRead},
                                              {"ListDevices", Role::kRead}};

const std::map<Role, std::string> kHeaders{{Role::kRead, "Bearer reading-0123456789"},
                                           {Role::kTune, "Bearer tuning-0123456789"},
                                           {Role::kCustom, "Bearer custom-0123456789"}};

class AccessTest : public ServerFixture {
 protected:
  AccessTest() {
    std::ofstream(security.tokens)
        << "# The team.\r\nfleet read reading-0123456789\r\n\nci\ttune tuning-0123456789 # CI\n"
           "author custom custom-0123456789";
  }

  void start() {
    gate.emplace(security);
    server.emplace(current_service(), *gate, activity, folder / "socket", "127.0.0.1:0");
    address = server->address();
  }

  /// On the wire every kind of call is a stream of each side's messages.
  grpc::StatusCode status_of_call(const std::string& name, const std::string& header,
                                  const google::protobuf::MessageLite& request = v1::ListDevicesRequest()) {
    using Message = google::protobuf::MessageLite;
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    const auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
    const std::string path = "/warptune.v1.Tuner/" + name;
    grpc::ClientContext context;
    if (!header.empty()) context.AddMetadata("authorization", header);
    v1::ListDevicesRequest reply;
    return grpc::internal::BlockingUnaryCall<Message, Message>(
               channel.get(), {path.c_str(), grpc::internal::RpcMethod::NORMAL_RPC}, &context, request, &reply)
        .error_code();
  }

  Security security{.tokens = folder / "tokens", .allow_custom = true};
  std::optional<Gate> gate;
  Activity activity;
  std::optional<RpcServer> server;
  std::string address;
};

TEST_F(AccessTest, EveryRpcRefusesAMissingWrongOrWeakToken) {
  start();
  const auto* tuner = v1::Job::descriptor()->file()->FindServiceByName("Tuner");
  ASSERT_EQ(tuner->method_count(), kLeastRoles.size());
  for (int n = 0; n < tuner->method_count(); ++n) {
    const std::string& name = tuner->method(n)->name();
    SCOPED_TRACE(name);
    for (const char* header : {"", "Bearer ", "Bearer custom-012345678", "Bearer custom-01234567890",
                               "custom-0123456789", "Basic !", "Basic Og=="}) {
      EXPECT_EQ(status_of_call(name, header), grpc::UNAUTHENTICATED) << header;
    }
    for (const auto& [role, header] : kHeaders) {
      const grpc::StatusCode code = status_of_call(name, header);
      EXPECT_EQ(code == grpc::PERMISSION_DENIED, role < kLeastRoles.at(name)) << header;
      EXPECT_NE(code, grpc::UNAUTHENTICATED);
    }
  }
  address = "unix:" + (folder / "socket").string();
  EXPECT_EQ(status_of_call("FindMissingArtifacts", ""), grpc::OK);
}

TEST_F(AccessTest, CodeNeedsBothTheRoleAndTheFlag) {
  const v1::SubmitJobRequest job = job_of({kSmall, "custom kernel=saxpy n=1"});
  v1::ShowCandidateRequest show;
  show.mutable_problem()->mutable_custom()->mutable_definition();
  start();
  EXPECT_EQ(status_of_call("SubmitJob", kHeaders.at(Role::kTune), job), grpc::PERMISSION_DENIED);
  EXPECT_EQ(status_of_call("ShowCandidate", kHeaders.at(Role::kTune), show), grpc::PERMISSION_DENIED);
  EXPECT_EQ(status_of_call("SubmitJob", kHeaders.at(Role::kCustom), job), grpc::NOT_FOUND);
  server.reset();
  security.allow_custom = false;
  start();
  EXPECT_EQ(status_of_call("SubmitJob", kHeaders.at(Role::kCustom), job), grpc::PERMISSION_DENIED);
}

TEST_F(AccessTest, AJobBearsItsTokensNameWhateverItClaims) {
  start();
  v1::SubmitJobRequest job = job_of({kSmall});
  job.set_client("somebody else");
  ASSERT_EQ(status_of_call("SubmitJob", kHeaders.at(Role::kTune), job), grpc::OK);
  EXPECT_EQ(wait(1).client(), "ci");
}

TEST_F(AccessTest, AMessageOverTheLimitIsRefused) {
  start();
  EXPECT_EQ(status_of_call("Lookup", kHeaders.at(Role::kRead), lookup_of(kSmall, std::string(64 << 20, 'x'))),
            grpc::RESOURCE_EXHAUSTED);
}

TEST_F(AccessTest, AFaultyTokenFileIsRefusedWithoutBeingQuoted) {
  for (const char* text : {"", "ci secret-0123456789 tune", "ci tune secret", "secret-0123456789",
                           "ci tune secret-0123456789 x", "a read secret-0123456789\nb tune secret-0123456789"}) {
    std::ofstream(security.tokens) << text;
    EXPECT_THAT([&] { Gate{security}; }, throws_error(Code::kInvalidArgument, "tokens"));
    EXPECT_THAT([&] { Gate{security}; }, testing::ThrowsMessage<Error>(testing::Not(HasSubstr("secret"))));
  }
}

TEST(Gate, OnlyLoopbackNeedsNothing) {
  for (const char* address : {"127.0.0.1:1", "127.8.9.1:1", "localhost:1", "[::1]:1"})
    EXPECT_NO_THROW(Gate().check_may_listen(address, "--listen"));
  for (const char* address : {"0.0.0.0:1", "[::]:1", "127.example:1", "localhost.example:1", "192.0.2.1:1"}) {
    EXPECT_THAT([&] { Gate().check_may_listen(address, "--listen"); },
                throws_error(Code::kInvalidArgument, "--insecure"));
    EXPECT_NO_THROW(Gate({.insecure = true}).check_may_listen(address, "--listen"));
  }
}

}  // namespace
}  // namespace warptune::server
