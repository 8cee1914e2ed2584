#include "client/rpc/connection.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <string_view>
#include <tuple>

#include "client/rpc/embedded_server.h"
#include "client/rpc/forks.h"
#include "kernels/support/fail.h"
#include "kernels/support/paths.h"
#include "warptune/v1/tuner.grpc.pb.h"

namespace warptune::client {
namespace {

using Stub = v1::Tuner::Stub;

using Seconds = std::chrono::duration<double>;

constexpr Seconds kDefaultCallLimit{120};
constexpr Seconds kLongestCallLimit{1e6};
constexpr int kConnectLimitMs = 5000;
constexpr int kEmbeddedAttempts = 4;

bool is_local(std::string_view address) {
  constexpr std::array kPrefixes{"unix:", "localhost:", "127.", "[::1]:", "0.0.0.0:"};
  return std::ranges::any_of(kPrefixes, [&](const char* prefix) { return address.starts_with(prefix); });
}

/// Left alone, gRPC takes a missing port for 443 and a URL for a host name, and the failure names neither.
void check_address(std::string_view address) {
  const size_t colon = address.rfind(':');
  const std::string_view port = colon == std::string_view::npos ? "" : address.substr(colon + 1);
  const bool has_port = !port.empty() && port.find_first_not_of("0123456789") == std::string_view::npos;
  const bool is_url = address.starts_with("http://") || address.starts_with("https://");
  if (!address.starts_with("unix:") && (!has_port || colon == 0 || is_url)) {
    fail(Code::kInvalidArgument, "'{}' is not a server's address; give HOST:PORT or unix:PATH", address);
  }
}

std::shared_ptr<Stub> open_stub(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // With a pool of its own, a new channel does not inherit the back-off of one that failed.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long one try at connecting may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectLimitMs);
  if (is_local(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return v1::Tuner::NewStub(grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

/// Whether the request certainly had no effect: it never left, or the server turned it away at the door.
bool had_no_effect(const grpc::Status& status) {
  const std::string& message = status.error_message();
  return message.starts_with("failed to connect") || message.starts_with("the server is shutting down");
}

/// gRPC nests its causes with colons, and the innermost is the one that helps.
std::string innermost_cause(const std::string& message) {
  const size_t colon = message.rfind(": ");
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

enum class Repeat { kHarmless, kOnlyIfNoEffect };

}  // namespace

class Connection::Impl {
 public:
  Impl(std::string address, const std::string& database, Seconds call_limit)
      : address_(std::move(address)),
        call_limit_(call_limit > Seconds() ? std::min(call_limit, kLongestCallLimit) : kDefaultCallLimit) {
    const char* from_environment = std::getenv("WARPTUNE_SERVER");
    if (address_.empty() && from_environment != nullptr) address_ = from_environment;
    if (address_.empty()) {
      database_ = database_path(database);
      address_ = "unix:" + socket_path(database_).native();
    }
    check_address(address_);
  }

  [[nodiscard]] const std::string& address() const { return address_; }

  void limit_time(grpc::ClientContext& context) const {
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(call_limit_));
  }

  /// Runs `rpc`, and again on a new channel if the server has gone: an embedded one ends whenever it is idle, and any
  /// other may have been restarted since the last call.
  void call(const std::function<grpc::Status(Stub&, grpc::ClientContext&)>& rpc, Repeat repeat = Repeat::kHarmless,
            const std::stop_token& stop = {}) {
    claim_grpc();
    for (int attempt = 1;; ++attempt) {
      const auto [stub, is_new] = acquire();
      grpc::ClientContext context;
      grpc::Status status = rpc(*stub, context);
      if (status.ok()) return;
      // A server that is shutting down cancels the calls that have arrived and that it has not begun.
      if (status.error_code() == grpc::StatusCode::CANCELLED && !stop.stop_requested()) {
        status = {grpc::StatusCode::UNAVAILABLE, "it cancelled the call"};
      }
      if (status.error_code() != grpc::StatusCode::UNAVAILABLE) raise(status);
      discard(stub);
      const bool may_help = embedded() ? attempt < kEmbeddedAttempts : !is_new;
      if (!may_help || (repeat == Repeat::kOnlyIfNoEffect && !had_no_effect(status))) raise(status);
    }
  }

  template <class Request, class Response>
  Response unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*), const Request& request,
                 Repeat repeat = Repeat::kHarmless) {
    Response response;
    call(
        [&](Stub& stub, grpc::ClientContext& context) {
          limit_time(context);
          return (stub.*method)(&context, request, &response);
        },
        repeat);
    return response;
  }

 private:
  [[nodiscard]] bool embedded() const { return !database_.empty(); }

  /// The stub, and whether it was opened just now.
  std::pair<std::shared_ptr<Stub>, bool> acquire() {
    const std::lock_guard lock(mutex_);
    if (stub_) return {stub_, false};
    if (embedded()) ensure_embedded_server(database_);
    stub_ = open_stub(address_);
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
  std::mutex mutex_;
  std::shared_ptr<Stub> stub_;
};

Connection::Connection(const std::string& address, const std::string& database, Seconds call_limit)
    : impl_(std::make_unique<Impl>(address, database, call_limit)) {}

Connection::~Connection() {
  if (grpc_is_inherited()) std::ignore = impl_.release();
}

const std::string& Connection::address() const { return impl_->address(); }

v1::Job Connection::submit_job(const v1::SubmitJobRequest& request) {
  // A call that may be repeated goes first. It replaces a dead channel, and puts off an embedded server's end.
  v1::ListJobsRequest ping;
  ping.set_page_size(1);
  list(ping);
  return impl_->unary(&Stub::SubmitJob, request, Repeat::kOnlyIfNoEffect);
}

v1::Job Connection::get_job(int64_t id) {
  v1::GetJobRequest request;
  request.set_id(id);
  return impl_->unary(&Stub::GetJob, request);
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
      Repeat::kHarmless, stop);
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

v1::ImportResultsResponse Connection::import_results(const v1::ImportResultsRequest& request) {
  return impl_->unary(&Stub::ImportResults, request);
}

void Connection::prepare_device(const std::string& device) {
  v1::PrepareDeviceRequest request;
  request.set_device(device);
  impl_->unary(&Stub::PrepareDevice, request);
}

v1::ListJobsResponse Connection::list(const v1::ListJobsRequest& request) {
  return impl_->unary(&Stub::ListJobs, request);
}

v1::ListCandidatesResponse Connection::list(const v1::ListCandidatesRequest& request) {
  return impl_->unary(&Stub::ListCandidates, request);
}

v1::ListResultsResponse Connection::list(const v1::ListResultsRequest& request) {
  return impl_->unary(&Stub::ListResults, request);
}

v1::ListTrialsResponse Connection::list(const v1::ListTrialsRequest& request) {
  return impl_->unary(&Stub::ListTrials, request);
}

v1::ListDevicesResponse Connection::list(const v1::ListDevicesRequest& request) {
  return impl_->unary(&Stub::ListDevices, request);
}

}  // namespace warptune::client
