#include "server/web/dashboard.h"

#include <spdlog/spdlog.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "core/base/addresses.h"
#include "core/base/fail.h"
#include "server/base/fair_semaphore.h"
#include "server/web/guard.h"
#include "server/web/http_server.h"
#include "server/web/routes.h"

namespace warptune::server::web {
namespace {

constexpr size_t kLargestBodyBytes = 1 << 20;
constexpr size_t kRequestsAtOnce = 8;

/// The library would compress a plain body with Brotli's slowest setting, which takes far longer than sending it.
void send_reply(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  constexpr int kUnauthorized = 401;
  if (reply.status == kUnauthorized)
    response.set_header("WWW-Authenticate", R"(Basic realm="warptune: the password is your token")");
  if (!reply.file_name.empty()) response.set_header("Content-Disposition", "attachment; filename=" + reply.file_name);
  const auto body = std::make_shared<const std::string>(std::move(reply.body));
  response.set_content_provider(body->size(), reply.type, [body](size_t offset, size_t size, httplib::DataSink& sink) {
    return offset <= body->size() && size <= body->size() - offset && sink.write(body->data() + offset, size);
  });
}

/// A service, and what is kept in memory of its results.
struct Shown {
  explicit Shown(std::shared_ptr<Service> from) : service(std::move(from)) {}

  std::shared_ptr<Service> service;
  ResultIndex index{*service};
};

class Dashboard final : public Front {
 public:
  Dashboard(CurrentService service, const Gate& gate, const Settings& settings)
      : service_(std::move(service)), gate_(gate), names_(settings.hosts), http_(std::make_unique<HttpServer>(gate)) {
    names_.insert(names_.end(), {"localhost", settings.address});
    configure();
    bind(settings);
    http_->deepen_backlog();
    listener_ = std::jthread([this] {
      http_->listen_after_bind();
      has_stopped_ = true;
    });
    // The library cannot be stopped before it runs.
    while (!http_->is_running() && !has_stopped_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  ~Dashboard() override { http_->stop(); }
  Dashboard(const Dashboard&) = delete;
  Dashboard& operator=(const Dashboard&) = delete;

  void announce() const override {
    if (!taken_address_.empty()) spdlog::info("{} is in use, so the dashboard takes a free port", taken_address_);
    spdlog::info("dashboard at {}://{}/", gate_.tls() ? "https" : "http", address_);
  }

  void report_unhealthy(const char* state) override { unhealthy_state_ = state; }

 private:
  void configure() {
    // The library's default lets two servers share a port in silence.
    http_->set_socket_options([](socket_t socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    http_->set_tcp_nodelay(true);
    http_->set_payload_max_length(kLargestBodyBytes);
    http_->set_default_headers(
        {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"},
         {"Cross-Origin-Resource-Policy", "same-origin"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"}});
    const auto handler = [this](const httplib::Request& request, httplib::Response& response) {
      send_reply(reply_to(request), response);
    };
    http_->Get(".*", handler).Post(".*", handler);
  }

  void bind(const Settings& settings) {
    const size_t colon = settings.address.rfind(':');
    const std::string written = settings.address.substr(0, colon);
    const std::string host = host_of(settings.address);
    int port = std::stoi(settings.address.substr(colon + 1));
    if (port != 0 && !http_->bind_to_port(host, port)) {
      taken_address_ = settings.address;
      port = settings.needs_that_port ? -1 : 0;
    }
    if (port == 0) port = http_->bind_to_any_port(host);
    if (port < 0) {
      fail(Code::kFailedPrecondition,
           "cannot serve the dashboard on {}: the port is in use, or the address is not this host's; give --http "
           "another, or off",
           settings.address);
    }
    address_ = fmt::format("{}:{}", written, port);
  }

  std::shared_ptr<Shown> shown() {
    std::shared_ptr<Service> service = service_();
    const std::lock_guard lock(mutex_);
    if (!shown_ || shown_->service != service) shown_ = std::make_shared<Shown>(std::move(service));
    return shown_;
  }

  Reply reply_to(const httplib::Request& http) {
    // A probe has no token, and learns nothing but this.
    if (http.path == "/healthz") {
      const char* state = unhealthy_state_;
      return state != nullptr ? Reply{503, "text/plain", fmt::format("{}\n", state)} : Reply{200, "text/plain", "ok\n"};
    }
    try {
      check_origin(http, names_);
      const Peer peer{.ip = http.remote_addr, .port = http.remote_port, .server_port = http.local_port};
      const Caller caller = gate_.identify(http.get_header_value("Authorization"), peer);
      FairSemaphore::Permit permit(semaphore_, {});
      permit.acquire();
      const std::shared_ptr<Shown> now = shown();
      return route({*now->service, now->index, gate_, caller}, http);
    } catch (const Error& error) {
      return error_reply(error);
    } catch (const std::exception& error) {
      spdlog::error("dashboard: {}", error.what());
      return error_reply(Error(Code::kInternal, error.what()));
    }
  }

  const CurrentService service_;
  const Gate& gate_;
  std::mutex mutex_;
  std::shared_ptr<Shown> shown_;
  std::vector<std::string> names_;  // Those by which a browser may reach it.
  FairSemaphore semaphore_{kRequestsAtOnce, HttpServer::kMostConnections / 2};
  std::string address_;
  std::string taken_address_;  // The default one, if another program has it.
  std::atomic<const char*> unhealthy_state_ = nullptr;
  std::atomic<bool> has_stopped_ = false;
  std::unique_ptr<HttpServer> http_;  // Its handlers use the members above until it is destroyed.
  std::jthread listener_;
};

}  // namespace

std::unique_ptr<Front> open_dashboard(CurrentService service, const Gate& gate, const Settings& settings) {
  return std::make_unique<Dashboard>(std::move(service), gate, settings);
}

}  // namespace warptune::server::web
