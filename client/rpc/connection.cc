#include "client/rpc/connection.h"

#include <grpcpp/client_context.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <random>
#include <string_view>
#include <tuple>

#include "client/rpc/embedded_server.h"
#include "client/rpc/forks.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/paths.h"
#include "core/base/users.h"
#include "warptune/v1/tuner.grpc.pb.h"

namespace warptune::client {
namespace {

using Stub = v1::Tuner::Stub;

using Seconds = std::chrono::duration<double>;

constexpr Seconds kDefaultCallLimit{120};
constexpr Seconds kLongestCallLimit{1e6};
constexpr int kEmbeddedAttempts = 4;

std::string new_request_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

/// gRPC nests its causes with colons, and the innermost is the one that helps.
std::string innermost_cause(const std::string& message) {
  const size_t colon = message.rfind(": ");
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

}  // namespace

class Connection::Impl {
 public:
  Impl(std::string address, const std::string& database, Seconds call_limit, Credentials credentials)
      : address_(address.empty() ? environment_variable("WARPTUNE_SERVER") : std::move(address)),
        call_limit_(call_limit > Seconds() ? std::min(call_limit, kLongestCallLimit) : kDefaultCallLimit) {
    if (address_.empty()) {
      database_ = database_path(database);
      address_ = "unix:" + socket_path(database_).native();
    }
    route_.emplace(address_, std::move(credentials));
  }

  [[nodiscard]] const std::string& address() const { return address_; }

  void limit_time(grpc::ClientContext& context) const {
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(call_limit_));
  }

  /// Runs `rpc`, and again on a new channel if the server has gone: an embedded one ends whenever it is idle, and any
  /// other may have been restarted since the last call. Every RPC is safe to repeat.
  void call(const std::function<grpc::Status(Stub&, grpc::ClientContext&)>& rpc, const std::stop_token& stop = {},
            Intent intent = Intent::kRead) {
    claim_grpc();
    for (int attempt = 1;; ++attempt) {
      const auto [stub, is_new] = acquire(intent);
      grpc::ClientContext context;
      route_->authorize(context);
      grpc::Status status = rpc(*stub, context);
      if (status.ok()) return;
      // A server that is shutting down cancels the calls that have arrived and that it has not begun.
      if (status.error_code() == grpc::StatusCode::CANCELLED && !stop.stop_requested()) {
        status = {grpc::StatusCode::UNAVAILABLE, "it cancelled the call"};
      }
      if (status.error_code() != grpc::StatusCode::UNAVAILABLE) raise(status);
      discard(stub);
      const bool may_help = embedded() ? attempt < kEmbeddedAttempts : !is_new;
      if (!may_help) raise(status);
    }
  }

