#include "client/rpc/channel.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <string_view>

#include "core/base/addresses.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/files.h"

namespace warptune::client {
namespace {

constexpr std::string_view kTlsScheme = "tls://";
constexpr int kConnectLimitMs = 5000;

bool is_local(std::string_view target) {
  return target.starts_with("unix:") || target.starts_with("0.0.0.0:") || is_loopback(target);
}

/// Left alone, gRPC takes a missing port for 443 and a URL for a host name, and the failure names neither.
bool is_host_and_port(std::string_view target) {
  const size_t colon = target.rfind(':');
  const std::string_view port = colon == std::string_view::npos ? "" : target.substr(colon + 1);
  const bool has_port = !port.empty() && port.find_first_not_of("0123456789") == std::string_view::npos;
  const bool is_url = target.starts_with("http://") || target.starts_with("https://");
  return has_port && colon != 0 && !is_url;
}

std::string read_named(const std::string& file, std::string_view what) {
  constexpr size_t kLargestBytes = 16 << 20;
  try {
    return read_input(file, kLargestBytes);
  } catch (const Error& error) {
    fail(error.code(), "{} (it is to hold {})", error.what(), what);
  }
}

std::string chosen_token(std::string token) {
  constexpr std::string_view kSpace = " \t\r\n";
  if (token.empty()) token = environment_variable("WARPTUNE_TOKEN");
  const std::string file = environment_variable("WARPTUNE_TOKEN_FILE");
  if (token.empty() && !file.empty()) token = read_named(file, "the token");
  token.erase(token.find_last_not_of(kSpace) + 1).erase(0, token.find_first_not_of(kSpace));
  if (std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; }))
    fail(Code::kInvalidArgument, "the token is not one word of ASCII; give it alone, without its name and role");
  return token;
}

}  // namespace

Route::Route(const std::string& address, Credentials credentials)
    : uses_tls_(address.starts_with(kTlsScheme)), target_(address.substr(uses_tls_ ? kTlsScheme.size() : 0)) {
  if (address.starts_with("unix:")) return;
  if (!is_host_and_port(target_))
    fail(Code::kInvalidArgument, "'{}' is not a server's address; give HOST:PORT, tls://HOST:PORT or unix:PATH",
         address);
  token_ = chosen_token(std::move(credentials.token));
  if (!token_.empty() && !uses_tls_ && !is_local(target_) && environment_variable("WARPTUNE_INSECURE") != "1") {
    fail(Code::kInvalidArgument, "the token would go to {0} unencrypted; write tls://{0}, or set WARPTUNE_INSECURE=1",
         address);
  }
  const std::string ca = credentials.ca.empty() ? environment_variable("WARPTUNE_CA") : credentials.ca;
  if (!uses_tls_ || ca.empty()) return;
  trusted_ = read_named(ca, "the certificates to trust");
  if (trusted_.find("BEGIN CERTIFICATE") == std::string::npos)
    fail(Code::kInvalidArgument, "{} holds no certificate in PEM", ca);
}

std::shared_ptr<grpc::Channel> Route::open() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // With a pool of its own, a new channel does not inherit the back-off of one that failed.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long one try at connecting may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectLimitMs);
  // Pings find a server whose host has died while a call waits for it.
  constexpr int kPingMs = 15'000;
  if (!target_.starts_with("unix:")) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingMs);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingMs);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  if (is_local(target_)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(
      target_, uses_tls_ ? grpc::SslCredentials({.pem_root_certs = trusted_}) : grpc::InsecureChannelCredentials(),
      arguments);
}

void Route::authorize(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
}

}  // namespace warptune::client
