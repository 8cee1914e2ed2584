// The server among the other users and the disks of its host.
#include <linux/magic.h>
#include <netdb.h>

#include "core/base/descriptor.h"
#include "core/base/files.h"
#include "server/api/access/guests.h"
#include "server/store/database.h"
#include "server/store/disk.h"
#include "server/store/temporary.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

/// A TCP socket that `use` has bound or connected, or none if this host lacks that address.
Descriptor socket_at(const char* ip, int port, decltype(connect)* use) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(ip, std::to_string(port).c_str(), &hints, &found) != 0) return {};
  Descriptor descriptor(socket(found->ai_family, SOCK_STREAM, 0));
  const bool works = use(descriptor.get(), found->ai_addr, found->ai_addrlen) == 0;
  freeaddrinfo(found);
  return works ? std::move(descriptor) : Descriptor();
}

int port_of(const Descriptor& socket) {
  sockaddr_in6 address{};  // The port is at the same place for IPv4.
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

class PeerTest : public testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(PeerTest, IsKnownWhileItsSocketIsOpen) {
  const auto [listened_on, connected_to] = GetParam();
  const Descriptor listener = socket_at(listened_on, 0, bind);
  listen(listener.get(), 1);
  Descriptor client = socket_at(connected_to, port_of(listener), connect);
  if (!listener || !client) GTEST_SKIP() << "this host has no IPv6";
  const Peer peer{.ip = listened_on, .port = port_of(client), .server_port = port_of(listener)};
  EXPECT_TRUE(peer.is_on_loopback());
  EXPECT_EQ(peer.user(), geteuid());
  EXPECT_FALSE(Caller::without_token(peer, false).is_guest());
  client = Descriptor();
  EXPECT_EQ(peer.user(), std::nullopt);
  EXPECT_TRUE(Caller::without_token(peer, true).is_guest());
}

INSTANTIATE_TEST_SUITE_P(Loopback, PeerTest,
                         testing::Values(std::pair("127.0.0.1", "127.0.0.1"), std::pair("::1", "::1"),
                                         std::pair("127.0.0.1", "::ffff:127.0.0.1"),
                                         std::pair("::ffff:127.0.0.1", "127.0.0.1")));

TEST(Caller, OfAnotherHostIsTrustedOnlyByAnInsecureServer) {
  const Peer remote{.ip = "192.0.2.1", .port = 1, .server_port = 1};  // Nothing is contacted.
  EXPECT_EQ(Caller::without_token(remote, true).job_client("alice@there"), "alice@there");
  EXPECT_FALSE(Caller::without_token(remote, true).is_guest());
  EXPECT_EQ(Caller::without_token(remote, false).job_client("alice@there"), "unknown");
  EXPECT_FALSE(Caller::without_token(remote, false).is("unknown"));
  EXPECT_TRUE(Caller::without_token(remote, false).is_guest());
}

class GuestTest : public ServerFixture {
 protected:
  const Caller guest = Caller::without_token({}, false);
};

TEST_F(GuestTest, GetsMachineCodeAndNoOtherArtifact) {
  Service& service = *current_service()();
  const std::string source = service.put_artifact("__global__ void secret() {}").key();
  const std::string cubin = service.put_artifact("\177ELF...").key();
  EXPECT_EQ(get_artifact_as(guest, service, cubin), "\177ELF...");
  EXPECT_THAT([&] { get_artifact_as(guest, service, source); }, throws_error(Code::kPermissionDenied, "own user"));
  EXPECT_THAT(get_artifact_as(Caller::owner(), service, source), HasSubstr("secret"));
}

TEST_F(GuestTest, SeesWhyOnlyBuiltInKernelsFailed) {
  for (const auto& [family, is_shown] : {std::pair("custom", false), std::pair("hopper_gemm", true)}) {
    v1::Trial trial;
    trial.mutable_candidate()->set_family(family);
    trial.mutable_failure()->set_reason("secret");
    hide_source_from(Caller::with_token("ci", Role::kRead), trial);
    EXPECT_EQ(trial.failure().reason(), "secret");
    hide_source_from(guest, trial);
    EXPECT_EQ(trial.failure().reason() == "secret", is_shown);
  }
}

TEST(Disk, OnlyAKnownLocalOneGetsAWal) {
  for (const uint32_t type : {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, TMPFS_MAGIC}) EXPECT_TRUE(is_local_file_system(type));
  for (const uint32_t type : {FUSE_SUPER_MAGIC, V9FS_MAGIC, NFS_SUPER_MAGIC}) EXPECT_FALSE(is_local_file_system(type));
  EXPECT_TRUE(is_on_network_disk("/proc/results.db"));
}

TEST(TemporaryDatabase, ReadersSeeWholeTransactionsBesideAWriter) {
  constexpr int kWrites = 600;  // Enough for the log to be checkpointed and restarted.
  const TemporaryDatabase file(make_unnamed_file(), "test");
  Database database(file.path(), sql::Connection::Access::kWrite);
  database.write([](sql::Connection& db) { db.execute("CREATE TABLE pairs (n INTEGER, padding BLOB)"); });
  const std::jthread writer([&] {
    for (int n = 1; n <= kWrites; ++n) {
      database.write([n](sql::Connection& db) {
        for (const int sign : {1, -1}) db.run("INSERT INTO pairs VALUES (?, zeroblob(6000))", sign * n);
      });
    }
  });
  while (database.reader()->integer("SELECT max(n) FROM pairs") < kWrites)
    ASSERT_EQ(database.reader()->integer("SELECT sum(n) FROM pairs"), 0);
  EXPECT_NO_THROW(database.reader()->verify(sql::Connection::Depth::kFull));
  EXPECT_FALSE(std::filesystem::exists(file.path()));
}

}  // namespace
}  // namespace warptune::server