  template <class Request, class Response>
  Response unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*), const Request& request,
                 Intent intent = Intent::kRead) {
    Response response;
    call(
        [&](Stub& stub, grpc::ClientContext& context) {
          limit_time(context);
          return (stub.*method)(&context, request, &response);
        },
        {}, intent);
    return response;
  }

 private:
  [[nodiscard]] bool embedded() const { return !database_.empty(); }

  /// Returns the stub, and whether it was opened just now.
  std::pair<std::shared_ptr<Stub>, bool> acquire(Intent intent) {
    const std::lock_guard lock(mutex_);
    if (stub_ && (!reaches_stand_in_ || needs_stand_in(database_, intent))) return {stub_, false};
    if (embedded()) {
      const std::string found = "unix:" + ensure_embedded_server(database_, intent).native();
      reaches_stand_in_ = found != "unix:" + socket_path(database_).native();
      stub_ = v1::Tuner::NewStub(Route(found, {}).open());
    } else {
      stub_ = v1::Tuner::NewStub(route_->open());
    }
    return {stub_, true};
  }

  void discard(const std::shared_ptr<Stub>& stub) {
    const std::lock_guard lock(mutex_);
    if (stub_ == stub) stub_.reset();
  }

  [[noreturn]] void raise(const grpc::Status& status) const {
    const auto code = static_cast<Code>(status.error_code());
    const std::string& message = status.error_message();
    if (code == Code::kUnavailable && embedded()) {
      fail(code, "lost the server that owns {} ({}); try again", database_.native(), innermost_cause(message));
    }
    if (code == Code::kUnavailable && message.find("shutting down") != std::string::npos) throw Error(code, message);
    // gRPC reports a certificate that it rejects as it does an outage.
    if (code == Code::kUnavailable && (message.find("CERTIFICATE_VERIFY_FAILED") != std::string::npos ||
                                       message.find("certificate verify failed") != std::string::npos ||
                                       message.find("is not in peer certificate") != std::string::npos)) {
      fail(Code::kUnauthenticated, "the server at {} is not trusted ({}); check that WARPTUNE_CA vouches for its name",
           address_, innermost_cause(message));
    }
    if (code == Code::kUnavailable && route_->uses_tls() && message.find("refused") == std::string::npos) {
      fail(code, "no server answers at {} ({}); check that it uses TLS, and that WARPTUNE_CA vouches for its name",
           address_, innermost_cause(message));
    }
    if (code == Code::kUnavailable && message.starts_with("failed to connect") && message.ends_with("Socket closed")) {
      fail(code, "the server at {0} hung up; if it uses TLS, write tls://{0}", address_);
    }
    if (code == Code::kUnavailable) {
      fail(code, "no server answers at {} ({}); start one with `warptune serve`, or give no address to use your own",
           address_, innermost_cause(message));
    }
    if (code == Code::kDeadlineExceeded) {
      fail(code, "the server at {} gave no answer in {} s; see its log", address_, call_limit_.count());
    }
    if (message.empty()) {
      fail(code, "the server at {} refused the call with gRPC status {}; check that it is a current warptuned",
           address_, static_cast<int>(code));
    }
    throw Error(code, message);
  }

  std::string address_;
  Seconds call_limit_;
  std::filesystem::path database_;  ///< Empty when an address was given.
  std::optional<Route> route_;
  std::mutex mutex_;
  std::shared_ptr<Stub> stub_;
  bool reaches_stand_in_ = false;
};

Connection::Connection(const std::string& address, const std::string& database, Seconds call_limit,
                       Credentials credentials)
    : impl_(std::make_unique<Impl>(address, database, call_limit, std::move(credentials))) {}

Connection::~Connection() {
  if (grpc_is_inherited()) std::ignore = impl_.release();
}

const std::string& Connection::address() const { return impl_->address(); }

v1::Job Connection::submit_job(v1::SubmitJobRequest request) {
  if (request.client().empty()) request.set_client(user_at_host(geteuid()));
  if (request.request_id().empty()) request.set_request_id(new_request_id());
  if (!address().starts_with("unix:")) {  // Such a server ignores them, and need not learn this host's paths.
    for (v1::Library& library : *request.mutable_libraries()) library.clear_file();
  }
  return impl_->unary(&Stub::SubmitJob, request, Intent::kStore);
}

v1::Job Connection::get_job(int64_t id) {
  v1::GetJobRequest request;
  request.set_id(id);
  return impl_->unary(&Stub::GetJob, request, Intent::kList);
}

v1::Job Connection::cancel_job(int64_t id) {
  v1::CancelJobRequest request;
  request.set_id(id);
  return impl_->unary(&Stub::CancelJob, request);
}

void Connection::watch_job(int64_t id, const std::function<void(const v1::Job&)>& on_change,
                           const std::stop_token& stop) {
  v1::WatchJobRequest request;
  request.set_id(id);
  impl_->call(
      [&](Stub& stub, grpc::ClientContext& context) {
        const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
        const auto reader = stub.WatchJob(&context, request);
        for (v1::Job job; reader->Read(&job);) on_change(job);
        return reader->Finish();
      },
      stop);
}

void Connection::ping() {
  v1::ListJobsRequest request;
  request.set_page_size(1);
  impl_->unary(&Stub::ListJobs, request);
}

