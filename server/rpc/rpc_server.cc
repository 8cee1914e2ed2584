#include "server/rpc/rpc_server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "health.pb.h"
#include "kernels/problem/problem.h"
#include "kernels/support/fail.h"
#include "server/service.h"
#include "warptune/v1/tuner.grpc.pb.h"

namespace warptune::server {
namespace {

constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kLargestArtifactBytes = size_t{8} << 30;
constexpr int kLargestRequestBytes = 64 << 20;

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

class Handlers final : public v1::Tuner::Service {
 public:
  Handlers(server::Service& service, Activity& activity, bool allow_custom)
      : service_(service), activity_(activity), allow_custom_(allow_custom) {}

  using Context = grpc::ServerContext;

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request, v1::Job* response) override {
    return handle([&] {
      if (!may_run_code(*context) && std::ranges::any_of(request->problems(), is_custom)) refuse_code();
      *response = service_.submit_job(*request);
    });
  }

  grpc::Status WatchJob(Context* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::Job>* stream) override {
    const grpc::Status status = handle([&] {
      service_.watch_job(
          *request, [&](const v1::Job& job) { stream->Write(job); }, [&] { return !context->IsCancelled(); });
    });
    return context->IsCancelled() ? grpc::Status::CANCELLED : status;
  }

  grpc::Status GetJob(Context*, const v1::GetJobRequest* request, v1::Job* response) override {
    return handle([&] { *response = service_.get_job(*request); });
  }

  grpc::Status ListJobs(Context*, const v1::ListJobsRequest* request, v1::ListJobsResponse* response) override {
    return handle([&] { *response = service_.list_jobs(*request); });
  }

  grpc::Status CancelJob(Context*, const v1::CancelJobRequest* request, v1::Job* response) override {
    return handle([&] { *response = service_.cancel_job(*request); });
  }

  grpc::Status Lookup(Context* context, const v1::LookupRequest* request, v1::LookupResponse* response) override {
    return handle([&] { *response = service_.lookup(*request, [&] { return !context->IsCancelled(); }); });
  }

  grpc::Status ListCandidates(Context*, const v1::ListCandidatesRequest* request,
                              v1::ListCandidatesResponse* response) override {
    return handle([&] { *response = service_.list_candidates(*request); });
  }

  grpc::Status GetArtifact(Context*, const v1::GetArtifactRequest* request,
                           grpc::ServerWriter<v1::ArtifactChunk>* stream) override {
    return handle([&] {
      const std::string bytes = service_.get_artifact(*request);
      v1::ArtifactChunk chunk;
      for (size_t sent = 0; sent < bytes.size(); sent += kChunkBytes) {
        chunk.set_data(bytes.substr(sent, kChunkBytes));
        if (!stream->Write(chunk)) fail(Code::kCancelled, "the client has gone");
      }
    });
  }

  grpc::Status ShowCandidate(Context* context, const v1::ShowCandidateRequest* request,
                             v1::ShowCandidateResponse* response) override {
    return handle([&] {
      if (!may_run_code(*context) && request->problem().custom().has_definition()) refuse_code();
      *response = service_.show_candidate(*request, [&] { return !context->IsCancelled(); });
    });
  }

  grpc::Status PutArtifact(Context* context, grpc::ServerReader<v1::ArtifactChunk>* stream,
                           v1::PutArtifactResponse* response) override {
    return handle([&] {
      if (!may_run_code(*context)) refuse_code();
      std::string bytes;
      for (v1::ArtifactChunk chunk; stream->Read(&chunk);) {
        if ((bytes += chunk.data()).size() > kLargestArtifactBytes)
          fail(Code::kResourceExhausted, "an artifact may have {} GiB; tune on smaller data",
               kLargestArtifactBytes >> 30);
      }
      *response = service_.put_artifact(bytes);
    });
  }

