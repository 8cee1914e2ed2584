#include "server/api/access/gate.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <memory>
#include <sstream>

#include "core/base/addresses.h"
#include "core/base/encoding.h"
#include "core/base/error_context.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/spelling.h"

namespace warptune::server {
namespace {

constexpr std::array<std::string_view, 3> kRoleNames{"read", "tune", "custom"};
constexpr size_t kShortestToken = 16, kLongestToken = 1024, kLongestTokenName = 128;

std::string contents_of(const std::filesystem::path& file, std::string_view flag) {
  constexpr size_t kLargestBytes = 16 << 20;
  return with_context(flag, [&] { return read_input(file, kLargestBytes); });
}

/// gRPC and the HTTP library would only say that they cannot listen.
Tls checked_tls(const Security& security) {
  if (security.tls_certificate.empty() || security.tls_key.empty())
    fail(Code::kInvalidArgument, "TLS needs both --tls-cert and --tls-key");
  Tls tls{contents_of(security.tls_certificate, "--tls-cert"), contents_of(security.tls_key, "--tls-key")};
  const auto reading = [](const std::string& pem) {
    return std::unique_ptr<BIO, int (*)(BIO*)>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  };
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const std::unique_ptr<X509, void (*)(X509*)> certificate(
      PEM_read_bio_X509(reading(tls.certificates).get(), nullptr, no_password, nullptr), X509_free);
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(reading(tls.key).get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  if (!certificate) fail(Code::kInvalidArgument, "{} holds no certificate in PEM", security.tls_certificate.string());
  if (!key) fail(Code::kInvalidArgument, "{} holds no unencrypted key in PEM", security.tls_key.string());
  if (X509_check_private_key(certificate.get(), key.get()) != 1)
    fail(Code::kInvalidArgument, "{} is not the key of {}", security.tls_key.string(),
         security.tls_certificate.string());
  return tls;
}

std::string token_in(std::string_view authorization) {
  const size_t blank = authorization.find(' ');
  if (blank == std::string_view::npos) return "";
  const std::string scheme = lower_case(authorization.substr(0, blank));
  const std::basic_string<unsigned char> value(authorization.begin() + blank + 1, authorization.end());
  if (scheme == "bearer") return {value.begin(), value.end()};
  if (scheme != "basic") return "";
  std::basic_string<unsigned char> decoded(value.size() + 1, 0);
  if (EVP_DecodeBlock(decoded.data(), value.data(), static_cast<int>(value.size())) < 0) return "";
  const std::string user_and_password(decoded.begin(), std::ranges::find(decoded, 0));
  return user_and_password.substr(user_and_password.find(':') + 1);
}

bool is_plain_word(const std::string& word) {
  return std::ranges::all_of(word, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace

Gate::Gate(const Security& security) : security_(security) {
  if (!security.tokens.empty()) read_tokens();
  if (!security.tls_certificate.empty() || !security.tls_key.empty()) tls_ = checked_tls(security);
}

void Gate::read_tokens() {
  const std::string file = security_.tokens.string();
  const std::string text = to_utf8(contents_of(security_.tokens, "--tokens"), file);
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    std::istringstream words{std::string(take_line(rest))};
    std::string name, role, token, more;
    if (!(words >> name) || name.starts_with('#')) continue;
    words >> role >> token >> more;
    const auto* const known = std::ranges::find(kRoleNames, role);
    if (known == kRoleNames.end() || name.size() > kLongestTokenName || !is_plain_word(name) ||
        !(more.empty() || more.starts_with('#')))
      fail(Code::kInvalidArgument, "{}:{}: write NAME ROLE TOKEN, with the role read, tune or custom", file, number);
    if (token.size() < kShortestToken || token.size() > kLongestToken || !is_plain_word(token)) {
      fail(Code::kInvalidArgument, "{}:{}: a token has {} to {} ASCII characters; make one with `openssl rand -hex 24`",
           file, number, kShortestToken, kLongestToken);
    }
    if (std::ranges::count(tokens_, sha256(token), &Token::hash) > 0)
      fail(Code::kInvalidArgument, "{}:{}: an earlier line has the same token", file, number);
    tokens_.push_back({sha256(token), Caller::with_token(name, static_cast<Role>(known - kRoleNames.begin()))});
  }
  if (tokens_.empty()) fail(Code::kInvalidArgument, "{} holds no token; write lines of NAME ROLE TOKEN", file);
  using std::filesystem::perms;
  if ((std::filesystem::status(security_.tokens).permissions() & perms::others_read) != perms::none)
    spdlog::warn("every user of this host can read {}; run chmod o-r on it", file);
}

void Gate::check_may_listen(const std::string& address, std::string_view flag) const {
  if (is_loopback(address) || (tls_ && !tokens_.empty())) return;
  const std::string_view lack = tls_ ? "tokens" : tokens_.empty() ? "tokens and TLS" : "TLS";
  if (!security_.insecure) {
    fail(Code::kInvalidArgument,
         "{} {} is open to other hosts, which needs {}; give --tokens, --tls-cert and --tls-key, or --insecure", flag,
         address, lack);
  }
  spdlog::warn("{} is open to other hosts without {}", address, lack);
}

Caller Gate::identify(std::string_view authorization, Peer peer) const {
  if (tokens_.empty()) return Caller::without_token(std::move(peer), security_.insecure);
  const std::string token = token_in(authorization);
  if (token.empty()) fail(Code::kUnauthenticated, "this server needs a token; set WARPTUNE_TOKEN");
  // Hashes have one length, and every one is compared in full, so the time says nothing of any token.
  const std::string hash = sha256(token);
  const Token* match = nullptr;
  for (const Token& each : tokens_)
    match = CRYPTO_memcmp(each.hash.data(), hash.data(), hash.size()) == 0 ? &each : match;
  if (match == nullptr) fail(Code::kUnauthenticated, "this server does not know that token; ask its owner for one");
  return match->caller;
}

bool Gate::allows(const Caller& caller, Role role) const {
  return caller.came_by_private_socket() ||
         (caller.role() >= role && (role != Role::kCustom || security_.allow_custom));
}

void Gate::require(const Caller& caller, Role role) const {
  if (allows(caller, role)) return;
  if (caller.role() < role) {
    fail(Code::kPermissionDenied, "the token of {} has the role {}, and this needs the role {}", caller.name(),
         kRoleNames.at(static_cast<size_t>(caller.role())), kRoleNames.at(static_cast<size_t>(role)));
  }
  fail(Code::kPermissionDenied,
       "a custom kernel is code on the server's host; send it as the server's owner with no --server, or start the "
       "server with --allow-custom");
}

}  // namespace warptune::server
