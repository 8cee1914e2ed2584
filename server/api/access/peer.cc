#include "server/api/access/peer.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <cstdint>
#include <fstream>
#include <set>
#include <sstream>

namespace warptune::server {
namespace {

/// An IPv4 address is mapped into IPv6.
std::optional<in6_addr> parse_ip(const std::string& ip) {
  in6_addr address{};
  if (inet_pton(AF_INET6, ip.c_str(), &address) == 1 || inet_pton(AF_INET6, ("::ffff:" + ip).c_str(), &address) == 1)
    return address;
  return std::nullopt;
}

/// Adds the owners of the sockets in one of the kernel's tables that go from `local` to a port. Either is written as in
/// that table (see proc_net(5)).
void add_socket_owners(const char* table, const std::string& local, const std::string& remote_port,
                       std::set<uid_t>& owners) {
  std::ifstream file(table);
  for (std::string line; std::getline(file, line);) {
    if (line.find(local) == std::string::npos) continue;
    std::string from, to, skipped;
    uid_t user = 0;
    uint64_t inode = 0;
    std::istringstream(line) >> skipped >> from >> to >> skipped >> skipped >> skipped >> skipped >> user >> skipped >>
        inode;
    // A socket that its process has closed has no inode, and may be listed as root's.
    if (from == local && to.ends_with(remote_port) && inode != 0) owners.insert(user);
  }
}

/// In a user namespace, all users from outside it have one number.
bool stands_for_unmapped_users(uid_t user) {
  uid_t overflow = 0;
  if (!(std::ifstream("/proc/sys/kernel/overflowuid") >> overflow) || user != overflow) return false;
  uint64_t inside = 0, outside = 0, mapped = 0;
  return (std::ifstream("/proc/self/uid_map") >> inside >> outside >> mapped) && mapped != UINT32_MAX;
}

}  // namespace

bool Peer::is_on_loopback() const {
  constexpr int kFirstIpv4Byte = 12;
  const std::optional<in6_addr> address = parse_ip(ip);
  return address && (IN6_IS_ADDR_LOOPBACK(&*address) ||
                     (IN6_IS_ADDR_V4MAPPED(&*address) && address->s6_addr[kFirstIpv4Byte] == IN_LOOPBACKNET));
}

std::optional<uid_t> Peer::user() const {
  constexpr int kReadings = 3;  // The table may skip a row while other sockets close.
  const std::optional<in6_addr> address = parse_ip(ip);
  if (!address) return std::nullopt;
  const uint32_t* words = address->s6_addr32;
  const std::string as_ipv4 = fmt::format("{:08X}:{:04X}", words[3], port);
  const std::string as_ipv6 = fmt::format("{:08X}{:08X}{:08X}{}", words[0], words[1], words[2], as_ipv4);
  const std::string remote_port = fmt::format(":{:04X}", server_port);
  std::set<uid_t> owners;
  for (int reading = 0; reading < kReadings && owners.empty(); ++reading) {
    if (IN6_IS_ADDR_V4MAPPED(&*address)) add_socket_owners("/proc/net/tcp", as_ipv4, remote_port, owners);
    add_socket_owners("/proc/net/tcp6", as_ipv6, remote_port, owners);
  }
  // gRPC does not say to which of the host's addresses a call came, so several sockets may match.
  if (owners.size() != 1 || stands_for_unmapped_users(*owners.begin())) return std::nullopt;
  return *owners.begin();
}

}  // namespace warptune::server
