#include "server/api/rpc_server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <future>

#include "core/base/addresses.h"
#include "core/base/fail.h"
#include "health.pb.h"
#include "server/api/access/guests.h"
#include "warptune/v1/tuner.grpc.pb.h"

namespace warptune::server {
namespace {

constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kLargestArtifactBytes = size_t{8} << 30;
constexpr int kLargestRequestBytes = 64 << 20;
constexpr int kMostCallsAtOnce = 4096;
constexpr int kShortestPingIntervalMs = 5'000;

/// A status travels as metadata, of which clients take 8 KiB, and escaping may triple its length. The end is kept as
/// well as the start, because the remedy stands there.
std::string capped(std::string_view message) {
  constexpr size_t kKeptAtEachEnd = 900;
  if (message.size() <= 2 * kKeptAtEachEnd) return std::string(message);
  const auto character_start = [&](size_t at) {
    while (at > 0 && (message[at] & 0xC0) == 0x80) --at;
    return at;
  };
  return fmt::format("{} ... {}", message.substr(0, character_start(kKeptAtEachEnd)),
                     message.substr(character_start(message.size() - kKeptAtEachEnd)));
}

/// gRPC names a peer "ipv4:127.0.0.1:5555" or "ipv6:%5B::1%5D:5555".
Peer peer_of(const std::string& uri, int server_port) {
  if (!uri.starts_with("ipv4:") && !uri.starts_with("ipv6:")) return {};
  const std::string address = uri.substr(uri.find(':') + 1);
  std::string ip = host_of(address);
  if (constexpr size_t kBracket = 3; ip.starts_with("%5B")) ip = ip.substr(kBracket, ip.size() - 2 * kBracket);
  return {.ip = ip, .port = std::stoi(address.substr(address.rfind(':') + 1)), .server_port = server_port};
}

/// Each handler states the least role that may call it.
class Handlers final : public v1::Tuner::Service {
 public:
  Handlers(CurrentService service, const Gate& gate, Activity& activity, std::shared_future<int> port)
      : service_(std::move(service)), gate_(gate), activity_(activity), port_(std::move(port)) {}

  using Context = grpc::ServerContext;
  using Core = server::Service;

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request, v1::Job* response) override {
    return handle(__func__, *context, Role::kTune, [&](Core& core, const Caller& caller) {
      if (!caller.came_by_private_socket() && std::ranges::any_of(request->problems(), is_custom))
        gate_.require(caller, Role::kCustom);
      v1::SubmitJobRequest named = *request;
      named.set_client(caller.job_client(request->client()));
      if (!caller.came_by_private_socket()) {  // Loading a library runs its code.
        for (v1::Library& library : *named.mutable_libraries()) library.clear_file();
      }
      *response = core.submit_job(named);
    });
  }

  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::Job>* stream) override {
    const grpc::Status status = handle(__func__, *context, Role::kRead, [&](Core& core, const Caller& caller) {
      const auto send = [&](v1::Job job) {
        hide_source_from(caller, core.store(), job);
        stream->Write(job);
      };
      core.watch_job(request->id(), send, while_open(*context));
    });
    return context->IsCancelled() ? grpc::Status::CANCELLED : status;
  }

  grpc::Status GetJob(Context* context, const v1::GetJobRequest* request, v1::Job* response) override {
    return handle(__func__, *context, Role::kRead, [&](Core& core, const Caller& caller) {
      *response = core.get_job(request->id());
      hide_source_from(caller, core.store(), *response);
    });
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request, v1::ListJobsResponse* response) override {
    return handle(__func__, *context, Role::kRead, [&](Core& core, const Caller& caller) {
      *response = core.list_jobs(*request);
      for (v1::Job& job : *response->mutable_jobs()) hide_source_from(caller, core.store(), job);
    });
  }

  grpc::Status CancelJob(Context* context, const v1::CancelJobRequest* request, v1::Job* response) override {
    return handle(__func__, *context, Role::kTune,
                  [&](Core& core, const Caller& caller) { *response = cancel_job_as(caller, core, request->id()); });
  }

  grpc::Status Lookup(Context* context, const v1::LookupRequest* request, v1::LookupResponse* response) override {
    return handle(__func__, *context, Role::kRead, [&](Core& core, const Caller& caller) {
      *response = lookup_as(caller, core, *request, while_open(*context));
    });
  }

