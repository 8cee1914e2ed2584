#include "server/web/http_server.h"

#include <fcntl.h>
#include <netdb.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "core/base/descriptor.h"
#include "core/base/fail.h"

namespace warptune::server::web {
namespace {

constexpr std::chrono::seconds kLongestSilence{5}, kLongestRequest{30};
constexpr size_t kLargestRequestBytes = 4 << 20;  // With its headers. Far more than a body may have.

/// Runs each task at once, on the thread that accepts connections.
class ImmediateTasks final : public httplib::TaskQueue {
 public:
  void enqueue(std::function<void()> task) override { task(); }
  void shutdown() override {}
};

void describe_end(decltype(getpeername)* query, int socket, std::string& ip, int& port) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> service{};
  if (query(socket, address, &size) != 0 || getnameinfo(address, size, host.data(), host.size(), service.data(),
                                                        service.size(), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
    return;
  ip = host.data();
  port = std::stoi(service.data());
}

}  // namespace

/// A blocking socket, with or without TLS.
struct HttpServer::Connection final : httplib::Stream {
  explicit Connection(int accepted) : descriptor(accepted) {}

  ssize_t read(char* bytes, size_t size) override {
    if (unread.empty()) {
      if (received > kLargestRequestBytes || std::chrono::steady_clock::now() > deadline) return -1;
      const ssize_t count = waiting_for_client([&]() -> ssize_t {
        return tls ? SSL_read(tls.get(), buffer.data(), static_cast<int>(buffer.size()))
                   : recv(socket(), buffer.data(), buffer.size(), 0);
      });
      if (count <= 0) return count;
      received += count;
      unread = {buffer.data(), static_cast<size_t>(count)};
    }
    size = unread.copy(bytes, size);
    unread.remove_prefix(size);
    return static_cast<ssize_t>(size);
  }

  ssize_t write(const char* bytes, size_t size) override {
    constexpr size_t kLargestPiece = 1 << 20;
    size = std::min(size, kLargestPiece);
    const ssize_t count = waiting_for_client([&]() -> ssize_t {
      return tls ? SSL_write(tls.get(), bytes, static_cast<int>(size)) : send(socket(), bytes, size, MSG_NOSIGNAL);
    });
    return count > 0 || size == 0 ? count : -1;
  }

  ssize_t waiting_for_client(const std::function<ssize_t()>& transfer) {
    is_waiting = true;
    const ssize_t count = transfer();
    is_waiting = false;
    return count;
  }

  [[nodiscard]] bool is_readable() const override { return true; }
  [[nodiscard]] bool is_writable() const override { return true; }
  [[nodiscard]] socket_t socket() const override { return descriptor.get(); }
  void get_remote_ip_and_port(std::string& ip, int& port) const override {
    describe_end(getpeername, socket(), ip, port);
  }
  void get_local_ip_and_port(std::string& ip, int& port) const override {
    describe_end(getsockname, socket(), ip, port);
  }

  const Descriptor descriptor;
  const std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::now() + kLongestRequest;
  std::unique_ptr<SSL, void (*)(SSL*)> tls{nullptr, SSL_free};
  std::array<char, 4096> buffer{};
  std::string_view unread;
  size_t received = 0;
  std::atomic<bool> is_waiting = true;
  bool is_cut_off = false;  ///< Guarded by the server's mutex.
};

HttpServer::HttpServer(const Gate& gate) {
  new_task_queue = [] { return new ImmediateTasks; };
  if (!gate.tls()) return;
  tls_ = std::make_unique<httplib::SSLServer>(gate.security().tls_certificate.c_str(), gate.security().tls_key.c_str());
  if (!tls_->is_valid())
    fail(Code::kInvalidArgument, "the dashboard cannot use --tls-cert and --tls-key; name regular files in PEM");
}

HttpServer::~HttpServer() {
  std::unique_lock lock(mutex_);
  for (const Connection& connection : connections_) shutdown(connection.socket(), SHUT_RDWR);
  connection_ended_.wait(lock, [&] { return connections_.empty(); });
}

void HttpServer::deepen_backlog() { ::listen(svr_sock_, SOMAXCONN); }

bool HttpServer::process_and_close_socket(socket_t socket) {
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  const timeval silence{.tv_sec = kLongestSilence.count()};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) setsockopt(socket, SOL_SOCKET, option, &silence, sizeof silence);

  const std::lock_guard lock(mutex_);
  if (static_cast<size_t>(std::ranges::count(connections_, false, &Connection::is_cut_off)) >= kMostConnections) {
    const auto oldest = std::ranges::find_if(
        connections_, [](const Connection& connection) { return connection.is_waiting && !connection.is_cut_off; });
    if (oldest != connections_.end()) {
      oldest->is_cut_off = true;
      shutdown(oldest->socket(), SHUT_RDWR);
    }
  }
  const auto connection = connections_.emplace(connections_.end(), socket);
  try {
    std::thread([this, connection] {
      serve(*connection);
      const std::lock_guard ending(mutex_);
      connections_.erase(connection);
      connection_ended_.notify_all();
    }).detach();
  } catch (const std::system_error&) {
    connections_.erase(connection);
    return false;
  }
  return true;
}

void HttpServer::serve(Connection& connection) {
  if (tls_) {
    connection.tls.reset(SSL_new(tls_->ssl_context()));
    SSL* session = connection.tls.get();
    if (session == nullptr || SSL_set_fd(session, connection.socket()) != 1 || SSL_accept(session) != 1) return;
  }
  bool client_closes = false;
  const bool answered = process_request(connection, /*close_connection=*/true, client_closes, nullptr);
  if (answered && connection.tls) SSL_shutdown(connection.tls.get());
  shutdown(connection.socket(), SHUT_RDWR);
}

}  // namespace warptune::server::web