v1::LookupResponse Connection::lookup(const v1::LookupRequest& request) { return impl_->unary(&Stub::Lookup, request); }

std::string Connection::get_artifact(const std::string& key) {
  v1::GetArtifactRequest request;
  request.set_key(key);
  std::string bytes;
  impl_->call([&](Stub& stub, grpc::ClientContext& context) {
    bytes.clear();
    impl_->limit_time(context);
    const auto reader = stub.GetArtifact(&context, request);
    for (v1::ArtifactChunk chunk; reader->Read(&chunk);) bytes += chunk.data();
    return reader->Finish();
  });
  return bytes;
}

v1::ShowCandidateResponse Connection::show_candidate(const v1::ShowCandidateRequest& request) {
  return impl_->unary(&Stub::ShowCandidate, request);
}

std::string Connection::put_artifact(std::string_view bytes) {
  constexpr size_t kChunkBytes = 2 << 20;
  v1::PutArtifactResponse response;
  impl_->call([&](Stub& stub, grpc::ClientContext& context) {
    const auto writer = stub.PutArtifact(&context, &response);
    v1::ArtifactChunk chunk;
    for (size_t sent = 0; sent < bytes.size(); sent += kChunkBytes) {
      chunk.mutable_data()->assign(bytes.substr(sent, kChunkBytes));
      if (!writer->Write(chunk)) break;
    }
    writer->WritesDone();
    return writer->Finish();
  });
  return response.key();
}

void Connection::put_missing_artifacts(const std::map<std::string, std::string>& artifacts) {
  v1::ArtifactKeys all;
  for (const auto& entry : artifacts) all.add_keys(entry.first);
  if (artifacts.empty()) return;
  for (const v1::ArtifactKeys missing = impl_->unary(&Stub::FindMissingArtifacts, all);
       const std::string& key : missing.keys())
    put_artifact(artifacts.at(key));
}

v1::ImportResultsResponse Connection::import_results(v1::ImportResultsRequest request) {
  if (request.client().empty()) request.set_client(user_at_host(geteuid()));
  return impl_->unary(&Stub::ImportResults, request, Intent::kStore);
}

v1::Job Connection::record_timings(v1::RecordTimingsRequest request) {
  request.set_client(user_at_host(geteuid()));
  return impl_->unary(&Stub::RecordTimings, request, Intent::kStore);
}

v1::ProposeConfigsResponse Connection::propose_configs(const v1::ProposeConfigsRequest& request) {
  return impl_->unary(&Stub::ProposeConfigs, request, Intent::kStore);
}

v1::Removed Connection::forget_problems(const v1::ForgetProblemsRequest& request) {
  return impl_->unary(&Stub::ForgetProblems, request);
}

v1::Removed Connection::prune_history(const v1::PruneHistoryRequest& request) {
  return impl_->unary(&Stub::PruneHistory, request);
}

void Connection::prepare_device(const std::string& device) {
  v1::PrepareDeviceRequest request;
  request.set_device(device);
  impl_->unary(&Stub::PrepareDevice, request, Intent::kStore);
}

v1::ListJobsResponse Connection::list(const v1::ListJobsRequest& request) {
  return impl_->unary(&Stub::ListJobs, request, Intent::kList);
}

v1::ListCandidatesResponse Connection::list(const v1::ListCandidatesRequest& request) {
  return impl_->unary(&Stub::ListCandidates, request);
}

v1::ListResultsResponse Connection::list(const v1::ListResultsRequest& request) {
  return impl_->unary(&Stub::ListResults, request, Intent::kList);
}

v1::ListTrialsResponse Connection::list(const v1::ListTrialsRequest& request) {
  return impl_->unary(&Stub::ListTrials, request, Intent::kList);
}

v1::ListDevicesResponse Connection::list(const v1::ListDevicesRequest& request) {
  return impl_->unary(&Stub::ListDevices, request, Intent::kList);
}

}  // namespace warptune::client