  grpc::Status ListCandidates(Context* context, const v1::ListCandidatesRequest* request,
                              v1::ListCandidatesResponse* response) override {
    return forward(__func__, *context, Role::kRead, &Core::list_candidates, *request, *response);
  }

  grpc::Status GetArtifact(Context* context, const v1::GetArtifactRequest* request,
                           grpc::ServerWriter<v1::ArtifactChunk>* stream) override {
    return handle(__func__, *context, Role::kRead, [&](Core& core, const Caller& caller) {
      const std::string bytes = get_artifact_as(caller, core, request->key());
      v1::ArtifactChunk chunk;
      for (size_t sent = 0; sent < bytes.size(); sent += kChunkBytes) {
        chunk.set_data(bytes.substr(sent, kChunkBytes));
        if (!stream->Write(chunk)) fail(Code::kCancelled, "the client has gone");
      }
    });
  }

  grpc::Status ShowCandidate(Context* context, const v1::ShowCandidateRequest* request,
                             v1::ShowCandidateResponse* response) override {
    const Role role = request->problem().custom().has_definition() ? Role::kCustom : Role::kRead;
    return handle(__func__, *context, role, [&](Core& core, const Caller& caller) {
      if (role == Role::kRead && is_custom(request->problem()))
        refuse_guest(caller, "see a stored custom kernel's code");
      *response = core.show_candidate(*request, while_open(*context));
    });
  }

  grpc::Status PutArtifact(Context* context, grpc::ServerReader<v1::ArtifactChunk>* stream,
                           v1::PutArtifactResponse* response) override {
    return handle(__func__, *context, Role::kCustom, [&](Core& core, const Caller&) {
      std::string bytes;
      for (v1::ArtifactChunk chunk; stream->Read(&chunk);) {
        bytes += chunk.data();
        if (bytes.size() > kLargestArtifactBytes)
          fail(Code::kResourceExhausted, "an artifact may have {} GiB; tune on smaller data",
               kLargestArtifactBytes >> 30);
      }
      *response = core.put_artifact(bytes);
    });
  }

  grpc::Status FindMissingArtifacts(Context* context, const v1::ArtifactKeys* request,
                                    v1::ArtifactKeys* response) override {
    return forward(__func__, *context, Role::kCustom, &Core::find_missing_artifacts, *request, *response);
  }

  grpc::Status PrepareDevice(Context* context, const v1::PrepareDeviceRequest* request,
                             v1::PrepareDeviceResponse*) override {
    return handle(__func__, *context, Role::kTune, [&](Core& core, const Caller&) { core.prepare_device(*request); });
  }

  grpc::Status ListResults(Context* context, const v1::ListResultsRequest* request,
                           v1::ListResultsResponse* response) override {
    return forward(__func__, *context, Role::kRead, &Core::list_results, *request, *response);
  }

  grpc::Status RecordTimings(Context* context, const v1::RecordTimingsRequest* request, v1::Job* response) override {
    return handle(__func__, *context, Role::kTune, [&](Core& core, const Caller& caller) {
      refuse_guest(caller, "record times");
      v1::RecordTimingsRequest named = *request;
      named.set_client(caller.recorded_name(request->client()));
      *response = core.record_timings(named);
    });
  }

  grpc::Status ProposeConfigs(Context* context, const v1::ProposeConfigsRequest* request,
                              v1::ProposeConfigsResponse* response) override {
    return forward(__func__, *context, Role::kCustom, &Core::propose_configs, *request, *response);
  }

  grpc::Status ImportResults(Context* context, const v1::ImportResultsRequest* request,
                             v1::ImportResultsResponse* response) override {
    return handle(__func__, *context, Role::kTune, [&](Core& core, const Caller& caller) {
      refuse_guest(caller, "import results");
      v1::ImportResultsRequest named = *request;
      named.set_client(caller.recorded_name(request->client()));
      *response = core.import_results(named);
    });
  }

  grpc::Status ForgetProblems(Context* context, const v1::ForgetProblemsRequest* request,
                              v1::Removed* response) override {
    return handle(__func__, *context, Role::kTune, [&](Core& core, const Caller& caller) {
      refuse_guest(caller, "remove results");
      *response = core.forget_problems(*request);
    });
  }

  grpc::Status PruneHistory(Context* context, const v1::PruneHistoryRequest* request, v1::Removed* response) override {
    return handle(__func__, *context, Role::kTune, [&](Core& core, const Caller& caller) {
      refuse_guest(caller, "remove results");
      *response = core.prune_history(*request);
    });
  }

