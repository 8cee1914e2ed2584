#include "client/cli/job_progress.h"

#include <absl/cleanup/cleanup.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <string>
#include <utility>

#include "client/cli/output.h"
#include "client/rpc/job_watch.h"
#include "core/base/environment.h"
#include "core/base/printable.h"

namespace warptune::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{100};
constexpr int kBarWidth = 20;
constexpr const char* kEraseLine = "\r\033[K";

volatile std::sig_atomic_t interrupted = 0;

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

double fraction_done(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const double current = std::min(1.0, static_cast<double>(progress.tried()) / std::max(1, progress.planned()));
  return std::min(1.0, (job.finished_count() + current) / std::max(1, job.problem_count()));
}

std::string activity_of(const v1::Job& job) {
  if (job.state() == v1::Job::STATE_QUEUED) return fmt::format("job {} is queued", job.id());
  const v1::Progress& progress = job.progress();
  return joined({progress.planned() > 0 ? fmt::format("{}/{} tried", progress.tried(), progress.planned()) : "",
                 progress.has_best_us() ? fmt::format("best {} us", figure(progress.best_us())) : "",
                 progress.name().empty() ? progress.problem() : progress.name()},
                "  ");
}

void draw_bar(const v1::Job& job, std::chrono::steady_clock::time_point start) {
  const std::string filled(static_cast<size_t>(fraction_done(job) * kBarWidth), '#');
  const auto elapsed = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start);
  const std::string line = fmt::format("[{:-<{}}] {}/{}  {} s  {}", filled, kBarWidth, job.finished_count(),
                                       job.problem_count(), elapsed.count(), activity_of(job));
  // A line that wrapped could not be erased.
  std::string shown = printable(line);
  size_t end = std::min(shown.size(), terminal_width() - 1);
  while (end > 0 && (shown[end] & 0xC0) == 0x80) --end;  // Not within a character.
  shown.resize(end);
  std::fputs((kEraseLine + shown).c_str(), stderr);
}

}  // namespace

void cancel_on_interrupt() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
}

bool is_interrupted() { return interrupted != 0; }

v1::Job follow_to_end(const std::shared_ptr<client::Connection>& connection, v1::Job job) {
  client::JobWatch watch(connection, std::move(job));
  const auto start = std::chrono::steady_clock::now();
  const bool has_bar = isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb";
  const absl::Cleanup erase_bar = [&] {
    if (has_bar) std::fputs(kEraseLine, stderr);
  };
  std::string obstacle;
  while (!watch.wait_for(kRedrawInterval)) {
    if (interrupted != 0) {
      interrupted = 0;
      watch.cancel();
    }
    const v1::Job now = watch.latest();
    if (std::exchange(obstacle, now.progress().obstacle()).empty() && !obstacle.empty())
      print_remark(fmt::format("Job {} waits: {}.", now.id(), obstacle));
    if (has_bar) draw_bar(now, start);
  }
  return watch.latest();
}

}  // namespace warptune::cli
