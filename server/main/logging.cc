#include "server/main/logging.h"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "core/base/printable.h"

namespace warptune::server {
namespace {

/// In ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

/// The message, which may hold users' text, through a function that escapes it.
class EscapedMessage final : public spdlog::custom_flag_formatter {
 public:
  using Escape = std::string (*)(std::string_view);

  explicit EscapedMessage(Escape escape) : escape_(escape) {}

  void format(const spdlog::details::log_msg& entry, const std::tm&, spdlog::memory_buf_t& line) override {
    const std::string escaped = escape_({entry.payload.data(), entry.payload.size()});
    line.append(escaped.data(), escaped.data() + escaped.size());
  }

  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<EscapedMessage>(escape_);
  }

 private:
  Escape escape_;
};

}  // namespace

void start_logging(const std::string& level, bool json) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("warptuned"));
  spdlog::set_level(spdlog::level::from_str(level));
  auto formatter = std::make_unique<spdlog::pattern_formatter>(json ? spdlog::pattern_time_type::utc
                                                                    : spdlog::pattern_time_type::local);
  formatter->add_flag<EscapedMessage>('*', json ? json_string : printable)
      .set_pattern(json ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%*})"
                        : "%Y-%m-%d %H:%M:%S.%e %^%l%$ %*");
  spdlog::set_formatter(std::move(formatter));
}

}  // namespace warptune::server