  grpc::Status ListTrials(Context* context, const v1::ListTrialsRequest* request,
                          v1::ListTrialsResponse* response) override {
    return handle(__func__, *context, Role::kRead, [&](Core& core, const Caller& caller) {
      *response = core.list_trials(*request);
      for (v1::Trial& trial : *response->mutable_trials()) hide_source_from(caller, trial);
    });
  }

  grpc::Status ListDevices(Context* context, const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    return forward(__func__, *context, Role::kRead, &Core::list_devices, *request, *response);
  }

 private:
  static Wanted while_open(const Context& context) {
    return [&context] { return !context.IsCancelled(); };
  }

  /// The only Unix socket is the private one.
  [[nodiscard]] Caller caller_of(const Context& context) const {
    const std::string peer = context.peer();
    if (peer.starts_with("unix:")) return Caller::owner();
    const auto header = context.client_metadata().find("authorization");
    const bool has_header = header != context.client_metadata().end();
    return gate_.identify(has_header ? std::string_view(header->second.data(), header->second.size()) : "",
                          peer_of(peer, port_.get()));
  }

  template <class Request, class Response>
  grpc::Status forward(const char* name, const Context& context, Role role, Response (Core::*method)(const Request&),
                       const Request& request, Response& response) {
    return handle(name, context, role, [&](Core& core, const Caller&) { response = (core.*method)(request); });
  }

  grpc::Status handle(const char* name, const Context& context, Role role,
                      const std::function<void(Core&, const Caller&)>& body) {
    const auto start = std::chrono::steady_clock::now();
    const std::shared_ptr<Core> core = service_();
    grpc::Status status;
    try {
      const Caller caller = caller_of(context);
      gate_.require(caller, role);
      activity_.run([&] { body(*core, caller); });
    } catch (const Error& error) {
      spdlog::log(error.code() == Code::kInternal ? spdlog::level::err : spdlog::level::debug, "{}", error.what());
      status = {static_cast<grpc::StatusCode>(error.code()), capped(error.what())};
    } catch (const std::exception& error) {
      spdlog::error("{}", error.what());
      status = {grpc::StatusCode::INTERNAL, capped(error.what())};
    }
    core->metrics().count_call(name, status.error_code(), std::chrono::steady_clock::now() - start);
    return status;
  }

  const CurrentService service_;
  const Gate& gate_;
  Activity& activity_;
  const std::shared_future<int> port_;  ///< A call may arrive before gRPC has told which port it bound.
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificates});
  return grpc::SslServerCredentials(options);
}

}  // namespace

struct RpcServer::Running {
  std::unique_ptr<grpc::Service> handlers;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(CurrentService service, const Gate& gate, Activity& activity, const std::filesystem::path& socket,
                     const std::string& address)
    : running_(std::make_unique<Running>()), address_("unix:" + socket.string()) {
  gpr_set_log_function([](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", entry->message); });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::health::v1::HealthCheckRequest::descriptor();  // Links it in, for reflection to find.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two servers would share a port in silence.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kShortestPingIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostCallsAtOnce));
  builder.SetMaxReceiveMessageSize(kLargestRequestBytes);
  std::promise<int> bound_port;
  running_->handlers = std::make_unique<Handlers>(std::move(service), gate, activity, bound_port.get_future());
  builder.RegisterService(running_->handlers.get());
  // The port comes first, so that no client finds the socket of a server that then fails to start.
  int port = 0;
  if (!address.empty()) builder.AddListeningPort(address, credentials_for(gate.tls()), &port);
  if (!socket.empty()) builder.AddListeningPort(address_, grpc::InsecureServerCredentials());
  running_->server = builder.BuildAndStart();
  bound_port.set_value(port);
  if (!running_->server && !address.empty() && port == 0) {
    fail(Code::kFailedPrecondition,
         "cannot listen on {}: the port is in use, or the address is not this host's; choose another with --listen",
         address);
  }
  if (!running_->server) fail(Code::kFailedPrecondition, "cannot listen on {}; remove that file", socket.string());
  running_->server->GetHealthCheckService()->SetServingStatus(v1::Tuner::service_full_name(), true);
  if (!address.empty()) address_ = fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
}

void RpcServer::report_unhealthy() { running_->server->GetHealthCheckService()->Shutdown(); }

RpcServer::~RpcServer() { running_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2)); }

}  // namespace warptune::server
