#pragma once

#include <arpa/inet.h>

#include <string>
#include <string_view>

namespace warptune {

/// The HOST of HOST:PORT, without the brackets of an IPv6 address.
inline std::string host_of(std::string_view address) {
  const std::string_view host = address.substr(0, address.rfind(':'));
  return std::string(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host);
}

/// Whether HOST:PORT is certain to be reached from this host alone.
inline bool is_loopback(std::string_view address) {
  const std::string host = host_of(address);
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  return inet_pton(AF_INET6, host.c_str(), &six) == 1 ? IN6_IS_ADDR_LOOPBACK(&six) : host == "localhost";
}

}  // namespace warptune
