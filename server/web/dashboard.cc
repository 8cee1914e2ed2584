#include "server/web/dashboard.h"

#include <httplib.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <thread>

#include "kernels/support/fail.h"
#include "server/web/guard.h"
#include "server/web/routes.h"

namespace warptune::server::web {
namespace {

constexpr size_t kLargestBodyBytes = 1 << 20;

/// The library would compress a plain body with Brotli's slowest setting, which takes far longer than sending it.
void send_reply(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  if (!reply.file_name.empty()) response.set_header("Content-Disposition", "attachment; filename=" + reply.file_name);
  const auto body = std::make_shared<const std::string>(std::move(reply.body));
  response.set_content_provider(body->size(), reply.type, [body](size_t offset, size_t size, httplib::DataSink& sink) {
    return offset <= body->size() && size <= body->size() - offset && sink.write(body->data() + offset, size);
  });
}

}  // namespace

class Dashboard::Running {
 public:
  Running(Service& service, const Settings& settings)
      : ledger_(service), site_{service, ledger_, settings.allow_custom}, guard_(settings.address, settings.hosts) {
    configure();
    bind(settings);
    listener_ = std::jthread([this] {
      http_.listen_after_bind();
      has_stopped_ = true;
    });
    // The library cannot be stopped before it runs.
    while (!http_.is_running() && !has_stopped_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  ~Running() { http_.stop(); }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;

  void announce() const {
    if (!taken_address_.empty()) spdlog::info("{} is in use, so the dashboard takes a free port", taken_address_);
    if (!is_loopback_) spdlog::warn("there is no authentication: whoever can reach {} can use the dashboard", address_);
    spdlog::info("dashboard at http://{}/", address_);
  }

 private:
  void configure() {
    // The library's default lets two servers share a port in silence.
    http_.set_socket_options([](socket_t socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    http_.set_tcp_nodelay(true);
    // An open connection holds a thread, and delays the server's end.
    http_.set_keep_alive_max_count(1);
    http_.set_keep_alive_timeout(1);
    http_.set_payload_max_length(kLargestBodyBytes);
    http_.set_default_headers(
        {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"},
         {"Cross-Origin-Resource-Policy", "same-origin"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"}});
    const auto handler = [this](const httplib::Request& request, httplib::Response& response) {
      send_reply(reply_to(request), response);
    };
    http_.Get(".*", handler).Post(".*", handler);
  }

  void bind(const Settings& settings) {
    const size_t colon = settings.address.rfind(':');
    const std::string written = settings.address.substr(0, colon);
    const std::string host = written.starts_with('[') ? written.substr(1, written.size() - 2) : written;
    int port = std::stoi(settings.address.substr(colon + 1));
    if (port != 0 && !http_.bind_to_port(host, port)) {
      taken_address_ = settings.address;
      port = settings.needs_that_port ? -1 : 0;
    }
    if (port == 0) port = http_.bind_to_any_port(host);
    if (port < 0) {
      fail(Code::kFailedPrecondition,
           "cannot serve the dashboard on {}: the port is in use, or the address is not this host's; give --http "
           "another, or off",
           settings.address);
    }
    is_loopback_ = host.starts_with("127.") || host == "localhost" || host == "::1";
    address_ = fmt::format("{}:{}", written, port);
  }

  Reply reply_to(const httplib::Request& http) {
    const Request request{.is_post = http.method == "POST",
                          .path = http.path,
                          .query = Query(http.target),
                          .body = http.body,
                          .host = http.get_header_value("Host"),
                          .origin = http.get_header_value("Origin"),
                          .fetch_site = http.get_header_value("Sec-Fetch-Site"),
                          .content_type = http.get_header_value("Content-Type")};
    try {
      guard_.check(request);
      return route(site_, request);
    } catch (const Error& error) {
      return error_reply(error);
    } catch (const std::exception& error) {
      spdlog::error("dashboard: {}", error.what());
      return error_reply(Error(Code::kInternal, error.what()));
    }
  }

  Ledger ledger_;
  Site site_;
  Guard guard_;
  httplib::Server http_;
  std::string address_;
  std::string taken_address_;  // The default one, if another program has it.
  bool is_loopback_ = false;
  std::atomic<bool> has_stopped_ = false;
  std::jthread listener_;
};

Dashboard::Dashboard(Service& service, const Settings& settings)
    : running_(std::make_unique<Running>(service, settings)) {}

Dashboard::~Dashboard() = default;

void Dashboard::announce() const { running_->announce(); }

}  // namespace warptune::server::web
