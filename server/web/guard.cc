#include "server/web/guard.h"

#include <arpa/inet.h>

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::server::web {
namespace {

std::string without_port(std::string_view host) {
  const size_t colon = host.rfind(':');
  return lower_case(host.ends_with(']') ? host : host.substr(0, colon));
}

/// Another site can point its name at this host, but it cannot make its page's origin a number.
bool is_ip_address(const std::string& name) {
  in6_addr parsed{};
  if (!name.starts_with('[')) return inet_pton(AF_INET, name.c_str(), &parsed) == 1;
  return name.ends_with(']') && inet_pton(AF_INET6, name.substr(1, name.size() - 2).c_str(), &parsed) == 1;
}

}  // namespace

Guard::Guard(const std::string& address, const std::vector<std::string>& hosts)
    : names_{"localhost", without_port(address)} {
  for (const std::string& host : hosts) names_.push_back(without_port(host));
}

void Guard::check(const Request& request) const {
  if (const std::string name = without_port(request.host);
      !is_ip_address(name) && std::ranges::count(names_, name) == 0) {
    fail(Code::kPermissionDenied,
         "this server does not go by the name '{0}'; use its IP address, or start it with --http-host {0}", name);
  }
  // Any page may link to a page or a download, since it cannot read them.
  if (!request.path.starts_with("/api/")) return;
  const bool is_own_origin = request.origin.empty() || request.origin == "http://" + request.host ||
                             request.origin == "https://" + request.host;
  if (!is_own_origin || request.fetch_site == "cross-site" || request.fetch_site == "same-site") {
    fail(Code::kPermissionDenied, "another site's page may not use this server");
  }
  // A page can send this type elsewhere only after a CORS preflight, which is never granted.
  if (request.is_post && !request.content_type.starts_with("application/json")) {
    fail(Code::kPermissionDenied, "send the request with Content-Type: application/json");
  }
}

}  // namespace warptune::server::web
