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

void check_origin(const httplib::Request& request, const std::vector<std::string>& names) {
  const std::string host = request.get_header_value("Host"), name = without_port(host);
  if (!is_ip_address(name) && std::ranges::count(names, name, without_port) == 0) {
    fail(Code::kPermissionDenied,
         "this server does not go by the name '{0}'; use its IP address, or start it with --http-host {0}", name);
  }
  // Any page may link to a page or a download, since it cannot read them.
  if (!request.path.starts_with("/api/")) return;
  const std::string origin = request.get_header_value("Origin"), site = request.get_header_value("Sec-Fetch-Site");
  const bool is_own_origin = origin.empty() || origin == "http://" + host || origin == "https://" + host;
  if (!is_own_origin || site == "cross-site" || site == "same-site") {
    fail(Code::kPermissionDenied, "another site's page may not use this server");
  }
  // A page can send this type elsewhere only after a CORS preflight, which is never granted.
  if (request.method == "POST" && !request.get_header_value("Content-Type").starts_with("application/json")) {
    fail(Code::kPermissionDenied, "send the request with Content-Type: application/json");
  }
}

}  // namespace warptune::server::web