  grpc::Status FindMissingArtifacts(Context* context, const v1::ArtifactKeys* request,
                                    v1::ArtifactKeys* response) override {
    return handle([&] {
      if (!may_run_code(*context)) refuse_code();
      *response = service_.find_missing_artifacts(*request);
    });
  }

  grpc::Status PrepareDevice(Context*, const v1::PrepareDeviceRequest* request, v1::PrepareDeviceResponse*) override {
    return handle([&] { service_.prepare_device(*request); });
  }

  grpc::Status ListResults(Context*, const v1::ListResultsRequest* request,
                           v1::ListResultsResponse* response) override {
    return handle([&] { *response = service_.list_results(*request); });
  }

  grpc::Status ImportResults(Context*, const v1::ImportResultsRequest* request,
                             v1::ImportResultsResponse* response) override {
    return handle([&] { *response = service_.import_results(*request); });
  }

  grpc::Status ListTrials(Context*, const v1::ListTrialsRequest* request, v1::ListTrialsResponse* response) override {
    return handle([&] { *response = service_.list_trials(*request); });
  }

  grpc::Status ListDevices(Context*, const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    return handle([&] { *response = service_.list_devices(*request); });
  }

 private:
  /// The only Unix socket is the private one.
  [[nodiscard]] bool may_run_code(const Context& context) const {
    return allow_custom_ || context.peer().starts_with("unix:");
  }

  static bool is_custom(const v1::Problem& problem) {
    try {
      return problem.has_custom() || normalize(problem).has_custom();
    } catch (const Error&) {
      return false;  // The service refuses it, and says which problem it is.
    }
  }

  [[noreturn]] static void refuse_code() {
    fail(Code::kPermissionDenied,
         "a custom kernel is code on the server's host; send it as the server's owner with no --server, or start the "
         "server with --allow-custom");
  }

  grpc::Status handle(const std::function<void()>& body) {
    try {
      const Activity::Call call(activity_);
      body();
      return grpc::Status::OK;
    } catch (const Error& error) {
      spdlog::log(error.code() == Code::kInternal ? spdlog::level::err : spdlog::level::debug, "{}", error.what());
      return {static_cast<grpc::StatusCode>(error.code()), capped(error.what())};
    } catch (const std::exception& error) {
      spdlog::error("{}", error.what());
      return {grpc::StatusCode::INTERNAL, capped(error.what())};
    }
  }

  server::Service& service_;
  Activity& activity_;
  bool allow_custom_;
};

}  // namespace

struct RpcServer::Running {
  std::unique_ptr<grpc::Service> handlers;
  std::unique_ptr<grpc::Server> server;
};

RpcServer::RpcServer(Service& service, Activity& activity, const std::filesystem::path& socket,
                     const std::string& address, bool allow_custom)
    : running_(std::make_unique<Running>()), address_("unix:" + socket.string()) {
  gpr_set_log_function([](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", entry->message); });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::health::v1::HealthCheckRequest::descriptor();  // Links it in, for reflection to find.
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two servers would share a port in silence.
  builder.SetMaxReceiveMessageSize(kLargestRequestBytes);
  running_->handlers = std::make_unique<Handlers>(service, activity, allow_custom);
  builder.RegisterService(running_->handlers.get());
  // The port comes first, so that no client finds the socket of a server that then fails to start.
  int port = 0;
  if (!address.empty()) builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.AddListeningPort(address_, grpc::InsecureServerCredentials());
  running_->server = builder.BuildAndStart();
  if (!running_->server && !address.empty() && port == 0) {
    fail(Code::kFailedPrecondition,
         "cannot listen on {}: the port is in use, or the address is not this host's; choose another with --listen",
         address);
  }
  if (!running_->server) fail(Code::kFailedPrecondition, "cannot listen on {}; remove that file", socket.string());
  running_->server->GetHealthCheckService()->SetServingStatus(v1::Tuner::service_full_name(), true);
  if (!address.empty()) address_ = fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
}

RpcServer::~RpcServer() { running_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2)); }

}  // namespace warptune::server
